#include "random_run.h"

#include "unit.h"

#include "analysis/cache/speculation/pool.h"
#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum { BLOCKS = 40, ENTRIES = 6, EXITS = 2 };

/* What a way through a block takes from the log, in order. */
enum need { NEED_NOTHING, NEED_ADDRESS, NEED_MASK, NEED_FILL, NEED_COPY };

struct way {
    unsigned target;
    uint8_t needs[64];
};

static struct {
    struct way entries[ENTRIES], exits[BLOCKS][EXITS];
    uint8_t *bytes; /* an stb_ds array: the unit, or a piece of log */
    uint64_t now, spread;
    bool is_loaded_twice;
    struct trace_writer *writer;
} run;

unsigned below(unsigned limit) {
    return (unsigned)random() % limit;
}

static void put(struct blob blob) {
    memcpy(arraddnptr(run.bytes, blob.size), blob.bytes, blob.size);
}

static struct blob written(void) {
    return (struct blob){run.bytes, arrlenu(run.bytes)};
}

static void add_need(struct way *way, enum need need) {
    way->needs[strlen((char *)way->needs)] = need;
}

static void put_accesses(uint8_t base) {
    static const uint8_t sizes[] = {1, 4, 8, 8, 8, 8, 16, 32, 64};
    for (int count = 1 + below(5), offset = below(128), step = below(5) * 8 - 16; count--; offset += step) {
        uint8_t size = below(300) ? sizes[below(COUNT_OF(sizes))] : 100;
        put(BLOB(OP_ACCESS, 1 + below(3), size, AT(base, below(6) ? offset : (int)below(128))));
    }
}

static void put_instruction(struct way *way) {
    static const uint8_t bases[] = {RAX, RCX, RBX, RSP, RBP, RDI};
    uint8_t base = bases[below(COUNT_OF(bases))], length = 1 + below(15), choice = below(40);
    put(BLOB(OP_INSTRUCTION, length));
    memset(arraddnptr(run.bytes, length), 0x90, length);
    if (choice < 12) {
        put(BLOB(OP_VALUE, VALUE(base, 3)));
        add_need(way, NEED_ADDRESS);
    } else if (choice < 18) {
        put(BLOB(OP_ADD, base, AT(base, below(9) * 8 - 32)));
    } else if (choice < 20) {
        put(BLOB(OP_VECTOR, 1 + below(3), 1 << below(4), 8 << below(4),
                 below(4) ? VECTOR_CONTIGUOUS : below(3), MASK_BITS, 0, ZERO, AT(base, below(128))));
        add_need(way, NEED_MASK);
    } else if (choice == 20) {
        bool copies = below(2);
        put(BLOB(OP_STRING, STRING_WRITES_TARGET | (copies ? STRING_READS_SOURCE : 0), 1 << below(4)));
        add_need(way, copies ? NEED_COPY : NEED_FILL);
    }
    if (choice % 4)
        put_accesses(base);
}

static void put_edge(struct way *way) {
    way->target = below(12) ? 1 + below(BLOCKS) : 0;
    put(BLOB(way->target, 0));
}

static void make_unit(void) {
    put(BLOB(BLOCKS, ENTRIES));
    for (int i = 0; i < ENTRIES; i++) {
        run.entries[i] = (struct way){1 + below(BLOCKS)};
        put(BLOB(run.entries[i].target, 6));
        for (const char *base = "\0\1\3\4\5\7", *end = base + 6; base < end; base++) {
            put(BLOB(VALUE(*base, 3)));
            add_need(&run.entries[i], NEED_ADDRESS);
        }
    }
    for (int block = 0; block < BLOCKS; block++) {
        struct way way = {0};
        put(BLOB(0x80 | below(128), below(3) ? 0 : below(64)));
        for (int exit = 0; exit < EXITS; exit++) {
            for (unsigned count = 1 + below(6); count > 0; count--)
                put_instruction(&way);
            put(BLOB(exit == EXITS - 1 ? OP_LAST_EXIT : OP_EXIT));
            put_edge(&way);
            run.exits[block][exit] = way;
        }
    }
}

/* Some pages are 4 MiB apart, and so compete for their hints. */
static uint64_t any_address(uint64_t origin) {
    uint64_t offset = below(below(4) ? 1 << 13 : run.spread) + (below(8) ? 0 : below(3) << 22);
    return origin + (below(4) ? offset & ~7 : offset);
}

