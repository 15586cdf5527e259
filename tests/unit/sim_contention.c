#include "unit.h"

#include "sim/contention.h"

#include <stb_ds.h>

enum { LINES = 5000, SITES = 200, HOT_MISSES = 1000, OLD_OBJECT = 1, NEW_OBJECT };

static struct contention contention = {.line_bits = 6};

static void write_to(uint64_t line, uint32_t thread, code_handle code, object_handle object,
                     enum cause cause) {
    struct outcome outcome = {.part = request_make(REQUEST_WRITE, line * 64 + thread * 8, 8), .cause = cause};
    contention_add(&contention, &outcome, line, &(struct culprit){thread, thread, code, {.object = object}});
}

/* As a garbage collector's heap is. */
static void lines_that_seldom_miss_leave_room_for_one_that_does(void **state) {
    for (uint64_t line = 1; line <= LINES; line++)
        for (code_handle code = 1; code <= SITES; code++)
            write_to(line, 1, code, OLD_OBJECT, code == 1 ? CAUSE_TRUE_SHARING : CAUSE_CAPACITY);
    for (int i = 0; i < HOT_MISSES; i++)
        write_to(LINES, 1 + i % 2, SITES + 1, NEW_OBJECT, CAUSE_FALSE_SHARING);

    struct finding *findings = contention_findings(&contention);
    uint64_t uses = 0, writes = 0;
    for (size_t i = 0; i < arrlenu(findings); i++) {
        uses += arrlenu(findings[i].uses);
        for (size_t j = 0; j < arrlenu(findings[i].uses); j++)
            writes += findings[i].uses[j].writes;
    }
    assert_in_range(uses, LINES, LINES * SITES / 3);
    assert_int_equal(writes, LINES * SITES + HOT_MISSES);
    assert_int_equal(findings->false_misses, HOT_MISSES);
    assert_int_equal(findings->objects[0], NEW_OBJECT);
    assert_int_equal(findings->uses[0].thread + findings->uses[1].thread, 1 + 2);
    assert_in_range(findings->uses[1].false_misses, HOT_MISSES / 2 - 10, HOT_MISSES / 2);
    findings_free(findings);
    contention_free(&contention);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(lines_that_seldom_miss_leave_room_for_one_that_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
