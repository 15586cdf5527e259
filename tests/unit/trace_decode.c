/* Hand-built descriptors and logs, against the accesses that format/log.h says they mean. */
#include "trace_kit.h"
#include "unit.h"

static struct memtick_summary summary;

static const char *decode_piece(struct blob unit, struct blob log, unsigned spelling,
                                enum memtick_detail detail) {
    struct trace_writer *writer = open_scratch(NULL);
    send_start(trace_writer_sink(writer), unit, 1);
    send_piece(trace_writer_sink(writer), 1, 100, 900, log);
    send_end(trace_writer_sink(writer), 1, 1001);
    close_scratch(writer);
    struct memtick_reader *reader = read_scratch((struct memtick_options){.detail = detail});
    const char *text = spell(reader, spelling);
    summary = *memtick_summary(reader);
    memtick_close(reader);
    return text;
}

#define LOG(...) BLOB(SYNC(100), __VA_ARGS__, STAMP(900))
/* Enters the one block of a UNIT with RAX at 0x500, and leaves by its first exit. */
#define ONCE(...) LOG(ENTER(0), U64(0x500), EXIT(0), ##__VA_ARGS__)

static void expect(struct blob unit, struct blob log, unsigned spelling, const char *wanted) {
    assert_string_equal(decode_piece(unit, log, spelling, MEMTICK_DETAIL_ACCESSES), wanted);
    assert_true(summary.complete);
}

static void expect_damage(struct blob unit, struct blob log, const char *wanted) {
    assert_string_equal(decode_piece(unit, log, 0, MEMTICK_DETAIL_ACCESSES), wanted);
    assert_int_equal(summary.lost_logs, 1);
    assert_false(summary.complete);
}

static void addresses_come_from_registers(void **state) {
    expect(UNIT(PLAIN, READ(8, AT(RSP, -8)), PLAIN, OP_VALUE, VALUE(RCX, 0), WRITE(4, SUM(RAX, RCX, 2, 1)),
                PLAIN, READ(1, AT(REGISTER_THREAD_POINTER, 0x28)), READ(2, AT(REGISTER_BIAS, 0x30)), LEAVE),
           ONCE(0xff), SPELL_PCS, "r8:6ff8(1010) w4:8fd(1012) r1:9028(1014) r2:1030(1014)");
}

static void values_are_zero_extended(void **state) {
    expect(UNIT(PLAIN, OP_VALUE, VALUE(RAX, 3), READ(1, AT(RAX, 0)), OP_VALUE, VALUE(RAX, 2),
                READ(1, AT(RAX, 0)), OP_VALUE, VALUE(RAX, 1), READ(1, AT(RAX, 0)), LEAVE),
           ONCE(U64(-1), U32(-2), 0xfd, 0xff), 0, "r1:ffffffffffffffff r1:fffffffe r1:fffd");
}

#define SHOW(operation, target, ...) operation, target, __VA_ARGS__, READ(1, AT((target)&31, 0))

static void computations_follow_their_formulas(void **state) {
    expect(UNIT(PLAIN, SHOW(OP_ADD, RCX, SUM(RAX, RAX, 1, 3)), SHOW(OP_SUBTRACT, RDX, SUM(RAX, RCX, 0, 3)),
                SHOW(OP_ADD | OP_NARROW, RBX, AT(RDX, 0)), SHOW(OP_AND, RBX, SUM(RCX, ZERO, 0, -16)),
                SHOW(OP_SHIFT_RIGHT, RBX, AT(RDX, 8)), SHOW(OP_SHIFT_SIGNED, RBX, SUM(ZERO, RDX, 32, 40)),
                LEAVE),
           ONCE(), 0, "r1:f03 r1:fffffffffffff600 r1:fffff600 r1:f00 r1:fffffffffffff6 r1:fffffffffffffff6");
}

/* A loop that steps RAX, whose exit logs RCX for a second block. */
#define LOOP                                                                                              \
    BLOB(2, 1, 1, 1, VALUE(RAX, 3), 0x10, PLAIN, READ(8, AT(RAX, 0)), PLAIN, OP_ADD, RAX, AT(RAX, 8),     \
         INSTRUCTION(BRANCH_CONDITIONAL), OP_EXIT, 1, 0, PLAIN, WRITE(8, AT(RAX, 0)), OP_LAST_EXIT, 2, 1, \
         VALUE(RCX, 1), 8, INSTRUCTION(BRANCH_RETURN), READ(2, AT(RCX, 0)), LEAVE)

static void exits_choose_the_path(void **state) {
    struct blob log = LOG(ENTER(0), U64(0x500), EXIT(0), EXIT(1), 0x34, 0x12, EXIT(0));
    assert_string_equal(decode_piece(LOOP, log, 0, MEMTICK_DETAIL_INSTRUCTIONS),
                        "i2:1010 r8:500 i2:1012 i2:1014! i2:1010 r8:508 i2:1012 i2:1014 i2:1016 w8:510 "
                        "i2:1018! r2:1234");
}

