/* Runs as they look on one CPU, where threads never overlap, against what each order should make of them. */
#include "trace_kit.h"
#include "unit.h"

#include "analysis/cache/tables.h"
#include "base/memory.h"

#include <errno.h>
#include <linux/futex.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum { MAIN = 1, ONE, TWO, THREAD_LIMIT = 12 };
enum { N = 20000, WORD = 0x50000, OTHER_WORD = WORD + 8, ELSEWHERE = 0x60000, FUTEX = 0x70000 };
enum { READ_END = 3, WRITE_END, OTHER_DESCRIPTOR };

#define CONTROL_BLOCK(thread) (0x100000 * (thread))

/* A loop of a store to RAX and a branch. */
#define STORES UNIT(PLAIN, WRITE(8, AT(RAX, 0)), INSTRUCTION(BRANCH_CONDITIONAL), OP_EXIT, 1, 0, LEAVE)

/* A load from RAX, whose value then decides a branch: cmp dword [rax], 0; jne. */
enum { TEST_ENTRY = 100 };
#define TEST                                                                                                 \
    UNIT(OP_INSTRUCTION, 3, 0x83, 0x38, 0, READ(4, AT(RAX, 0)), OP_INSTRUCTION, 2 | BRANCH_CONDITIONAL << 4, \
         0x75, 0, LEAVE)

static struct trace_writer *writer;
static struct sink *sink;
static uint64_t now, stores;
static uint8_t *log_bytes;

static void put(struct blob blob) {
    memcpy(arraddnptr(log_bytes, blob.size), blob.bytes, blob.size);
}

static void send_log(uint32_t thread, uint64_t first_tsc) {
    now += 100;
    put(BLOB(STAMP(now)));
    send_piece(sink, thread, first_tsc, now, (struct blob){log_bytes, arrlenu(log_bytes)});
    arrfree(log_bytes);
    now++;
    SEND(sink, RECORD_WATERMARK, now);
}

static void store(uint32_t thread, uint64_t address, int count) {
    uint64_t first_tsc = now;
    put(BLOB(SYNC(now), ENTER(0), U64(address)));
    for (int i = 1; i < count; i++) {
        put(BLOB(EXIT(0)));
        if (i % 100 == 0) {
            now += 500;
            put(BLOB(STAMP(now)));
        }
    }
    put(BLOB(EXIT(1)));
    stores += count;
    send_log(thread, first_tsc);
}

static void test_word(uint32_t thread, uint64_t address) {
    put(BLOB(SYNC(now), ENTER(TEST_ENTRY), U64(address), EXIT(0)));
    send_log(thread, now);
}

static void event_of_four(uint32_t thread, uint8_t kind, const uint64_t *values) {
    put(BLOB(SYNC(now), LOG_EVENT, kind, 32, 0, U64(values[0]), U64(values[1]), U64(values[2]),
             U64(values[3])));
    send_log(thread, now);
}

static void event(uint32_t thread, uint8_t kind, uint64_t first, uint64_t second, uint64_t third) {
    event_of_four(thread, kind, (uint64_t[]){first, second, third, 1}); /* a write is of one byte */
}

static void call(uint32_t thread, uint64_t number, uint64_t first, uint64_t second) {
    event(thread, EVENT_SYSCALL, number, first, second);
}

static void returns(uint32_t thread, uint64_t number, int64_t result) {
    event(thread, EVENT_SYSCALL_END, number, result, 0);
}

static void start(uint32_t creator, uint32_t thread) {
    SEND(sink, RECORD_THREAD_START, now,
         .thread = {thread, 1, 101, 100 + thread, creator, .thread_pointer = CONTROL_BLOCK(thread)});
}

static void create(uint32_t creator, uint32_t thread) {
    call(creator, SYS_clone3, 0, 0);
    start(creator, thread);
    returns(creator, SYS_clone3, 100 + thread);
}

static void finish(uint32_t thread) {
    call(thread, SYS_exit, 0, 0);
    SEND(sink, RECORD_THREAD_END, now, .thread.thread = thread);
    now++;
}

static int begin_run(void **state) {
    writer = open_scratch(NULL);
    sink = trace_writer_sink(writer);
    now = 1000;
    stores = 0;
    send_start(sink, STORES, 1);
    struct blob test = TEST;
    SEND(sink, RECORD_UNIT, 0, .unit = {1, test.bytes, test.size});
    SEND(sink, RECORD_BINDING, 0,
         .binding = {.space = 1, .unit = 1, .first_entry = TEST_ENTRY, .bias = 1 << 20});
    call(MAIN, SYS_pipe2, 0, 0);
    returns(MAIN, SYS_pipe2, 0);
    return 0;
}

