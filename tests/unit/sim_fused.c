/* Every way of simulating a run gives the same counts, on random units, walks and geometries. */
#include "random_run.h"
#include "unit.h"

#include "format/heap_events.h"
#include "native/vectors.h"

enum { PIECES = 6, ROUNDS = 24, TABLE = 7 * THREAD_SPAN, TABLE_LINES = 24 };

static struct result judge, other;

/* Returns whether any of it was fused. */
static bool compare_all_ways(struct geometry geometry, unsigned seed) {
    simulate((struct simulation_options){{geometry}, .only_batches = true}, 0, &judge);
    assert_false(judge.was_fused);
    assert_int_equal(judge.lost_logs, 0);
    if (seed % 4 == 0) {
        simulate((struct simulation_options){{geometry, geometry_generic()}, 2, .wants_timeline = true}, 0,
                 &other);
        expect_equal_results(&judge, &other, seed);
    }
    simulate((struct simulation_options){{geometry}, .spare_cores = seed % 2}, 1 << 30, &other);
    expect_equal_results(&judge, &other, seed);
    return other.was_fused;
}

static void one_thread_counts_alike(void **state) {
    for (unsigned seed = 1; seed <= 150; seed++) {
        begin_run(seed, 1);
        for (int piece = 0; piece < PIECES; piece++)
            send_walk(1, THREAD_SPAN, false);
        end_run(1);
        assert_true(compare_all_ways(any_fast_path_geometry(), seed));
    }
}

static unsigned this_round;

/* In each round, each thread walks through its own data, with asides. Returns the coherence misses. */
static uint64_t check_threads(unsigned seeds, void (*aside)(uint32_t thread)) {
    uint64_t misses = 0;
    unsigned fused = 0;
    for (unsigned seed = 1; seed <= seeds; seed++) {
        uint32_t threads = 2 + seed % 3;
        begin_run(seed, threads);
        for (this_round = 0; this_round < ROUNDS; this_round++)
            for (uint32_t thread = 1; thread <= threads; thread++)
                send_walk_with(thread, (uint64_t)THREAD_SPAN * thread, seed % 4 == 0 && !below(20), aside);
        end_run(threads);
        struct geometry geometry = any_fast_path_geometry();
        geometry.cores = seed % 5 ? 0 : 2;
        fused += compare_all_ways(geometry, seed);
        misses += sharing_misses(&judge);
    }
    assert_true(fused > seeds / 2);
    return misses;
}

static void use(uint64_t address, bool writes) {
    add_to_walk(writes ? BLOB(POKE(address)) : BLOB(PEEK(address)));
}

static uint64_t any_word_of_table(void) {
    return TABLE + 8 * (uint64_t)below(8 * TABLE_LINES);
}

static void read_table(uint32_t thread) {
    use(any_word_of_table(), false);
}

static void threads_that_only_read_together_count_alike(void **state) {
    assert_int_equal(check_threads(8, read_table), 0);
}

static void seldom_write_table(uint32_t thread) {
    use(any_word_of_table(), !below(600));
}

static void threads_that_seldom_meet_count_alike(void **state) {
    assert_true(check_threads(12, seldom_write_table) > 0);
}

static void contend_in_bursts(uint32_t thread) {
    if (this_round % 8 == 7)
        use(TABLE + 8 * (uint64_t)thread, true);
}

static void contention_after_a_calm_counts_alike(void **state) {
    assert_true(check_threads(12, contend_in_bursts) > 1000);
}

static void use_a_view_each(uint32_t thread) {
    uint64_t view = TABLE + ((uint64_t)thread << 20);
    uint64_t now = next_time();
    if (this_round == ROUNDS / 2)
        add_to_walk(BLOB(STAMP(now), MAP_SHARED_AT(view)));
    use(view + 64 * (uint64_t)below(8), !below(300));
}

static void threads_that_meet_in_a_shared_mapping_count_alike(void **state) {
    assert_true(check_threads(8, use_a_view_each) > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_counts_alike),
        cmocka_unit_test(threads_that_only_read_together_count_alike),
        cmocka_unit_test(threads_that_seldom_meet_count_alike),
        cmocka_unit_test(contention_after_a_calm_counts_alike),
        cmocka_unit_test(threads_that_meet_in_a_shared_mapping_count_alike),
    };
    /* Without wide vectors there is no fused simulation. */
    return has_wide_vectors() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
