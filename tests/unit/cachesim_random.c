/* The tuned model against the plain one, on random geometries and streams. */
#include "unit.h"

#include "analysis/cache/model/core.h"
#include "analysis/cache/model/reuse.h"
#include "base/memory.h"
#include "plain_machine.h"

#include <stdlib.h>
#include <string.h>

enum { BURST_LIMIT = 1500 };

static unsigned short dice[3];

static uint32_t roll(uint32_t sides) {
    return (uint32_t)nrand48(dice) % sides;
}

static void seed_dice(unsigned seed) {
    memcpy(dice, (unsigned short[]){0x330e, seed, 0}, sizeof dice);
}

static void make_fast_path(struct geometry *geometry) {
    static const uint32_t ways[] = {1, 2, 2, 8, 9, 16};
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        struct shape *shape = &geometry->levels[level];
        shape->policy = POLICY_LRU;
        if (level <= LEVEL_L2)
            shape->ways = ways[roll(COUNT_OF(ways))] + (level == LEVEL_L2 ? roll(2) * 8 : 0);
        if (!is_tlb(level))
            shape->size =
                shape->ways * 64 * (level <= LEVEL_L1D ? FAST_PATH_SETS : FAST_PATH_SETS << roll(3));
    }
    geometry->line_size = 64;
    geometry->prefetcher = PREFETCH_NONE;
    geometry->classify_conflicts = false;
}

static struct geometry random_geometry(void) {
    static const uint32_t ways[] = {1, 2, 3, 4, 8, 8, 12, 16, 64, 70};
    static const uint32_t most_sets[LEVEL_COUNT] = {8, 70, 32, 48, 2, 4, 4};
    struct geometry geometry = {.line_size = roll(3) ? 64 : 8 << roll(6), .page_size = 4096 << roll(3)};
    bool all_lru = roll(3) == 0;
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        struct shape *shape = &geometry.levels[level];
        shape->ways = ways[roll(COUNT_OF(ways))];
        shape->size = shape->ways * (1 + roll(most_sets[level])) * (is_tlb(level) ? 1 : geometry.line_size);
        shape->policy = all_lru || roll(2) ? POLICY_LRU : roll(POLICY_COUNT);
        shape->inclusive = (level == LEVEL_L2 || level == LEVEL_LL) && roll(2);
        if ((level == LEVEL_L2 || level == LEVEL_L2TLB) && roll(4) == 0)
            shape->size = 0;
    }
    geometry.prefetcher = roll(3) ? PREFETCH_NONE : roll(PREFETCHER_COUNT);
    geometry.coherent = roll(8);
    geometry.classify_conflicts = roll(8) == 0;
    if (roll(3) == 0)
        make_fast_path(&geometry);
    return geometry;
}

/* Sweeps, hot spots and noise, so that there are hits as well as every kind of miss. */
static size_t random_burst(request *requests, uint32_t *sites) {
    size_t count = 1 + roll(roll(60) ? 30 : BURST_LIMIT);
    uint32_t base = roll(3) ? roll(8) * (PLAIN_BYTES / 8) : roll(PLAIN_BYTES), site = roll(1000);
    uint32_t spread = count > 1000 ? 24 : 16 << roll(9), stride = roll(4) ? 0 : 8 << roll(6);
    for (size_t i = 0; i < count; i++) {
        uint64_t address = (base + (stride ? i * stride : roll(spread))) % (PLAIN_BYTES - 64);
        requests[i] = request_make(REQUEST_READ + roll(3), address, roll(10) ? 1U << roll(4) : 1 + roll(64));
        sites[i] = stride ? site : roll(1000);
    }
    return count;
}

struct tally {
    struct machine *machine;
    uint64_t misses[LEVEL_COUNT];
    struct access_result page[PAGE_RESULTS];
};

static struct access_result *tally_misses(void *context, size_t count) {
    struct tally *tally = context;
    if (count)
        machine_complete(tally->machine, tally->page, count);
    for (const struct access_result *result = tally->page; result < tally->page + count; result++)
        for (enum level level = 0; level < LEVEL_COUNT; level++)
            tally->misses[level] += result->missed >> level & 1;
    return tally->page;
}

static void complete_at_once(void *context) {}

static struct machine_counts completed_counts(struct machine *machine) {
    machine_flush(machine);
    return machine_counts(machine);
}

static bool locate(void *context, uint32_t space, uint64_t address, uint32_t *backing, uint64_t *offset) {
    *backing = 0;
    *offset = address - PLAIN_SHARED_FROM;
    return address >= PLAIN_SHARED_FROM;
}