static void end_run(void) {
    send_end(sink, 1, now);
    close_scratch(writer);
}

static void show_nothing(void *context) {}

static uint64_t coherence_misses(enum order order, uint32_t cores) {
    struct simulation_options options = {{geometry_generic()}, 1, order};
    struct memtick_reader *reader = read_scratch((struct memtick_options){.detail = MEMTICK_DETAIL_BATCHES});
    struct names *names = names_create(NULL);
    struct error error;
    options.geometries[0].cores = cores;
    struct simulation *simulation = simulation_create(&options, names);
    assert_true(simulation_run(simulation, reader, (struct progress){show_nothing, NULL}, &error));
    assert_int_equal(total_work(simulation).writes, stores);
    struct machine_counts counts = machine_counts(simulation->runner.machines[0]);
    const uint64_t *misses = counts.misses[LEVEL_L1D];
    uint64_t count = misses[CAUSE_TRUE_SHARING] + misses[CAUSE_FALSE_SHARING];
    simulation_destroy(simulation);
    names_destroy(names);
    memtick_close(reader);
    return count;
}

/* Until a line has gone back and forth once, the threads take turns of up to two shortest quanta. */
enum { EARLY_STORES = 1024 };

static void expect_overlap(void) {
    end_run();
    assert_in_range(coherence_misses(ORDER_PARALLEL, 0), 2 * N - EARLY_STORES, 2 * N);
    assert_in_range(coherence_misses(ORDER_OBSERVED, 0), 0, 4);
}

static void expect_sequence(void) {
    end_run();
    assert_in_range(coherence_misses(ORDER_PARALLEL, 0), 0, 4);
}

/* ONE runs to its end while MAIN is pre-empted in the call that made it. */
static void run_first_child_at_once(void) {
    call(MAIN, SYS_clone3, 0, 0);
    start(MAIN, ONE);
    store(ONE, WORD, N);
    finish(ONE);
    returns(MAIN, SYS_clone3, 100 + ONE);
}

static void pre_emption_is_taken_out(void **state) {
    run_first_child_at_once();
    create(MAIN, TWO);
    store(TWO, OTHER_WORD, N);
    finish(TWO);
    expect_overlap();
    assert_in_range(coherence_misses(ORDER_PARALLEL, 1), 0, 0);
}

static void children_may_be_announced_out_of_order(void **state) {
    for (uint32_t child = ONE; child <= TWO; child++) {
        call(MAIN, SYS_clone3, 0, 0);
        returns(MAIN, SYS_clone3, 100 + child);
    }
    for (uint32_t child = TWO; child >= ONE; child--) {
        start(MAIN, child);
        store(child, WORD, N);
        finish(child);
    }
    expect_overlap();
}

static void spend_long_in_calls(uint32_t thread) {
    for (int i = 0; i < 20; i++) {
        call(thread, SYS_mmap, 0, 0);
        now += 5000000;
        returns(thread, SYS_mmap, 0);
    }
}

static void a_creator_is_not_charged_against_a_thread_that_has_yet_to_run(void **state) {
    store(MAIN, ELSEWHERE, N);
    spend_long_in_calls(MAIN);
    call(MAIN, SYS_clone3, 0, 0);
    start(MAIN, ONE);
    now += 1000000;
    returns(MAIN, SYS_clone3, 100 + ONE);
    store(MAIN, WORD, N);
    store(ONE, OTHER_WORD, N);
    finish(ONE);
    expect_overlap();
}

static void nor_a_waker_against_the_thread_that_it_wakes(void **state) {
    create(MAIN, ONE);
    call(ONE, SYS_futex, FUTEX, FUTEX_WAIT);
    store(MAIN, ELSEWHERE, N);
    spend_long_in_calls(MAIN);
    call(MAIN, SYS_futex, FUTEX, FUTEX_WAKE);
    now += 1000000;
    returns(MAIN, SYS_futex, 1);
    returns(ONE, SYS_futex, 0);
    store(MAIN, WORD, N);
    store(ONE, OTHER_WORD, N);
    finish(ONE);
    expect_overlap();
}

