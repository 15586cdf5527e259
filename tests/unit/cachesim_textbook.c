/* Patterns whose counts can be derived on paper. */
#include "unit.h"

#include "analysis/cache/model/machine.h"
#include "analysis/cache/model/reuse.h"

#include <stdlib.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20, BASE = 1 << 30 };

static struct machine *machine;

/* The generic geometry, changed by pairs of names and values. */
#define start(...) start_with((const char *[]){__VA_ARGS__, NULL})
static void start_with(const char **settings) {
    struct geometry geometry = geometry_generic();
    struct error error;
    for (; *settings; settings += 2)
        assert_true(geometry_set(&geometry, settings[0], settings[1], &error));
    assert_true(geometry_finish(&geometry, &error));
    if (machine)
        machine_destroy(machine);
    machine = machine_create(&geometry, &(struct machine_observer){0});
}

static void touch_in(uint32_t space, uint32_t core, enum request_kind kind, uint64_t offset) {
    request what = request_make(kind, BASE + offset, 8);
    machine_run(machine, &(struct requester){&what, &(uint32_t){0}, core, space}, 1);
}

static void touch(uint32_t core, enum request_kind kind, uint64_t offset) {
    touch_in(1, core, kind, offset);
}

static void sweep(int passes, uint64_t size, uint64_t stride) {
    for (int pass = 0; pass < passes; pass++)
        for (uint64_t offset = 0; offset < size; offset += stride)
            touch(0, REQUEST_READ, offset);
}

static uint64_t misses_by(enum level level, enum cause cause) {
    return machine_counts(machine).misses[level][cause];
}

static uint64_t misses(enum level level) {
    uint64_t sum = 0;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        sum += misses_by(level, cause);
    return sum;
}

static void a_sweep_misses_once_if_it_fits_and_always_if_not(void **state) {
    start("L1D_size", "48K", "L1D_assoc", "8"); /* 96 sets */
    sweep(5, 48 * KIB, 8);
    assert_int_equal(misses(LEVEL_L1D), 768);
    start("conflicts", "on");
    sweep(5, 64 * KIB, 8);
    assert_int_equal(misses_by(LEVEL_L1D, CAUSE_COLD), 1024);
    assert_int_equal(misses_by(LEVEL_L1D, CAUSE_CAPACITY), 4 * 1024);
    assert_int_equal(misses(LEVEL_L2), 1024);
    assert_int_equal(misses(LEVEL_LL), 1024);
}

static void nine_lines_in_a_set_of_eight_conflict(void **state) {
    start("conflicts", "on");
    sweep(10, 9 * 4 * KIB, 4 * KIB);
    assert_int_equal(misses_by(LEVEL_L1D, CAUSE_CONFLICT), 81);
    assert_int_equal(misses(LEVEL_L1D), 90);
}

static uint64_t misses_in_one_set(const char *policy, const char *ways, const char *size, const char *lines) {
    start("replace_policy", policy, "L1D_assoc", ways, "L1D_size", size);
    for (; *lines; lines++)
        touch(0, REQUEST_READ, *lines * 64);
    return misses(LEVEL_L1D);
}

static void policies_choose_their_victims(void **state) {
    /* Belady's anomaly. */
    assert_int_equal(misses_in_one_set("FIFO", "3", "192", "123412512345"), 9);
    assert_int_equal(misses_in_one_set("FIFO", "4", "256", "123412512345"), 10);
    assert_int_equal(misses_in_one_set("LRU", "4", "256", "123412512345"), 8);
    /* After 12341, LRU evicts 2 and the tree evicts 3. */
    assert_int_equal(misses_in_one_set("LRU", "4", "256", "1234152"), 6);
    assert_int_equal(misses_in_one_set("tree-plru", "4", "256", "1234152"), 5);
    /* A line that was used twice outlasts a scan. */
    assert_int_equal(misses_in_one_set("LRU", "4", "256", "11234561"), 7);
    assert_int_equal(misses_in_one_set("RRIP", "4", "256", "11234561"), 6);
    assert_int_equal(misses_in_one_set("LFU", "4", "256", "11234567891"), 9);
}

static void prefetchers_hide_regular_misses(void **state) {
    start("data_prefetcher", "nextline");
    sweep(1, MIB, 8);
    assert_int_equal(misses(LEVEL_L1D), MIB / 64 / 2);
    start("data_prefetcher", "stride");
    sweep(1, MIB, 320);
    assert_int_equal(misses(LEVEL_L1D), 3);
}

