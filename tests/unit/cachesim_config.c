#include "unit.h"

#include "analysis/cache/model/config.h"
#include "base/memory.h"

#include <string.h>

#define FIRST_LEVELS(core, parent)                                                     \
    "i" core " { type instruction core " core " size 4K assoc 2 parent " parent " }\n" \
    "d" core " { type data core " core " size 48K assoc 12 parent " parent " }\n"
#define LAST "last { size 1M assoc 16 parent memory }\n"

static struct geometry geometry;
static struct extent extent;
static struct config_notes notes;
static struct error error;

static bool parse(const char *text) {
    geometry = geometry_generic();
    return config_parse(text, strlen(text), &geometry, &extent, &notes, &error) &&
           geometry_finish(&geometry, &error);
}

static void spelling_makes_no_difference(void **state) {
    static const char *const texts[] = {
        "num_cores 1\n" FIRST_LEVELS("0", "last") LAST,
        "\xef\xbb\xbf// note\r\nNUM_CORES\t1\r\n\r\nI{TYPE Instruction CORE 0 SIZE 4kib ASSOC 2 PARENT "
        "LAST}\r\n"
        "D {type DATA core 0 size 48KiB// note\r\nassoc 12 parent Last}\r\nlast{size 1024k assoc 16}",
        "last {size 1 MiB assoc 16}\nnum_cores = 1\n" FIRST_LEVELS("0", "last"),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (!parse(texts[i]))
            fail_msg("text %zu: %s", i, error.text);
        assert_int_equal(geometry.cores, 1);
        assert_int_equal(geometry.levels[LEVEL_L1I].size, 4 << 10);
        assert_int_equal(geometry.levels[LEVEL_L1D].size, 48 << 10);
        assert_int_equal(geometry.levels[LEVEL_L1D].ways, 12);
        assert_int_equal(geometry.levels[LEVEL_L2].size, 0);
        assert_int_equal(geometry.levels[LEVEL_LL].size, 1 << 20);
    }
}

static void settings_without_effect_are_named(void **state) {
    assert_true(parse("skip_refs 1K sim_refs 5 cpu_scheduling true use_physical false warmup_fraction 0.5"));
    assert_int_equal(extent.skip, 1024);
    assert_int_equal(extent.limit, 5);
    assert_string_equal(notes.ignored, "cpu_scheduling, warmup_fraction");
}

static void default_ways_give_way_to_a_size(void **state) {
    assert_true(parse("TLB_L2_entries 1024"));
    assert_int_equal(geometry.levels[LEVEL_L2TLB].ways, 8);
}

static void faults_are_named(void **state) {
    static const char *const cases[][2] = {
        {"", "no settings"},
        {"\n\nline_size 48", "line 3: line_size is 48; give a power of two"},
        {"cores 257", "give 1 to 256"},
        {"L1D_size 32K L1D_assoc 7", "L1D_size 32768 does not divide into sets of L1D_assoc 7"},
        {"L1D_size 100", "multiple of line_size"},
        {"L1D_size 0", "L1D_size is 0"},
        {"LL_size 1T", "give at most"},
        {"L1D_size -1", "whole number"},
        {"replace_policy best", "give LRU"},
        {"colour red", "no setting 'colour'"},
        {"line_size", "has no value"},
        {"a { size 1K", "no closing }"},
        {"a { size 1K }", "needs both"},
        {"a { exclusive true }", "exclusive"},
        {LAST LAST, "two caches called last"},
        {LAST, "num_cores is missing"},
        {"num_cores 2\n" FIRST_LEVELS("0", "last") LAST, "core 1 has no cache"},
        {"num_cores 1\n" FIRST_LEVELS("0", "lost") LAST, "line 2: the parent lost is not defined"},
        {"num_cores 1\n" FIRST_LEVELS("0", "a") "a { size 1M assoc 1 parent a }", "loop"},
        {"num_cores 1\n" FIRST_LEVELS("0", "last") FIRST_LEVELS("1", "last") LAST, "no core uses i1"},
        {"num_cores 2\n" FIRST_LEVELS("0", "a") FIRST_LEVELS("1", "a") LAST
         "a { size 1M assoc 1 parent last }",
         "cores share a"},
        {"num_cores 2\n" FIRST_LEVELS("0", "last") FIRST_LEVELS("1", "a") LAST
         "a { size 1M assoc 1 parent last }",
         "core 1's L2 is not like"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (parse(cases[i][0]) || !strstr(error.text, cases[i][1]))
            fail_msg("'%s' gave '%s'", cases[i][0], error.text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spelling_makes_no_difference),
        cmocka_unit_test(settings_without_effect_are_named),
        cmocka_unit_test(default_ways_give_way_to_a_size),
        cmocka_unit_test(faults_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
