/* The order of threads and records, from a file and live. */
#include "trace/read/live.h"
#include "trace_kit.h"
#include "unit.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

/* A loop that reads RAX, stepping it by one. */
#define WALKER                                                                                               \
    BLOB(1, 1, 1, 1, VALUE(RAX, 0), 0x10, PLAIN, READ(1, AT(RAX, 0)), OP_ADD, RAX, AT(RAX, 1), OP_LAST_EXIT, \
         1, 0)

static void send_two_threads(struct sink *sink) {
    send_start(sink, WALKER, 2);
    send_piece(sink, 2, 115, 156, BLOB(SYNC(115), ENTER(0), 0x20, EXIT(0), EXIT(0), STAMP(156), EVENT(1, 9)));
    SEND(sink, RECORD_THREAD_END, 150, .thread = {.thread = 2});
    SEND(sink, RECORD_WATERMARK, 100);
    SEND(sink, RECORD_MODULE_LOAD, 121, .module = {.space = 1, .path = "/lib/late.so"});
    send_piece(sink, 1, 100, 161, BLOB(SYNC(100), ENTER(0), 0x10, EXIT(0), EXIT(0), EXIT(0), STAMP(161)));
    send_end(sink, 1, 200);
}

static const char merged[] = "R1 R2 R3 R6 R6 1/r1:10~101 2/r1:20~116 R8 1/r1:11~121 2/r1:21~136 1/r1:12~141 "
                             "e1:9@156 R7 R7 R4 R5 R2 R14";

static struct memtick_reader *through_file(void (*send)(struct sink *sink), struct memtick_options options) {
    struct trace_writer *writer = open_scratch(NULL);
    send(trace_writer_sink(writer));
    close_scratch(writer);
    return read_scratch(options);
}

static void expect_and_close(struct memtick_reader *reader, unsigned spelling, const char *wanted) {
    assert_string_equal(spell(reader, spelling), wanted);
    assert_true(memtick_summary(reader)->complete);
    memtick_close(reader);
}

static struct memtick_reader *open_live(struct live **live) {
    struct error error;
    return live_open(NULL, (struct live_hooks){0}, live, &error);
}

static void a_file_and_a_live_run_merge_alike(void **state) {
    unsigned spelling = SPELL_THREADS | SPELL_TIMES | SPELL_RECORDS;
    expect_and_close(through_file(send_two_threads, (struct memtick_options){0}), spelling, merged);
    struct live *live;
    struct memtick_reader *reader = open_live(&live);
    send_two_threads(live_sink(live));
    live_end(live, 0, NULL);
    expect_and_close(reader, spelling, merged);
}

static void filters_leave_times_alone(void **state) {
    struct memtick_options options = {.from_address = 0x12, .to_address = 0x21};
    expect_and_close(through_file(send_two_threads, options), SPELL_TIMES, "r1:20~116 r1:12~141 e1:9@156");
    expect_and_close(through_file(send_two_threads, (struct memtick_options){.tid = 101}), SPELL_TIMES,
                     "r1:10~101 r1:11~121 r1:12~141");
}

static void threads_can_be_read_in_any_order(void **state) {
    struct memtick_reader *reader = through_file(send_two_threads, (struct memtick_options){0});
    while (memtick_fetch(reader))
        continue;
    for (uint32_t thread = 2; thread > 0; thread--) {
        uint64_t tsc, instructions = 0;
        while (memtick_thread_peek(reader, thread, &tsc) == MEMTICK_THREAD_READY) {
            const struct memtick_batch *batch = memtick_thread_read(reader, thread);
            assert_int_equal(batch->begin_tsc, tsc);
            assert_int_equal(batch->cpu, CPU);
            instructions += batch->instruction_count;
        }
        assert_int_equal(instructions, 4 - thread);
        assert_null(memtick_thread_read(reader, thread));
    }
    memtick_close(reader);
}

static void send_fork(struct sink *sink) {
    struct blob other = UNIT(PLAIN, WRITE(2, AT(REGISTER_BIAS, 0)), LEAVE);
    send_start(sink, WALKER, 1);
    SEND(sink, RECORD_UNIT, 0, .unit = {1, other.bytes, other.size});
    SEND(sink, RECORD_BINDING, 0, .binding = {1, 1, 1, 0xa000});
    SEND(sink, RECORD_SPACE_START, 50, .space = {2, 1, 1, 102, "/bin/demo"});
    SEND(sink, RECORD_THREAD_START, 50, .thread = {.thread = 2, .space = 2, .pid = 102, .tid = 102});
    SEND(sink, RECORD_BINDING, 0, .binding = {2, 1, 1, 0xb000});
    send_piece(sink, 1, 60, 70, BLOB(SYNC(60), ENTER(1), U64(0), EXIT(0), STAMP(70)));
    send_piece(sink, 2, 80, 90, BLOB(SYNC(80), ENTER(1), U64(0), EXIT(0), ENTER(0), 5, EXIT(0), STAMP(90)));
    send_end(sink, 2, 200);
}