static void compare(unsigned seed, struct machine_counts *seen) {
    seed_dice(seed);
    struct geometry geometry = random_geometry();
    static struct tally tally;
    memset(tally.misses, 0, sizeof tally.misses);
    struct machine *tuned = tally.machine =
        machine_create(&geometry, &(struct machine_observer){&tally, tally_misses,
                                                             seed % 2 ? complete_at_once : NULL, locate});
    struct plain_machine *plain = plain_create(&geometry);
    uint32_t cores = 1 + roll(PLAIN_CORES), spaces = 1 + roll(PLAIN_SPACES), sites[BURST_LIMIT];
    request requests[BURST_LIMIT];
    struct machine_counts counts;
    for (uint32_t space = 1; space <= spaces; space++)
        machine_remap(tuned, space, PLAIN_SHARED_FROM, PLAIN_BYTES - PLAIN_SHARED_FROM);
    if (seed % 4 == 0) {
        tuned->step = step_plain;
        tuned->complete = complete_plain;
        tuned->run_l2 = run_l2_plain;
    }
    for (int burst = 0; burst < 400; burst++) {
        struct requester requester = {requests, sites, roll(cores), 1 + roll(spaces)};
        size_t count = random_burst(requests, sites);
        machine_run(tuned, &requester, count);
        for (size_t i = 0; i < count; i++)
            plain_access(plain, requester.core, requester.space, requests[i], sites[i]);
        if (burst % 8 == 7) {
            counts = completed_counts(tuned);
            if (memcmp(&counts, plain_counts(plain), sizeof counts) != 0)
                fail_msg("the models differ with seed %u, at burst %d", seed, burst);
        }
        if (burst == 200)
            tuned->clock = tuned->outer->clock = UINT32_MAX - 1;
    }
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
            tally.misses[level] -= counts.misses[level][cause];
            seen->misses[level][cause] += counts.misses[level][cause];
        }
        assert_int_equal(tally.misses[level], 0);
    }
    seen->upgrades += counts.upgrades;
    seen->useful_prefetches += counts.useful_prefetches;
    machine_destroy(tuned);
    plain_destroy(plain);
}

static void the_tuned_model_counts_as_the_plain_one(void **state) {
    struct machine_counts seen = {0};
    for (unsigned seed = 0; seed < 100; seed++)
        compare(seed, &seen);
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        assert_true(seen.misses[LEVEL_L1D][cause] > 100 && seen.misses[LEVEL_L2][cause] > 10);
    assert_true(seen.upgrades > 100 && seen.useful_prefetches > 100);
}

static void exact_distances_match_a_list(void **state) {
    enum { LINES = 700, ACCESSES = 30000 };
    uint64_t list[LINES], misses[12] = {0};
    size_t length = 0;
    struct reuse *reuse = reuse_create(64, true);
    seed_dice(1);
    for (uint64_t time = 0; time < ACCESSES; time++) {
        uint64_t line = roll(1 + roll(LINES));
        size_t depth = 0;
        while (depth < length && list[depth] != line)
            depth++;
        for (unsigned bits = 0; bits < COUNT_OF(misses); bits++)
            misses[bits] += depth == length || depth >= 1U << bits;
        length += depth == length;
        memmove(list + 1, list, depth * sizeof *list);
        list[0] = line;
        reuse_add(reuse, 1, time, &(request){request_make(REQUEST_READ, line * 64, 8)}, 1);
    }
    for (unsigned bits = 0; bits < COUNT_OF(misses); bits++)
        assert_int_equal(reuse_misses(reuse, bits), misses[bits]);
    reuse_destroy(reuse);
}

/* Uniform reads of N lines miss an LRU cache of C lines with probability 1 - C/N. */
static void sampled_distances_are_close(void **state) {
    enum { LINES = 1 << 14, BURST = 1 << 10, ACCESSES = 3 << 22 };
    struct reuse *reuse = reuse_create(64, false);
    request requests[BURST];
    seed_dice(2);
    for (uint64_t time = 0; time < ACCESSES; time += BURST) {
        for (size_t i = 0; i < BURST; i++)
            requests[i] = request_make(REQUEST_READ, roll(LINES) * 64, 8);
        reuse_add(reuse, 1, time, requests, BURST);
    }
    assert_int_equal(reuse->sampling_bits, 6);
    for (unsigned bits = reuse_resolution_bits(reuse); bits <= 14; bits++)
        assert_float_equal((double)reuse_misses(reuse, bits) / ACCESSES, 1 - (double)(1 << bits) / LINES,
                           0.02);
    reuse_destroy(reuse);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tuned_model_counts_as_the_plain_one),
        cmocka_unit_test(exact_distances_match_a_list),
        cmocka_unit_test(sampled_distances_are_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