/* It was pre-empted on its way into the call, so the wake finds nobody. */
static void a_waiter_that_never_slept_is_not_left_behind(void **state) {
    enum { MANY = 150 * N };
    create(MAIN, ONE);
    call(ONE, SYS_futex, FUTEX, FUTEX_WAIT);
    call(MAIN, SYS_futex, FUTEX, FUTEX_WAKE);
    returns(MAIN, SYS_futex, 0);
    for (int i = 0; i < MANY; i += N)
        store(MAIN, WORD, N);
    returns(ONE, SYS_futex, -EAGAIN);
    for (int i = 0; i < MANY; i += N)
        store(ONE, OTHER_WORD, N);
    finish(ONE);
    end_run();
    assert_in_range(coherence_misses(ORDER_PARALLEL, 0), 2 * MANY - N, 2 * MANY);
}

static void a_long_stall_is_taken_out(void **state) {
    create(MAIN, ONE);
    store(ONE, WORD, N / 2);
    uint64_t since = now;
    store(MAIN, WORD, N);
    now += UINT64_C(1) << 33;
    event(ONE, EVENT_STALL, since, 0, 0);
    store(ONE, WORD, N / 2);
    finish(ONE);
    expect_overlap();
}

static void a_join_that_did_not_wait_is_kept(void **state) {
    run_first_child_at_once();
    test_word(MAIN, CONTROL_BLOCK(ONE) + 0x2d0);
    create(MAIN, TWO);
    store(TWO, WORD, N);
    finish(TWO);
    expect_sequence();
}

static void a_flag_is_kept_though_nobody_waited(void **state) {
    create(MAIN, ONE);
    store(MAIN, WORD, N);
    store(MAIN, ELSEWHERE, 1);
    test_word(ONE, ELSEWHERE + 4);
    store(ONE, WORD, N);
    finish(ONE);
    expect_sequence();
}

static void a_flags_neighbour_orders_nothing(void **state) {
    create(MAIN, ONE);
    store(MAIN, WORD, N);
    store(MAIN, ELSEWHERE, 1);
    test_word(ONE, ELSEWHERE + 8);
    store(ONE, WORD, N);
    finish(ONE);
    expect_overlap();
}

static void memory_is_mapped_again_only_after_it_was_unmapped(void **state) {
    create(MAIN, ONE);
    store(MAIN, WORD, N);
    call(MAIN, SYS_munmap, WORD, 4096);
    returns(MAIN, SYS_munmap, 0);
    call(ONE, SYS_mmap, 0, 4096);
    returns(ONE, SYS_mmap, WORD);
    store(ONE, WORD, N);
    finish(ONE);
    expect_sequence();
}

static void a_thread_starts_when_it_is_created(void **state) {
    store(MAIN, WORD, N);
    create(MAIN, ONE);
    store(ONE, WORD, N);
    finish(ONE);
    expect_sequence();
}

static void wake_between(uint64_t wait, uint64_t wake, uint64_t what, uint64_t before, uint64_t after) {
    create(MAIN, ONE);
    call(ONE, wait, what, FUTEX_WAIT_PRIVATE);
    store(MAIN, before, N);
    call(MAIN, wake, wake == SYS_write ? WRITE_END : what, FUTEX_WAKE_PRIVATE);
    returns(MAIN, wake, 1);
    store(MAIN, after, N);
    returns(ONE, wait, wait == SYS_read);
    store(ONE, WORD, N);
    finish(ONE);
}

static void a_futex_waiter_runs_beside_its_waker(void **state) {
    wake_between(SYS_futex, SYS_futex, FUTEX, ELSEWHERE, WORD);
    expect_overlap();
}

static void a_futex_waiter_runs_only_after_the_wake(void **state) {
    wake_between(SYS_futex, SYS_futex, FUTEX, WORD, ELSEWHERE);
    expect_sequence();
}

static void a_pipes_reader_runs_beside_its_writer(void **state) {
    wake_between(SYS_read, SYS_write, READ_END, ELSEWHERE, WORD);
    expect_overlap();
}

/* MAIN writes two bytes, with stores between, and only then does ONE read one. */
static void read_after_two_writes(uint64_t descriptor) {
    create(MAIN, ONE);
    for (int i = 0; i < 2; i++) {
        store(MAIN, WORD, N);
        call(MAIN, SYS_write, descriptor == READ_END ? WRITE_END : descriptor, 0);
        returns(MAIN, SYS_write, 1);
    }
    call(ONE, SYS_read, descriptor, 0);
    returns(ONE, SYS_read, 1);
    store(ONE, WORD, N);
    finish(ONE);
}

