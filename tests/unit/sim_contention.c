#include "unit.h"

#include "analysis/cache/findings.h"

#include <stb_ds.h>

enum { LINES = 5000, SITES = 200, HOT_MISSES = 1000, OLD_OBJECT = 1, NEW_OBJECT };

static struct contention contention = {.line_bits = 6};

static void write_to(uint64_t line, uint32_t thread, code_handle code, object_handle object,
                     enum cause cause) {
    struct access_result result = {.part = request_make(REQUEST_WRITE, line * 64 + thread * 8, 8),
                                   .cause = cause};
    contention_add(&contention, &result, line, &(struct accessor){thread, thread, code, {.object = object}});
}

/* As a garbage collector's heap is. */
static void lines_that_seldom_miss_leave_room_for_one_that_does(void **state) {
    for (uint64_t line = 1; line <= LINES; line++)
        for (code_handle code = 1; code <= SITES; code++)
            write_to(line, 1, code, OLD_OBJECT, code == 1 ? CAUSE_TRUE_SHARING : CAUSE_CAPACITY);
    for (int i = 0; i < HOT_MISSES; i++)
        write_to(LINES, 1 + i % 2, SITES + 1, NEW_OBJECT, CAUSE_FALSE_SHARING);

    struct findings findings = findings_of(&contention);
    uint64_t uses = 0, writes = 0;
    for (const struct line_finding *line = findings.lines; line < findings.lines + arrlenu(findings.lines);
         line++) {
        uses += line->use_count;
        for (size_t i = 0; i < line->use_count; i++)
            writes += line->uses[i].writes;
    }
    assert_in_range(uses, LINES, LINES * SITES / 3);
    assert_int_equal(writes, LINES * SITES + HOT_MISSES);
    assert_int_equal(arrlenu(findings.all), 2);
    assert_int_equal(findings.all[0].counts.true_misses, LINES);
    assert_int_equal(findings.all[0].line_count, LINES);
    const struct line_finding *hot = findings.all[1].lines;
    assert_true(findings.all[1].is_false);
    assert_int_equal(hot->counts.false_misses, HOT_MISSES);
    assert_int_equal(hot->object, NEW_OBJECT);
    for (size_t i = 0; i < hot->use_count; i++)
        if (hot->uses[i].thread)
            assert_in_range(hot->uses[i].false_misses, HOT_MISSES / 2 - 10, HOT_MISSES / 2);
    findings_free(&findings);
    contention_free(&contention);
}

static void ended_threads_keep_their_misses_but_not_their_uses(void **state) {
    contention = (struct contention){.line_bits = 6};
    for (uint32_t thread = 1; thread <= LINES; thread++) {
        struct access_result result = {.part = request_make(REQUEST_WRITE, 64, 8),
                                       .cause = CAUSE_TRUE_SHARING};
        contention_add(&contention, &result, 1,
                       &(struct accessor){thread, thread % 2, 1, {.object = OLD_OBJECT}});
        contention_end_thread(&contention, thread);
    }
    struct findings findings = findings_of(&contention);
    assert_int_equal(findings.all->counts.true_misses, LINES);
    assert_in_range(findings.lines->use_count, 1, 64);
    findings_free(&findings);
    contention_free(&contention);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_that_seldom_miss_leave_room_for_one_that_does),
        cmocka_unit_test(ended_threads_keep_their_misses_but_not_their_uses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