static void the_documented_example_decodes(void **state) {
    expect(BLOB(1, 1, 1, 1, 0, 8, 0x10, 0, 3, 0x48, 0x8b, 8, 5, 1, 8, 0, 0, 0, 4, 0x48, 0x83, 0xc0, 8, 8, 0,
                0, 0x80, 8, 0, 0x22, 0x75, 0xf7, 1, 1, 0, 2, 0, 0),
           LOG(0, 0, 0, 0, 0, 0x50, 0, 0, 0, 0, 0, 0, 0, 0, 2), 0, "r8:5000 r8:5008 r8:5010");
}

static void a_cut_keeps_only_finished_instructions(void **state) {
    struct blob log =
        LOG(ENTER(0), U64(0x500), CUT(3), ENTER(0), U64(0x600), CUT(0), ENTER(0), U64(0x700), CUT(4));
    assert_string_equal(decode_piece(LOOP, log, 0, MEMTICK_DETAIL_INSTRUCTIONS),
                        "i2:1010 r8:500 i2:1012 i2:1014 i2:1010 r8:700 i2:1012 i2:1014 i2:1016 w8:708");
    assert_true(summary.complete);
}

static void times_lie_strictly_between_stamps(void **state) {
    expect(LOOP,
           LOG(ENTER(0), U64(0), EXIT(0), EXIT(0), STAMP(201), EXIT(0), EXIT(0), EXIT(0), STAMP(203), CUT(0)),
           SPELL_TIMES, "r8:0~101 r8:8~151 r8:10~202 r8:18~202 r8:20~202");
}

static void measured_accesses_take_their_stamps(void **state) {
    enum { LOCKED = ACCESS_READ | ACCESS_WRITE | ACCESS_ATOMIC | ACCESS_AT_NEXT_STAMP };
    expect(UNIT(PLAIN, OP_STAMP, OP_ACCESS, ACCESS_WRITE | ACCESS_AT_LAST_STAMP, 4, AT(RAX, 0), PLAIN,
                OP_STAMP, OP_ACCESS, LOCKED, 8, AT(RAX, 8), OP_STAMP, LEAVE),
           ONCE(U64(200), U64(300), U64(400)), SPELL_TIMES | SPELL_PCS,
           "w4:500(1010)@200 r8:508*(1012)@400 w8:508*(1012)@400");
}

static void a_stamp_that_steps_back_is_held_and_counted(void **state) {
    expect(LOOP, LOG(ENTER(0), U64(0), STAMP(500), EXIT(0), STAMP(470), EXIT(0), STAMP(502), CUT(0)),
           SPELL_TIMES, "r8:0~500 r8:8~501");
    assert_int_equal(summary.clamped_stamps, 1);
    assert_int_equal(summary.worst_step, 30);
}

static void events_keep_their_place(void **state) {
    expect(LOOP, LOG(ENTER(0), U64(0), EXIT(0), STAMP(300), EVENT(1, 0x3c), EXIT(0), EVENT(99, 5), EXIT(0)),
           SPELL_TIMES, "r8:0~101 e1:3c@300 r8:8~300 e99:5@300 r8:10~301");
}

static void strings_give_one_access_per_element(void **state) {
    struct blob copy = UNIT(PLAIN, OP_STRING, STRING_READS_SOURCE | STRING_WRITES_TARGET, 4, PLAIN,
                            READ(1, AT(RAX, 0)), LEAVE);
    expect(copy, ONCE(U64(0x20), U64(0x40), U64(0x48)), 0, "r4:20 w4:40 r4:24 w4:44 r1:500");
    expect(copy, ONCE(U64(0x20), U64(0x40), U64(0x38)), 0, "r4:20 w4:40 r4:1c w4:3c r1:500");
    expect(copy, ONCE(U64(0x20), U64(0x40), U64(0x40)), 0, "r1:500");
    expect_damage(copy, ONCE(U64(0x20), U64(0x40), U64(0x41)), "");
    expect(UNIT(PLAIN, OP_STRING, STRING_READS_TARGET, 1, LEAVE), ONCE(U64(0x40), U64(0x42)), 0,
           "r1:40 r1:41");
    expect(UNIT(PLAIN, OP_STRING, STRING_READS_SOURCE | STRING_SOURCE_IN_THREAD, 8, LEAVE),
           ONCE(U64(8), U64(16)), 0, "r8:9008");
}

#define VECTOR(layout, mask, shift) \
    UNIT(PLAIN, OP_VECTOR, ACCESS_READ, 4, 4, layout, mask, shift, ZERO, AT(RAX, 0), LEAVE)