static void put_need(enum need need, uint64_t origin) {
    uint64_t first = any_address(origin), second = any_address(origin),
             end = second + 8 * (int64_t)below(60) - 80;
    uint64_t mask = below(3) ? (UINT64_C(1) << below(64)) - 1 : (uint64_t)random() * random();
    put(need == NEED_ADDRESS ? BLOB(U64(first))
        : need == NEED_MASK  ? BLOB(U64(mask))
        : need == NEED_FILL  ? BLOB(U64(second), U64(end))
                             : BLOB(U64(first), U64(second), U64(end)));
}

uint64_t next_time(void) {
    return run.now++;
}

static uint64_t begin_piece(void) {
    arrfree(run.bytes);
    put(BLOB(SYNC(run.now)));
    return run.now;
}

static void end_piece(uint32_t thread, uint64_t first_tsc) {
    put(BLOB(STAMP(run.now)));
    send_piece(trace_writer_sink(run.writer), thread, first_tsc, run.now, written());
    SEND(trace_writer_sink(run.writer), RECORD_WATERMARK, ++run.now);
}

void send_bytes(uint32_t thread, struct blob between_stamps) {
    uint64_t first_tsc = begin_piece();
    put(between_stamps);
    end_piece(thread, first_tsc);
}

void add_to_walk(struct blob log) {
    put(log);
}

void send_walk_with(uint32_t thread, uint64_t origin, bool sleeps, void (*aside)(uint32_t thread)) {
    uint64_t first_tsc = begin_piece();
    for (struct way way = {0}; arrlenu(run.bytes) < WALK_SIZE;) {
        unsigned choice = way.target ? !below(4) : below(ENTRIES),
                 id = choice + (run.is_loaded_twice && !below(4) ? FAR_ENTRY : 0);
        uint64_t now = run.now++;
        if (!below(30))
            put(BLOB(STAMP(now)));
        if (sleeps && !below(200))
            put(BLOB(STAMP(now), EVENT(MEMTICK_EVENT_SYSCALL, SYS_nanosleep), STAMP(now),
                     EVENT(MEMTICK_EVENT_SYSCALL_END, SYS_nanosleep)));
        if (aside && !way.target)
            aside(thread);
        put(way.target ? BLOB(EXIT(choice)) : BLOB(ENTER(id)));
        way = way.target ? run.exits[way.target - 1][choice] : run.entries[choice];
        for (const uint8_t *need = way.needs; *need; need++)
            put_need(*need, origin);
    }
    end_piece(thread, first_tsc);
}

void send_walk(uint32_t thread, uint64_t origin, bool sleeps) {
    send_walk_with(thread, origin, sleeps, NULL);
}

static void send_unit(struct sink *sink, uint32_t number, uint32_t entry, struct blob unit) {
    SEND(sink, RECORD_UNIT, 0, .unit = {number, unit.bytes, unit.size});
    SEND(sink, RECORD_BINDING, 0,
         .binding = {.space = 1, .unit = number, .first_entry = entry, .bias = (uint64_t)number << 20});
}

struct sink *begin_run(unsigned seed, uint32_t threads) {
    srandom(seed);
    run.writer = open_scratch(NULL);
    run.now = 1000;
    run.is_loaded_twice = seed % 3 == 0;
    run.spread = 1 << (14 + below(9));
    struct sink *sink = trace_writer_sink(run.writer);
    make_unit();
    send_start(sink, written(), threads);
    SEND(sink, RECORD_BINDING, 0,
         .binding = {.space = 1, .first_entry = FAR_ENTRY, .bias = FAR_BIAS + (seed % 5 ? 0 : 16)});
    send_unit(sink, 1, FILL_ENTRY, UNIT(PLAIN, OP_STRING, STRING_WRITES_TARGET, 8, LEAVE));
    send_unit(sink, 2, PEEK_ENTRY, UNIT(PLAIN, READ(8, AT(RAX, 0)), LEAVE));
    send_unit(sink, 3, POKE_ENTRY, UNIT(PLAIN, WRITE(8, AT(RAX, 0)), LEAVE));
    return sink;
}

void end_run(uint32_t threads) {
    send_end(trace_writer_sink(run.writer), threads, run.now);
    close_scratch(run.writer);
    arrfree(run.bytes);
}