static void a_fork_inherits_only_the_older_entries(void **state) {
    expect_and_close(through_file(send_fork, (struct memtick_options){0}), SPELL_THREADS,
                     "1/w2:a000 2/w2:b000 2/r1:5");
}

static void send_hop_to_a_slow_clock(struct sink *sink) {
    send_start(sink, WALKER, 2);
    send_piece(sink, 1, 5000, 5010, BLOB(SYNC(5000), ENTER(0), 1, EXIT(0), STAMP(5010)));
    send_piece(sink, 1, 1020, 1030, BLOB(SYNC(1020), ENTER(0), 2, EXIT(0), STAMP(1030)));
    send_piece(sink, 1, 5040, 5050, BLOB(SYNC(5040), ENTER(0), 3, EXIT(0), STAMP(5050)));
    send_end(sink, 2, 6000);
}

static void a_skewed_processor_keeps_the_threads_order_and_is_named(void **state) {
    struct memtick_reader *reader = through_file(send_hop_to_a_slow_clock, (struct memtick_options){0});
    assert_string_equal(spell(reader, SPELL_TIMES), "r1:1~5001 r1:2~5010 r1:3~5041");
    assert_int_equal(memtick_summary(reader)->worst_step, 3990);
    assert_non_null(strstr(memtick_warning(reader, 0), "clock stepped back"));
    memtick_close(reader);
}

enum { BUSY_PIECES = 40, BUSY_READS = 20000, HELD_LIMIT = 8 };

struct producer {
    struct live *live;
    bool sends_watermarks;
    enum sink_state state;
};

/* Thread 1 stalls as the runtime does, while thread 2 logs nothing. */
static void *produce(void *argument) {
    struct producer *producer = argument;
    struct sink *sink = live_sink(producer->live);
    static uint8_t log[BUSY_READS + 64];
    send_start(sink, WALKER, 2);
    for (uint64_t tsc = 100; tsc <= 100 * BUSY_PIECES; tsc += 100) {
        struct blob start = BLOB(SYNC(tsc), ENTER(0), 0), end = BLOB(STAMP(tsc + 99));
        uint8_t *at =
            mempcpy((uint8_t *)mempcpy(log, start.bytes, start.size) + BUSY_READS, end.bytes, end.size);
        producer->state = send_piece(sink, 1, tsc, tsc + 99, (struct blob){log, (size_t)(at - log)});
        if (producer->sends_watermarks)
            SEND(sink, RECORD_WATERMARK, tsc + 100);
        while (pieces_held >= HELD_LIMIT)
            sched_yield();
    }
    send_end(sink, 2, 10000);
    live_end(producer->live, 3 << 8, NULL);
    return NULL;
}

static void read_beside_producer(struct producer *producer, size_t wanted) {
    struct memtick_reader *reader = open_live(&producer->live);
    pthread_t thread;
    pthread_create(&thread, NULL, produce, producer);
    size_t reads = 0;
    for (const struct memtick_item *item; reads < wanted && (item = memtick_next(reader));)
        reads += item->access_count;
    if (wanted == SIZE_MAX) {
        assert_int_equal(reads, BUSY_PIECES * BUSY_READS);
        assert_int_equal(memtick_summary(reader)->wait_status, 3 << 8);
        assert_null(memtick_warning(reader, 0));
    }
    memtick_close(reader);
    pthread_join(thread, NULL);
    assert_int_equal(pieces_held, 0);
}

static void an_idle_thread_does_not_hold_up_a_live_run(void **state) {
    read_beside_producer(&(struct producer){.sends_watermarks = true}, SIZE_MAX);
}

static void a_stuck_watermark_does_not_deadlock(void **state) {
    read_beside_producer(&(struct producer){0}, SIZE_MAX);
}

static void closing_early_lets_the_program_finish(void **state) {
    struct producer producer = {.sends_watermarks = true};
    read_beside_producer(&producer, 1);
    assert_int_equal(producer.state, SINK_FULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_and_a_live_run_merge_alike),
        cmocka_unit_test(filters_leave_times_alone),
        cmocka_unit_test(threads_can_be_read_in_any_order),
        cmocka_unit_test(a_fork_inherits_only_the_older_entries),
        cmocka_unit_test(a_skewed_processor_keeps_the_threads_order_and_is_named),
        cmocka_unit_test(an_idle_thread_does_not_hold_up_a_live_run),
        cmocka_unit_test(a_stuck_watermark_does_not_deadlock),
        cmocka_unit_test(closing_early_lets_the_program_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