static void vectors_give_their_active_elements(void **state) {
    expect(VECTOR(VECTOR_CONTIGUOUS, MASK_BITS, 0), ONCE(U64(0xfa)), 0, "r4:504 r4:50c");
    expect(VECTOR(VECTOR_PACKED, MASK_BITS, 0), ONCE(U64(0xa)), 0, "r4:500 r4:504");
    expect(VECTOR(VECTOR_BROADCAST, MASK_BITS, 0), ONCE(U64(0xc)), 0, "r4:500");
    expect(VECTOR(VECTOR_BROADCAST, MASK_BITS, 0), ONCE(U64(0x10)), 0, "");
    expect(VECTOR(VECTOR_INDEX_32, MASK_SIGNS, 2),
           ONCE(U32(0x80000000), U32(0x7fffffff), U32(-1), U32(0), U32(3), U32(4), U32(-1), U32(6)), 0,
           "r4:50c r4:4fc");
    expect(VECTOR(VECTOR_INDEX_64, MASK_BITS, 0), ONCE(U64(8), U64(1), U64(2), U64(3), U64(1ULL << 40)), 0,
           "r4:10000000500");
    expect(
        UNIT(PLAIN, OP_VECTOR, ACCESS_WRITE, 1, 64, VECTOR_CONTIGUOUS, MASK_BITS, 0, ZERO, AT(RAX, 0), LEAVE),
        ONCE(U64(1ULL << 63)), 0, "w1:53f");
}

static void a_damaged_log_reads_up_to_its_last_good_stamp(void **state) {
    expect_damage(LOOP, LOG(ENTER(0), U64(0), EXIT(0), STAMP(200), EXIT(0), EXIT(2)), "r8:0");
    expect_damage(LOOP, LOG(ENTER(0), U64(0), CUT(5)), "");
    expect_damage(LOOP, LOG(ENTER(1)), "");
    expect_damage(LOOP, LOG(0xff), "");
    expect_damage(LOOP, BLOB(SYNC(100), ENTER(0), 1, 2, 3), "");
    expect_damage(LOOP, BLOB(SYNC(100), LOG_EVENT, 1, 0xff, 0xff, 0), "");
    expect_damage(LOOP, BLOB(STAMP(100)), "");
}

static void a_damaged_descriptor_is_not_followed(void **state) {
    expect_damage(UNIT(PLAIN, READ(1, AT(REGISTER_COUNT, 0)), LEAVE), ONCE(), "");
    expect_damage(UNIT(PLAIN, OP_ADD, REGISTER_ZERO, AT(RAX, 0), LEAVE), ONCE(), "");
    expect_damage(UNIT(PLAIN, OP_SHIFT_RIGHT, RAX, AT(RAX, -1), LEAVE), ONCE(), "");
    expect_damage(UNIT(PLAIN, OP_LAST_EXIT, 2, 0), ONCE(), "");
    expect_damage(UNIT(PLAIN), ONCE(), "");
}

static void a_vector_may_have_its_length_in_a_register(void **state) {
    struct blob unit = UNIT(PLAIN, OP_VALUE, VALUE(REGISTER_VECTOR_LENGTH, 0), OP_VECTOR, ACCESS_READ, 4, 3,
                            VECTOR_CONTIGUOUS, MASK_NONE, 0, REGISTER_VECTOR_LENGTH, AT(RAX, 0), LEAVE);
    expect(unit, ONCE(2), 0, "r4:500 r4:504");
    expect(unit, ONCE(200), 0, "r4:500 r4:504 r4:508");
    expect(unit, ONCE(0), 0, "");
}

static void operations_of_a_later_release_are_skipped(void **state) {
    expect(
        UNIT(PLAIN, OP_SKIPPABLE + 5, 3, 2, 0xff, 0xff, OP_VALUE, VALUE(RAX, 0), READ(1, AT(RAX, 0)), LEAVE),
        ONCE(1, 2, 3, 0x44), 0, "r1:44");
}

static void sums_leave_out_what_is_zero(void **state) {
    expect(UNIT(PLAIN, READ(1, RAX, 0), READ(1, RAX, 0x80, 8), READ(1, RAX, 0x41, RAX), LEAVE),
           BLOB(SYNC(1), ENTER(0), U64(0x500), EXIT(0), STAMP(2)), 0, "r1:500 r1:508 r1:f00");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_come_from_registers),
        cmocka_unit_test(values_are_zero_extended),
        cmocka_unit_test(computations_follow_their_formulas),
        cmocka_unit_test(exits_choose_the_path),
        cmocka_unit_test(the_documented_example_decodes),
        cmocka_unit_test(a_cut_keeps_only_finished_instructions),
        cmocka_unit_test(times_lie_strictly_between_stamps),
        cmocka_unit_test(measured_accesses_take_their_stamps),
        cmocka_unit_test(a_stamp_that_steps_back_is_held_and_counted),
        cmocka_unit_test(events_keep_their_place),
        cmocka_unit_test(strings_give_one_access_per_element),
        cmocka_unit_test(vectors_give_their_active_elements),
        cmocka_unit_test(a_damaged_log_reads_up_to_its_last_good_stamp),
        cmocka_unit_test(a_damaged_descriptor_is_not_followed),
        cmocka_unit_test(a_vector_may_have_its_length_in_a_register),
        cmocka_unit_test(operations_of_a_later_release_are_skipped),
        cmocka_unit_test(sums_leave_out_what_is_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