struct geometry any_fast_path_geometry(void) {
    static const uint32_t cache_ways[] = {1, 2, 8, 12},
                          tlbs[][2] = {{64, 4},  {16, 8},  {6, 3},   {24, 2}, {16, 16},
                                       {64, 64}, {72, 72}, {96, 96}, {96, 24}};
    struct geometry geometry = geometry_generic();
    for (enum level level = LEVEL_L1I; level <= LEVEL_L2; level++) {
        uint32_t ways = cache_ways[below(COUNT_OF(cache_ways))];
        geometry.levels[level] = (struct shape){ways * (level == LEVEL_L2 ? 16384 : 4096), ways};
    }
    for (enum level level = LEVEL_ITLB; level <= LEVEL_L2TLB; level++) {
        const uint32_t *tlb = tlbs[below(COUNT_OF(tlbs))];
        geometry.levels[level] = (struct shape){tlb[0], tlb[1]};
    }
    geometry.levels[LEVEL_LL] = (struct shape){3 << 17, 16, .inclusive = !below(6)};
    geometry.page_size = below(8) ? 4096 : 2 << 20;
    return geometry;
}

static void show_nothing(void *context) {}

static void take_result(struct simulation *simulation, struct result *result) {
    enum { FIRST_SHARP = BLURRED_BITS + SAMPLING_BITS_LIMIT };
    const struct reuse *reuse = simulation->reuse;
    arrfree(result->instructions);
    arrfree(result->objects);
    *result = (struct result){machine_counts(simulation->runner.machines[0]), total_work(simulation),
                              tabulate_instructions(simulation, true), tabulate_objects(simulation)};
    result->slices = simulation->pool->committed_count;
    for (size_t bucket = FIRST_SHARP; bucket < DISTANCE_BUCKETS; bucket++)
        result->distances[bucket] = reuse->distances[bucket];
    for (size_t window = 0; window < reuse->window_count; window++)
        result->working_sets[window] = reuse_working_set(reuse, window);
}

/* A run this short would otherwise end before fused simulation or workers start, or the clock is rewound. */
void simulate(struct simulation_options options, uint64_t slice_length, struct result *result) {
    options.geometry_count = options.geometry_count ?: 1;
    options.order = ORDER_PARALLEL;
    struct memtick_reader *reader = read_scratch((struct memtick_options){.detail = MEMTICK_DETAIL_BATCHES});
    struct names *names = names_create(NULL);
    struct simulation *simulation = simulation_create(&options, names);
    struct machine *machine = simulation->runner.machines[0];
    struct error error;
    compile_after(reader, 3);
    simulation->reuse->sampling_bits = SAMPLING_BITS_LIMIT;
    machine->clock = UINT32_MAX - TICKS_PER_RUN - 30000;
    simulation->pool->first_backoff = 0;
    simulation->pool->length = slice_length;
    assert_true(simulation_run(simulation, reader, (struct progress){show_nothing, NULL}, &error));
    bool was_fused = has_compiled_for_plugin(reader);
    assert_true(machine->has_rewound);
    take_result(simulation, result);
    result->was_fused = was_fused;
    result->lost_logs = memtick_summary(reader)->lost_logs;
    simulation_destroy(simulation);
    names_destroy(names);
    memtick_close(reader);
}

static bool have_equal_rows(const struct row *one, const struct row *other) {
    bool equal = arrlenu(one) == arrlenu(other);
    for (size_t i = 0; equal && i < arrlenu(one); i++)
        equal = memcmp(&one[i].work, &other[i].work, sizeof one->work) == 0 &&
                memcmp(&one[i].misses, &other[i].misses, sizeof one->misses) == 0;
    return equal;
}

#define EXPECT_EQUAL(member)                                           \
    if (memcmp(&one->member, &other->member, sizeof one->member) != 0) \
    fail_msg(#member " differ with seed %u", seed)

void expect_equal_results(const struct result *one, const struct result *other, unsigned seed) {
    EXPECT_EQUAL(work);
    EXPECT_EQUAL(counts);
    EXPECT_EQUAL(distances);
    EXPECT_EQUAL(working_sets);
    EXPECT_EQUAL(lost_logs);
    assert_true(have_equal_rows(one->objects, other->objects));
    /* With no module to tell by, the two copies of an instruction have different names. */
    if (seed % 3 && !have_equal_rows(one->instructions, other->instructions))
        fail_msg("some instruction's counts differ with seed %u", seed);
}

uint64_t all_misses(const struct result *result, enum level level) {
    uint64_t sum = 0;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        sum += result->counts.misses[level][cause];
    return sum;
}

uint64_t sharing_misses(const struct result *result) {
    const uint64_t *misses = result->counts.misses[LEVEL_L1D];
    return misses[CAUSE_TRUE_SHARING] + misses[CAUSE_FALSE_SHARING];
}
