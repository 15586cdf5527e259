/* Whatever threads log, both orders simulate it to its end, and every miss is attributed to some thread. */
#include "analysis/cache/findings.h"
#include "analysis/cache/speculation/pool.h"
#include "analysis/cache/tables.h"
#include "unit/trace_kit.h"

#include <stb_ds.h>
#include <stdlib.h>

enum { THREADS = 3, WORD = 0x5000, RAW_BYTES = 31, SLICE_LENGTH = 64 };

static void show_nothing(void *context) {}

/* A store and a load at RAX, which every entry logs. */
#define LOOP                                                                                         \
    UNIT(PLAIN, WRITE(8, AT(RAX, 0)), PLAIN, READ(16, AT(RAX, 56)), INSTRUCTION(BRANCH_CONDITIONAL), \
         OP_EXIT, 1, 0, LEAVE)

/* Each four bytes are a thread, a pause, and an event, some accesses or bytes that may be damage. */
static void write_run(const uint8_t *data, size_t size) {
    struct trace_writer *writer = open_scratch(&(struct trace_writer_options){.workers = 1});
    struct sink *sink = trace_writer_sink(writer);
    uint64_t now = 10;
    uint32_t threads = size % 2 ? 1 : THREADS;
    send_start(sink, LOOP, threads);
    for (; size >= 4; data += 4, size -= 4) {
        uint32_t thread = 1 + data[0] % threads;
        uint8_t kind = data[1] % 32;
        uint64_t begin = now += (uint64_t)1 << data[0] / 8, end = now += data[1] / 32;
        uint64_t first = kind < 16 ? data[2] : WORD + data[2];
        if (kind == RAW_BYTES)
            send_piece(sink, thread, begin, end,
                       BLOB(SYNC(begin), ENTER(0), U64(WORD), EXIT(0), data[2], data[3], STAMP(end)));
        else if (kind)
            send_piece(sink, thread, begin, end,
                       BLOB(SYNC(begin), LOG_EVENT, kind, 32, 0, U64(first), U64(data[3] % 16),
                            U64(data[3] / 16), U64(data[3]), STAMP(end)));
        else
            send_piece(sink, thread, begin, end,
                       BLOB(SYNC(begin), ENTER(0), U64((uint64_t)data[2] << data[3] % 64), EXIT(0), EXIT(1),
                            STAMP(end)));
        if (data[3] % 2)
            SEND(sink, RECORD_WATERMARK, now);
    }
    send_end(sink, threads, now + 1);
    close_scratch(writer);
}

/* Returns the writes. A timeline rules fused simulation out. */
static uint64_t simulate(enum order order, bool is_fused, bool *was_whole) {
    struct simulation_options options = {
        {geometry_generic()}, 1, order, .wants_timeline = !is_fused, .spare_cores = 2};
    struct memtick_reader *reader = read_scratch((struct memtick_options){.detail = MEMTICK_DETAIL_BATCHES});
    struct names *names = names_create(NULL);
    struct error error;
    options.geometries[0].levels[LEVEL_LL].size = 1 << 16;
    struct simulation *simulation = simulation_create(&options, names);
    compile_after(reader, 2);
    simulation->reuse->sampling_bits = is_fused ? SAMPLING_BITS_LIMIT : 0;
    simulation->pool->first_backoff = 0;
    simulation->pool->length = SLICE_LENGTH;
    if (!simulation_run(simulation, reader, (struct progress){show_nothing, NULL}, &error))
        abort();
    uint64_t writes = total_work(simulation).writes, unattributed = 0;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        unattributed += machine_counts(simulation->runner.machines[0]).misses[LEVEL_LL][cause];
    struct row *threads = tabulate_threads(simulation);
    for (size_t i = 0; i < arrlenu(threads); i++)
        unattributed -= threads[i].misses.at[LEVEL_LL];
    if (unattributed)
        abort();
    arrfree(threads);
    *was_whole = !memtick_summary(reader)->lost_logs;
    struct findings findings = findings_of(&simulation->attribution.contention);
    findings_free(&findings);
    simulation_destroy(simulation);
    names_destroy(names);
    memtick_close(reader);
    return writes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_run(data, size);
    bool was_whole;
    uint64_t writes = simulate(ORDER_PARALLEL, false, &was_whole);
    if (simulate(ORDER_OBSERVED, false, &was_whole) != writes)
        abort();
    /* Fused simulation cannot take back what came just before any damage. */
    uint64_t fused_writes = simulate(ORDER_PARALLEL, true, &was_whole);
    if (was_whole ? fused_writes != writes : fused_writes < writes)
        abort();
    return 0;
}
