/* What the true machine accepts from one that ran ahead, and so may have seen it as it was some time ago. */
#include "unit.h"

#include "cachesim/splice.h"

enum { LINE = 0x10000 };

static struct machine *machine;

static int create_machine(void **state) {
    struct geometry geometry = geometry_generic();
    machine = machine_create(&geometry, &(struct machine_observer){0});
    return 0;
}

static int destroy_machine(void **state) {
    machine_destroy(machine);
    return 0;
}

static void use_line(uint32_t core, enum request_kind kind) {
    request what = request_make(kind, LINE, 8);
    machine_run(machine, &(struct strand){&what, &(uint32_t){0}, core, 1, core + 1}, 1, 1);
}

static bool holds_on_first_core(enum request_kind kind, uint8_t flags) {
    struct outcome outcome = {.part = request_make(kind, LINE, 8), .flags = OUTCOME_PENDING | flags};
    return outcomes_hold(machine_enter(machine, &(struct strand){.space = 1, .thread = 1}), &outcome, 1);
}

static void a_line_that_came_to_be_shared_needs_a_guard(void **state) {
    use_line(0, REQUEST_WRITE);
    assert_true(holds_on_first_core(REQUEST_READ, 0));
    use_line(1, REQUEST_READ);
    assert_false(holds_on_first_core(REQUEST_READ, 0));
    assert_true(holds_on_first_core(REQUEST_READ, OUTCOME_GUARDED));
    assert_false(holds_on_first_core(REQUEST_WRITE, OUTCOME_GUARDED));
}

static void a_line_that_came_to_be_watched_may_have_no_key(void **state) {
    use_line(1, REQUEST_READ);
    use_line(0, REQUEST_WRITE);
    assert_false(holds_on_first_core(REQUEST_READ, OUTCOME_GUARDED));
    assert_true(holds_on_first_core(REQUEST_READ, OUTCOME_GUARDED | OUTCOME_UNKEYED));
}

static void a_coherence_miss_is_left_to_the_true_machine(void **state) {
    use_line(0, REQUEST_READ);
    use_line(1, REQUEST_WRITE);
    assert_false(holds_on_first_core(REQUEST_READ, OUTCOME_GUARDED | OUTCOME_UNKEYED));
}

#define ON_A_NEW_MACHINE(test) cmocka_unit_test_setup_teardown(test, create_machine, destroy_machine)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_A_NEW_MACHINE(a_line_that_came_to_be_shared_needs_a_guard),
        ON_A_NEW_MACHINE(a_line_that_came_to_be_watched_may_have_no_key),
        ON_A_NEW_MACHINE(a_coherence_miss_is_left_to_the_true_machine),
    };
    return __builtin_cpu_supports("avx2") ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