static void a_read_that_did_not_wait_follows_the_write_of_its_byte(void **state) {
    read_after_two_writes(READ_END);
    expect_overlap();
}

static void a_read_from_elsewhere_follows_all_before_it(void **state) {
    read_after_two_writes(OTHER_DESCRIPTOR);
    expect_sequence();
}

static void reading_a_file_is_no_wait(void **state) {
    create(MAIN, ONE);
    store(MAIN, WORD, N);
    call(ONE, SYS_openat, 0, 0);
    returns(ONE, SYS_openat, OTHER_DESCRIPTOR);
    call(ONE, SYS_read, OTHER_DESCRIPTOR, 0);
    returns(ONE, SYS_read, 1);
    store(ONE, WORD, N);
    finish(ONE);
    expect_overlap();
}

static void a_sleep_ends_at_its_real_time(void **state) {
    create(MAIN, ONE);
    call(ONE, SYS_nanosleep, 0, 0);
    store(MAIN, WORD, N);
    returns(ONE, SYS_nanosleep, 0);
    store(ONE, WORD, N);
    finish(ONE);
    expect_sequence();
}

/* The stories make no sense, as in a damaged trace. Each must still be simulated in full. */
static void any_story_is_simulated_to_its_end(void **state) {
    static const uint64_t calls[] = {SYS_futex, SYS_futex, SYS_read,  SYS_write,       SYS_poll,
                                     SYS_fsync, SYS_clone, SYS_wait4, SYS_sched_yield, SYS_exit};
    for (unsigned short seed = 0; seed < 100; seed++) {
        unsigned short dice[3] = {1, seed, 2};
        uint32_t alive[THREAD_LIMIT] = {MAIN}, count = 1, created = MAIN;
        begin_run(NULL);
        for (int step = 0; step < 200; step++) {
            uint32_t at = nrand48(dice) % count, thread = alive[at], choice = nrand48(dice) % 20;
            now += nrand48(dice) % 50 ? 0 : (uint64_t)nrand48(dice);
            if (choice == 0 && count < THREAD_LIMIT) {
                create(thread, alive[count++] = ++created);
            } else if (choice == 1 && thread != MAIN) {
                finish(thread);
                alive[at] = alive[--count];
            } else if (choice < 8) {
                call(thread, calls[nrand48(dice) % COUNT_OF(calls)], FUTEX, nrand48(dice) % 2);
            } else if (choice < 14) {
                returns(thread, SYS_futex, choice == 8 ? -EAGAIN : nrand48(dice) % 3);
            } else if (choice == 14) {
                test_word(thread, WORD);
            } else {
                store(thread, choice % 2 ? WORD : CONTROL_BLOCK(nrand48(dice) % created),
                      1 + nrand48(dice) % 300);
            }
        }
        end_run();
        assert_in_range(coherence_misses(ORDER_PARALLEL, seed % 4), 0, stores);
    }
}

#define story(test) cmocka_unit_test_setup(test, begin_run)

int main(void) {
    const struct CMUnitTest tests[] = {
        story(pre_emption_is_taken_out),
        story(a_creator_is_not_charged_against_a_thread_that_has_yet_to_run),
        story(nor_a_waker_against_the_thread_that_it_wakes),
        story(a_waiter_that_never_slept_is_not_left_behind),
        story(a_long_stall_is_taken_out),
        story(children_may_be_announced_out_of_order),
        story(a_join_that_did_not_wait_is_kept),
        story(a_flag_is_kept_though_nobody_waited),
        story(a_flags_neighbour_orders_nothing),
        story(memory_is_mapped_again_only_after_it_was_unmapped),
        story(a_thread_starts_when_it_is_created),
        story(a_futex_waiter_runs_beside_its_waker),
        story(a_futex_waiter_runs_only_after_the_wake),
        story(a_pipes_reader_runs_beside_its_writer),
        story(a_read_that_did_not_wait_follows_the_write_of_its_byte),
        story(a_read_from_elsewhere_follows_all_before_it),
        story(reading_a_file_is_no_wait),
        story(a_sleep_ends_at_its_real_time),
        cmocka_unit_test(any_story_is_simulated_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
