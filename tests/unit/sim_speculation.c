/* Speculative workers against one thread's doing it all: on random runs, and where their slices must fail. */
#include "random_run.h"
#include "unit.h"

#include "analysis/cache/speculation/pool.h"
#include "format/heap_events.h"
#include "native/vectors.h"

#include <string.h>
#include <sys/syscall.h>

enum { DATA = THREAD_SPAN, OTHER_DATA = 2 * THREAD_SPAN, SEEDS_PER_DISRUPTION = 4 };

static struct result judge, speculative;

static void send_walks(uint32_t thread, uint64_t origin, int count) {
    while (count--)
        send_walk(thread, origin, true);
}

/* Slices are short, so that some sets never fill. */
static void expect_same_results(unsigned seed, unsigned workers) {
    struct geometry geometry = any_fast_path_geometry();
    geometry.levels[LEVEL_LL].inclusive = false;
    simulate((struct simulation_options){{geometry}}, 0, &judge);
    simulate((struct simulation_options){{geometry}, .spare_cores = workers}, WALK_SIZE, &speculative);
    expect_equal_results(&judge, &speculative, seed);
    assert_int_equal(judge.slices, 0);
}

/* How many slices a run commits depends on its threads' speeds, so only their sum is judged. */
static void a_lone_thread_counts_alike(void **state) {
    uint64_t slices = 0;
    for (unsigned seed = 1; seed <= 60; seed++) {
        begin_run(seed, 1);
        for (uint64_t i = 0; i < 6; i++) {
            send_walks(1, DATA, 3);
            send_bytes(1, BLOB(FILL(DATA + 64 * i, DATA + (512 << 2 * i))));
        }
        end_run(1);
        expect_same_results(seed, 1 + seed % WORKER_LIMIT);
        assert_int_equal(judge.lost_logs, 0);
        slices += speculative.slices;
    }
    assert_true(slices > 60);
}

/* It comes amid the first slices, which are sent at once, and so whatever the threads' speeds. */
static void check_disruption(void (*disrupt)(struct sink *sink), uint32_t threads_at_end) {
    for (unsigned seed = 1; seed <= SEEDS_PER_DISRUPTION; seed++) {
        struct sink *sink = begin_run(seed, 1);
        send_walks(1, DATA, 8);
        disrupt(sink);
        send_walks(1, DATA, 8);
        end_run(threads_at_end);
        expect_same_results(seed, WORKER_LIMIT);
        assert_true(speculative.slices > 0);
    }
}

static void start_second_thread(struct sink *sink) {
    send_bytes(1, BLOB(EVENT(MEMTICK_EVENT_SYSCALL, SYS_clone),
                       LONG_EVENT(MEMTICK_EVENT_SYSCALL_END, SYS_clone, 102, 0, 0)));
    uint64_t start = next_time();
    send_walks(1, DATA, 24); /* so that workers have gone on before it is announced */
    SEND(sink, RECORD_THREAD_START, start,
         .thread = {.thread = 2, .space = 1, .pid = 101, .tid = 102, .creator = 1});
    send_walks(2, DATA, 4);
}

static void a_second_thread_is_not_overtaken(void **state) {
    check_disruption(start_second_thread, 2);
    assert_true(sharing_misses(&speculative) > 0);
}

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
    check_disruption(use_two_views_of_a_file, 1);
    check_disruption(move_a_view_onto_the_data, 1);
}

static void miss_too_often_for_a_slice(struct sink *sink) {
    send_bytes(1, BLOB(FILL(DATA, DATA + 65 * (uint64_t)SLICE_RESULT_LIMIT)));
}

static void no_miss_is_lost_for_want_of_room(void **state) {
    check_disruption(miss_too_often_for_a_slice, 1);
    assert_true(all_misses(&speculative, LEVEL_L1D) > SLICE_RESULT_LIMIT);
}

static void enter_unbound_code(struct sink *sink) {
    send_bytes(1, BLOB(FILL(DATA, DATA + 512), ENTER(FILL_ENTRY + 1)));
}

static void damage_is_reported(void **state) {
    check_disruption(enter_unbound_code, 1);
    assert_int_equal(speculative.lost_logs, 1);
}

static struct access_result *give_page(void *context, size_t count) {
    static struct access_result page[PAGE_RESULTS];
    return page;
}

static void a_first_slice_may_be_cancelled_before_it_begins(void **state) {
    static struct ending ending;
    struct geometry geometry = any_fast_path_geometry();
    struct machine *machine = machine_for_slices(&geometry, (struct machine_observer){NULL, give_page});
    machine_flush(machine);
    assert_false(machine_end_slice(machine, &ending));
    machine_destroy(machine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_thread_counts_alike),
        cmocka_unit_test(a_second_thread_is_not_overtaken),
        cmocka_unit_test(shared_mappings_keep_their_lines),
        cmocka_unit_test(no_miss_is_lost_for_want_of_room),
        cmocka_unit_test(damage_is_reported),
        cmocka_unit_test(a_first_slice_may_be_cancelled_before_it_begins),
    };
    /* Without wide vectors there is no fused simulation. */
    return has_wide_vectors() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
