/* The direct way against batches, on random units, walks and geometries. */
#include "random_run.h"
#include "unit.h"

#include <string.h>

enum { PIECES = 6 };

/* Each thread has its own data for its first `private_pieces`, and then all have the first one's. */
static void write_run(unsigned seed, uint32_t threads, int pieces, int private_pieces) {
    begin_run(seed, threads);
    for (int piece = 0; piece < pieces; piece++)
        for (uint32_t thread = 1; thread <= threads; thread++)
            send_walk(thread, (uint64_t)THREAD_SPAN * (piece < private_pieces ? thread : 1), false);
    end_run(threads);
}

static struct result judge, direct;

static void simulate_both_ways(struct geometry geometry) {
    simulate((struct simulation_options){{geometry}, .only_batches = true}, 0, &judge);
    simulate((struct simulation_options){{geometry}}, 0, &direct);
    assert_int_equal(judge.lost_logs + direct.lost_logs, 0);
    assert_memory_equal(&judge.work, &direct.work, sizeof judge.work);
}

static void one_thread_counts_alike(void **state) {
    for (unsigned seed = 1; seed <= 150; seed++) {
        write_run(seed, 1, PIECES, PIECES);
        simulate_both_ways(any_express_geometry());
        if (memcmp(&judge.counts, &direct.counts, sizeof judge.counts) != 0)
            fail_msg("the totals differ with seed %u", seed);
        /* With no module to tell by, the two copies of an instruction have different names. */
        if (seed % 3 && !have_equal_rows(judge.instructions, direct.instructions))
            fail_msg("some instruction's counts differ with seed %u", seed);
        if (memcmp(judge.distances, direct.distances, sizeof judge.distances) != 0)
            fail_msg("the reuse distances differ with seed %u", seed);
    }
}

static void threads_that_share_no_data_count_alike_in_their_cores(void **state) {
    for (unsigned seed = 1; seed <= 30; seed++) {
        write_run(seed, 2 + seed % 2, 2 * PIECES, 2 * PIECES);
        struct geometry geometry = any_express_geometry();
        geometry.levels[LEVEL_LL].inclusive = false;
        simulate_both_ways(geometry);
        for (enum level level = 0; level < LEVEL_COUNT; level++)
            if (level != LEVEL_LL && all_misses(&judge, level) != all_misses(&direct, level))
                fail_msg("%s differs with seed %u", level_names[level], seed);
    }
}

static void contention_after_a_calm_is_counted(void **state) {
    for (unsigned seed = 1; seed <= 6; seed++) {
        write_run(seed, 2, 4 * PIECES, 2 * PIECES);
        simulate_both_ways(geometry_generic());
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
