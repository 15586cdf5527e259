#include "unit.h"

#include "base/error.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static void long_errors_are_cut_and_terminated(void **state) {
    struct error error;
    assert_false(fail(&error, "%5000d", 1));
    assert_int_equal(strlen(error.text), sizeof error.text - 1);
}

static void allocations_start_zeroed(void **state) {
    static const char zeros[64];
    char *block = allocate(16, 4);
    assert_memory_equal(block, zeros, sizeof zeros);
    free(block);
}

static void text_is_formatted_at_any_length(void **state) {
    char *text = format_text("%s%5000d", "x", 7);
    assert_int_equal(strlen(text), 5001);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_errors_are_cut_and_terminated),
        cmocka_unit_test(allocations_start_zeroed),
        cmocka_unit_test(text_is_formatted_at_any_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