static void an_access_across_pages_needs_both(void **state) {
    start("page_size", "4K");
    touch(0, REQUEST_READ, 4 * KIB - 4);
    assert_int_equal(misses(LEVEL_L1D), 2);
    assert_int_equal(misses(LEVEL_DTLB), 2);
}

static void huge_pages_widen_the_tlb(void **state) {
    start("page_size", "4K");
    sweep(3, 4 * MIB, 4 * KIB);
    assert_int_equal(misses(LEVEL_DTLB), 3 * 1024);
    assert_int_equal(misses(LEVEL_L2TLB), 1024);
    start("page_size", "2M");
    sweep(3, 4 * MIB, 4 * KIB);
    assert_int_equal(misses(LEVEL_DTLB), 2);
}

static void an_inclusive_last_level_evicts_from_the_first(void **state) {
    for (int inclusive = 0; inclusive < 2; inclusive++) {
        start("LL_size", "256", "LL_assoc", "4", "LL_inclusive", inclusive ? "true" : "false");
        sweep(2, 5 * 64, 64);
        assert_int_equal(misses(LEVEL_L1D), inclusive ? 10 : 5);
    }
}

static void take_turns(uint32_t cores, uint64_t distance) {
    for (uint32_t turn = 0; turn < 10 * cores; turn++)
        touch(turn % cores, REQUEST_WRITE, turn % cores * distance);
}

static void sharing_is_told_by_bytes(void **state) {
    start("coherence", "true");
    take_turns(2, 8);
    assert_int_equal(misses_by(LEVEL_L1D, CAUSE_FALSE_SHARING), 18);
    start("coherence", "true");
    take_turns(CORE_LIMIT, 0);
    assert_int_equal(misses_by(LEVEL_L1D, CAUSE_TRUE_SHARING), 9 * CORE_LIMIT);
    assert_int_equal(machine_counts(machine).invalidations, 10 * CORE_LIMIT - 1);
    start("coherence", "true");
    take_turns(2, 64);
    assert_int_equal(misses(LEVEL_L1D), 2);
    start("coherence", "false");
    take_turns(2, 0);
    assert_int_equal(misses(LEVEL_L1D), 2);
}

static void only_a_shared_line_needs_an_upgrade(void **state) {
    start("coherence", "true");
    touch(0, REQUEST_READ, 0);
    touch(0, REQUEST_WRITE, 0);
    assert_int_equal(machine_counts(machine).upgrades, 0);
    touch(1, REQUEST_READ, 0);
    touch(0, REQUEST_WRITE, 0);
    assert_int_equal(machine_counts(machine).upgrades, 1);
}

static void processes_do_not_share_their_addresses(void **state) {
    start("coherence", "true");
    for (uint32_t turn = 0; turn < 20; turn++)
        touch_in(1 + turn % 2, turn % 2, REQUEST_WRITE, 0);
    assert_int_equal(misses(LEVEL_L1D), 2);
    assert_int_equal(misses(LEVEL_LL), 2);
}

static void the_working_set_survives_merged_windows(void **state) {
    enum { HALF = 1 << 22 };
    struct reuse *reuse = reuse_create(64, true);
    for (uint64_t step = 0; step < 2 * HALF / 64; step++) {
        uint64_t time = step * 64, line = step % (time < HALF ? 10 : 300);
        reuse_add(reuse, 1, time, &(request){request_make(REQUEST_WRITE, line * 64, 1)}, 1);
    }
    assert_int_equal(reuse->window_count, WINDOW_LIMIT);
    for (size_t window = 0; window < WINDOW_LIMIT; window++)
        assert_int_equal(reuse_working_set(reuse, window), window < WINDOW_LIMIT / 2 ? 10 : 300);
    reuse_destroy(reuse);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sweep_misses_once_if_it_fits_and_always_if_not),
        cmocka_unit_test(nine_lines_in_a_set_of_eight_conflict),
        cmocka_unit_test(policies_choose_their_victims),
        cmocka_unit_test(prefetchers_hide_regular_misses),
        cmocka_unit_test(an_access_across_pages_needs_both),
        cmocka_unit_test(huge_pages_widen_the_tlb),
        cmocka_unit_test(an_inclusive_last_level_evicts_from_the_first),
        cmocka_unit_test(sharing_is_told_by_bytes),
        cmocka_unit_test(only_a_shared_line_needs_an_upgrade),
        cmocka_unit_test(processes_do_not_share_their_addresses),
        cmocka_unit_test(the_working_set_survives_merged_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
