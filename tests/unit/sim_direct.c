/* The direct way against batches, on random units, walks and geometries. */
#include "trace_kit.h"
#include "unit.h"

#include "base/memory.h"
#include "cachesim/core.h"
#include "sim/tables.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 40, ENTRIES = 6, EXITS = 2, PIECE_SIZE = 20000, PIECES = 6, THREAD_SPAN = 1 << 28 };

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

static unsigned below(unsigned limit) {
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
                 below(4) ? VECTOR_CONTIGUOUS : below(3), MASK_BITS, 0, AT(base, below(128))));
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

static void send_walk(uint32_t thread, uint64_t origin) {
    uint64_t first_tsc = run.now;
    arrfree(run.bytes);
    put(BLOB(SYNC(first_tsc)));
    for (struct way way = {0}; arrlenu(run.bytes) < PIECE_SIZE;) {
        unsigned choice = way.target ? !below(4) : below(ENTRIES),
                 id = choice + (run.is_loaded_twice && !below(4) ? FAR_ENTRY : 0);
        uint64_t now = run.now++;
        if (!below(30))
            put(BLOB(STAMP(now)));
        put(way.target ? BLOB(EXIT(choice)) : BLOB(ENTER(id)));
        way = way.target ? run.exits[way.target - 1][choice] : run.entries[choice];
        for (const uint8_t *need = way.needs; *need; need++)
            put_need(*need, origin);
    }
    put(BLOB(STAMP(run.now)));
    send_piece(trace_writer_sink(run.writer), thread, first_tsc, run.now, written());
    SEND(trace_writer_sink(run.writer), RECORD_WATERMARK, ++run.now);
}

/* Each thread has its own data for its first `private_pieces`, and then all have the first one's. */
static void write_run(unsigned seed, uint32_t threads, int pieces, int private_pieces) {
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
    for (int piece = 0; piece < pieces; piece++)
        for (uint32_t thread = 1; thread <= threads; thread++)
            send_walk(thread, (uint64_t)THREAD_SPAN * (piece < private_pieces ? thread : 1));
    send_end(sink, threads, run.now);
    close_scratch(run.writer);
    arrfree(run.bytes);
}

static struct geometry any_express_geometry(void) {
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

struct result {
    struct machine_counts counts;
    struct work work;
    struct row *instructions;
    uint64_t distances[DISTANCE_BUCKETS];
};

static void show_nothing(void *context) {}

/* A run this short would otherwise end before the direct way opens, or the clock is rewound. */
static struct result simulate(struct geometry geometry, bool only_batches) {
    struct simulation_options options = {{geometry}, 1, ORDER_PARALLEL, .only_batches = only_batches};
    struct memtick_reader *reader = read_scratch((struct memtick_options){.detail = MEMTICK_DETAIL_BATCHES});
    struct names *names = names_create(NULL);
    struct simulation *simulation = simulation_create(&options, names);
    struct machine *machine = simulation->runner.interleavers[0].machine;
    struct error error;
    compile_after(reader, 3);
    simulation->reuse->sampling_bits = SAMPLING_BITS_LIMIT;
    machine->clock = UINT32_MAX - TICKS_PER_RUN - 30000;
    assert_true(simulation_run(simulation, reader, (struct progress){show_nothing, NULL}, &error));
    assert_int_equal(memtick_summary(reader)->lost_logs, 0);
    assert_int_equal(!has_compiled_for_tap(reader), only_batches);
    assert_true(machine->clock < TICKS_PER_RUN);
    struct result result = {machine_counts(machine), total_work(simulation),
                            tabulate_instructions(simulation, true)};
    memcpy(result.distances, simulation->reuse->distances, sizeof result.distances);
    simulation_destroy(simulation);
    names_destroy(names);
    memtick_close(reader);
    return result;
}

static uint64_t all_misses(const struct result *result, enum level level) {
    uint64_t sum = 0;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        sum += result->counts.misses[level][cause];
    return sum;
}

static uint64_t sharing_misses(const struct result *result) {
    const uint64_t *misses = result->counts.misses[LEVEL_L1D];
    return misses[CAUSE_TRUE_SHARING] + misses[CAUSE_FALSE_SHARING];
}

static bool have_equal_rows(const struct result *one, const struct result *other) {
    bool equal = arrlenu(one->instructions) == arrlenu(other->instructions);
    for (size_t i = 0; equal && i < arrlenu(one->instructions); i++) {
        const struct row *row = &one->instructions[i], *match = &other->instructions[i];
        equal = memcmp(&row->work, &match->work, sizeof row->work) == 0 &&
                memcmp(&row->misses, &match->misses, sizeof row->misses) == 0;
    }
    return equal;
}

static void simulate_both_ways(struct geometry geometry, struct result *judge, struct result *direct) {
    arrfree(judge->instructions);
    arrfree(direct->instructions);
    *judge = simulate(geometry, true);
    *direct = simulate(geometry, false);
    assert_memory_equal(&judge->work, &direct->work, sizeof judge->work);
}

static struct result judge, direct;

static void one_thread_counts_alike(void **state) {
    for (unsigned seed = 1; seed <= 150; seed++) {
        write_run(seed, 1, PIECES, PIECES);
        simulate_both_ways(any_express_geometry(), &judge, &direct);
        if (memcmp(&judge.counts, &direct.counts, sizeof judge.counts) != 0)
            fail_msg("the totals differ with seed %u", seed);
        /* With no module to tell by, the two copies of an instruction have different names. */
        if (!run.is_loaded_twice && !have_equal_rows(&judge, &direct))
            fail_msg("some instruction's counts differ with seed %u", seed);
        if (memcmp(judge.distances + BLURRED_BITS + SAMPLING_BITS_LIMIT,
                   direct.distances + BLURRED_BITS + SAMPLING_BITS_LIMIT,
                   (DISTANCE_BUCKETS - BLURRED_BITS - SAMPLING_BITS_LIMIT) * sizeof *judge.distances) != 0)
            fail_msg("the reuse distances differ with seed %u", seed);
    }
}

static void threads_that_share_no_data_count_alike_in_their_cores(void **state) {
    for (unsigned seed = 1; seed <= 30; seed++) {
        write_run(seed, 2 + seed % 2, 2 * PIECES, 2 * PIECES);
        struct geometry geometry = any_express_geometry();
        geometry.levels[LEVEL_LL].inclusive = false;
        simulate_both_ways(geometry, &judge, &direct);
        for (enum level level = 0; level < LEVEL_COUNT; level++)
            if (level != LEVEL_LL && all_misses(&judge, level) != all_misses(&direct, level))
                fail_msg("%s differs with seed %u", level_names[level], seed);
    }
}

static void contention_after_a_calm_is_counted(void **state) {
    for (unsigned seed = 1; seed <= 6; seed++) {
        write_run(seed, 2, 4 * PIECES, 2 * PIECES);
        simulate_both_ways(geometry_generic(), &judge, &direct);
        assert_true(sharing_misses(&judge) > 10000);
        assert_in_range(sharing_misses(&direct), sharing_misses(&judge) * 97 / 100,
                        sharing_misses(&judge) * 103 / 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_counts_alike),
        cmocka_unit_test(threads_that_share_no_data_count_alike_in_their_cores),
        cmocka_unit_test(contention_after_a_calm_is_counted),
    };
    /* Without AVX2 there is no direct way. */
    return __builtin_cpu_supports("avx2") ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
