/* Scouts against one thread's doing it all, on random runs, and on those that they must give back. */
#include "random_run.h"
#include "unit.h"

#include "abi/heap_events.h"
#include "sim/scouts.h"

#include <string.h>
#include <sys/syscall.h>

enum { DATA = THREAD_SPAN, OTHER_DATA = 2 * THREAD_SPAN, SEEDS_PER_UPSET = 4 };

static struct result judge, scouted;

static void send_walks(uint32_t thread, uint64_t origin, int count) {
    while (count--)
        send_walk(thread, origin, true);
}

#define EXPECT_EQUAL(member, seed)                                        \
    if (memcmp(&judge.member, &scouted.member, sizeof judge.member) != 0) \
    fail_msg(#member " differ with seed %u", seed)

/* Sorties are short, so that some sets never fill. */
static void compare_on(uint32_t cores, unsigned seed, unsigned scouts) {
    struct geometry geometry = any_express_geometry();
    geometry.levels[LEVEL_LL].inclusive = false;
    geometry.cores = cores;
    simulate((struct simulation_options){{geometry}}, 0, &judge);
    simulate((struct simulation_options){{geometry}, .spare_cores = scouts}, WALK_SIZE, &scouted);
    assert_int_equal(judge.sorties, 0);
    EXPECT_EQUAL(counts, seed);
    EXPECT_EQUAL(work, seed);
    EXPECT_EQUAL(distances, seed);
    EXPECT_EQUAL(working_sets, seed);
    EXPECT_EQUAL(lost_logs, seed);
    assert_true(have_equal_rows(judge.objects, scouted.objects));
    /* With no module to tell by, the two copies of an instruction have different names. */
    if (seed % 3 && !have_equal_rows(judge.instructions, scouted.instructions))
        fail_msg("some instruction's counts differ with seed %u", seed);
}

static void expect_same_results(unsigned seed, unsigned scouts) {
    compare_on(0, seed, scouts);
    assert_true(scouted.sorties > 0);
}

static void a_lone_thread_counts_alike(void **state) {
    for (unsigned seed = 1; seed <= 60; seed++) {
        begin_run(seed, 1);
        for (uint64_t i = 0; i < 6; i++) {
            send_walks(1, DATA, 3);
            send_bytes(1, BLOB(FILL(DATA + 64 * i, DATA + (512 << 2 * i))));
        }
        end_run(1);
        expect_same_results(seed, 1 + seed % SCOUT_LIMIT);
        assert_int_equal(judge.lost_logs, 0);
    }
}

/* It comes amid the first sorties, which are sent at once, and so whatever the threads' speeds. */
static void check_upset(void (*upset)(struct sink *sink), uint32_t threads_at_end) {
    for (unsigned seed = 1; seed <= SEEDS_PER_UPSET; seed++) {
        struct sink *sink = begin_run(seed, 1);
        send_walks(1, DATA, 8);
        upset(sink);
        send_walks(1, DATA, 8);
        end_run(threads_at_end);
        expect_same_results(seed, SCOUT_LIMIT);
    }
}

static void start_second_thread(struct sink *sink) {
    send_bytes(1, BLOB(EVENT(MEMTICK_EVENT_SYSCALL, SYS_clone),
                       LONG_EVENT(MEMTICK_EVENT_SYSCALL_END, SYS_clone, 102, 0, 0)));
    uint64_t start = next_time();
    send_walks(1, DATA, 24); /* so that scouts have gone on before it is announced */
    SEND(sink, RECORD_THREAD_START, start,
         .thread = {.thread = 2, .space = 1, .pid = 101, .tid = 102, .creator = 1});
    send_walks(2, DATA, 4);
}

static void a_second_thread_is_not_overtaken(void **state) {
    check_upset(start_second_thread, 2);
    assert_true(sharing_misses(&scouted) > 0);
}

#define MAP_SHARED_AT(address) LONG_EVENT(EVENT_MAP, address, 1 << 14, (uint64_t)ALLOCATION_SHARED << 32, 1)

static void use_two_views_of_a_file(struct sink *sink) {
    send_bytes(1, BLOB(MAP_SHARED_AT(DATA), MAP_SHARED_AT(OTHER_DATA)));
    for (int i = 0; i < 12; i++)
        send_bytes(1, BLOB(FILL(DATA, DATA + 512), FILL(OTHER_DATA, OTHER_DATA + 512)));
    send_walks(1, OTHER_DATA, 12);
}

static void move_a_view_onto_the_data(struct sink *sink) {
    send_bytes(1, BLOB(MAP_SHARED_AT(OTHER_DATA), FILL(OTHER_DATA, OTHER_DATA + 8192)));
    send_walks(1, DATA, 24);
    send_bytes(1, BLOB(LONG_EVENT(EVENT_REMAP, OTHER_DATA, 1 << 14, DATA, 1 << 14), FILL(DATA, DATA + 8192)));
}

static void shared_mappings_keep_their_lines(void **state) {
    check_upset(use_two_views_of_a_file, 1);
    check_upset(move_a_view_onto_the_data, 1);
}

static void miss_too_often_for_a_sortie(struct sink *sink) {
    send_bytes(1, BLOB(FILL(DATA, DATA + 65 * (uint64_t)SORTIE_OUTCOME_LIMIT)));
}

static void no_miss_is_lost_for_want_of_room(void **state) {
    check_upset(miss_too_often_for_a_sortie, 1);
    assert_true(all_misses(&scouted, LEVEL_L1D) > SORTIE_OUTCOME_LIMIT);
}

static void enter_unbound_code(struct sink *sink) {
    send_bytes(1, BLOB(FILL(DATA, DATA + 512), ENTER(FILL_ENTRY + 1)));
}

static void damage_is_reported(void **state) {
    check_upset(enter_unbound_code, 1);
    assert_int_equal(scouted.lost_logs, 1);
}

enum { ROUNDS = 40, TABLE = 7 * THREAD_SPAN, TABLE_LINES = 24 };

static unsigned this_round;

/* In each round, each thread walks through its own data, with asides. */
static void write_rounds(unsigned seed, uint32_t threads, void (*aside)(uint32_t thread)) {
    begin_run(seed, threads);
    for (this_round = 0; this_round < ROUNDS; this_round++)
        for (uint32_t thread = 1; thread <= threads; thread++)
            send_walk_with(thread, (uint64_t)THREAD_SPAN * thread, seed % 4 == 0 && !below(20), aside);
    end_run(threads);
}

struct tally {
    uint64_t sorties, wasted_sorties, invalidations;
};

static struct tally check_threads(unsigned seeds, void (*aside)(uint32_t thread)) {
    struct tally sum = {0};
    for (unsigned seed = 1; seed <= seeds; seed++) {
        write_rounds(seed, 2 + seed % 3, aside);
        compare_on(0, seed, SCOUT_LIMIT - seed % 3);
        assert_int_equal(judge.lost_logs, 0);
        sum.sorties += scouted.sorties;
        sum.wasted_sorties += scouted.wasted_sorties;
        sum.invalidations += scouted.counts.invalidations;
    }
    assert_true(sum.sorties > seeds);
    return sum;
}

static void check_upsets(unsigned seeds, void (*aside)(uint32_t thread)) {
    struct tally sum = check_threads(seeds, aside);
    assert_true(sum.wasted_sorties > 0 && sum.invalidations > 0);
}

static void peek(uint64_t address) {
    add_to_walk(BLOB(PEEK(address)));
}

static void poke(uint64_t address) {
    add_to_walk(BLOB(POKE(address)));
}

static uint64_t any_word_of_table(void) {
    return TABLE + 8 * (uint64_t)below(8 * TABLE_LINES);
}

static void read_table(uint32_t thread) {
    peek(any_word_of_table());
}

static void threads_that_only_read_together_count_alike(void **state) {
    assert_int_equal(check_threads(6, read_table).invalidations, 0);
}

/* A few times in a run. */
static bool happens_seldom(void) {
    return !below(600);
}

static void seldom_write_table(uint32_t thread) {
    (happens_seldom() ? poke : peek)(any_word_of_table());
}

static void contention_breaks_sorties_off(void **state) {
    check_upsets(12, seldom_write_table);
}

/* Each thread keeps using a line, in a region of its own, and takes a new one now and then. */
static void seldom_read_a_neighbour(uint32_t thread) {
    uint64_t first = TABLE + 4096 * (uint64_t)(this_round / 4);
    (below(2) ? peek : poke)(first + 1024 * (uint64_t)(thread - 1));
    if (happens_seldom())
        peek(first + 1024 * (uint64_t)(thread % 2));
}

static void a_line_that_another_has_read_is_not_written_unseen(void **state) {
    check_upsets(12, seldom_read_a_neighbour);
}

/* The reader is then left to count the line's watch down, or to lose a line that it has long had. */
static void seldom_write_for_a_neighbour(uint32_t thread) {
    uint64_t line = TABLE + 4096 * (uint64_t)(this_round / 8);
    if (thread == 1)
        peek(line);
    else if (happens_seldom())
        poke(line + 8);
}

static void watched_lines_are_seen_at_each_access(void **state) {
    check_upsets(12, seldom_write_for_a_neighbour);
}

static void use_a_view_each(uint32_t thread) {
    uint64_t view = TABLE + ((uint64_t)thread << 20);
    uint64_t now = next_time();
    if (this_round == ROUNDS / 2)
        add_to_walk(BLOB(STAMP(now), MAP_SHARED_AT(view)));
    (happens_seldom() ? poke : peek)(view + 64 * (uint64_t)below(8));
}

static void threads_meet_in_a_shared_mapping(void **state) {
    check_upsets(8, use_a_view_each);
}

static void threads_may_share_a_core(void **state) {
    for (unsigned seed = 1; seed <= 4; seed++) {
        write_rounds(seed, 3, read_table);
        compare_on(2, seed, SCOUT_LIMIT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_thread_counts_alike),
        cmocka_unit_test(a_second_thread_is_not_overtaken),
        cmocka_unit_test(shared_mappings_keep_their_lines),
        cmocka_unit_test(no_miss_is_lost_for_want_of_room),
        cmocka_unit_test(damage_is_reported),
        cmocka_unit_test(threads_that_only_read_together_count_alike),
        cmocka_unit_test(a_line_that_another_has_read_is_not_written_unseen),
        cmocka_unit_test(contention_breaks_sorties_off),
        cmocka_unit_test(watched_lines_are_seen_at_each_access),
        cmocka_unit_test(threads_meet_in_a_shared_mapping),
        cmocka_unit_test(threads_may_share_a_core),
    };
    /* Without AVX2 there is no direct way. */
    return __builtin_cpu_supports("avx2") ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
