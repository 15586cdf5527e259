#include "unit.h"

#include "analysis/check/suppressions.h"
#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

static struct error error;

static bool read_text(const char *text, struct suppression **list) {
    FILE *file = fmemopen((void *)text, strlen(text), "r");
    bool good = suppressions_read(list, file, "x.supp", &error);
    fclose(file);
    return good;
}

static bool file_matches(const char *text, struct finding finding) {
    static const struct frame frames[] = {
        {.function = "malloc", .symbol = "malloc", .module = "/lib/libc.so.6", .is_replacement = true},
        {.function = "app::make",
         .symbol = "_ZN3app4makeEv",
         .module = "/a/[x]/app",
         .file = "/s/app.cpp",
         .line = 7},
        {.function = "libz.so+0x10", .module = "/lib/libz.so"},
        {.function = "main", .symbol = "main", .module = "/a/[x]/app"},
    };
    struct suppression *list = NULL;
    if (!read_text(text, &list))
        fail_msg("%s", error.text);
    for (size_t i = finding.kind != CHECK_LEAK; i < COUNT_OF(frames); i++)
        arrput(finding.stack, frames[i]);
    bool matches = suppressions_match(list, &finding);
    arrfree(finding.stack);
    suppressions_free(list);
    return matches;
}

static bool entry_matches(const char *lines, struct finding finding) {
    char text[512];
    snprintf(text, sizeof text, "{\nname\n%s\n}\n", lines);
    return file_matches(text, finding);
}

static const struct finding leak = {.kind = CHECK_LEAK, .leak = LEAK_INDIRECT};

static void frames_match_from_the_top(void **state) {
    static const char *const matching[] = {"fun:malloc",
                                           "fun:*alloc\nfun:_ZN3app4make?v",
                                           "...",
                                           "...\nfun:main",
                                           "...\n...\nobj:*/libz.so\nfun:main\n...",
                                           "fun:malloc@@GLIBC_2.2.5\nfun:app::make",
                                           "obj:*/vgpreload_memcheck*\nobj:/a/[x]/app\nfun:*\nfun:main",
                                           "...\nsrc:app.cpp:7",
                                           "...\nsrc:*.cpp",
                                           "...\nfun:main\nfun:__libc_start_call_main",
                                           "...\nobj:*app\nfun:???\nfun:main"};
    static const char *const failing[] = {
        "fun:main",           "fun:mall",      "fun:malloc\nfun:main", "...\nfun:main\nfun:other",
        "...\nsrc:app.cpp:8", "...\nfun:libz*"};
    char lines[256];
    for (size_t i = 0; i < COUNT_OF(matching) + COUNT_OF(failing); i++) {
        bool wanted = i < COUNT_OF(matching);
        snprintf(lines, sizeof lines, "Memcheck:Leak\n%s",
                 wanted ? matching[i] : failing[i - COUNT_OF(matching)]);
        if (entry_matches(lines, leak) != wanted)
            fail_msg("wrong answer for %s", lines);
    }
}

static void kinds_must_agree(void **state) {
    struct finding read = {.kind = CHECK_READ, .size = 4};
    struct finding call = {.kind = CHECK_SYSCALL, .parameter = (char[]){"writev(vector[...])"}};
    assert_true(entry_matches("Helgrind,Memcheck:Addr4\n...", read));
    assert_false(entry_matches("Memcheck:Addr8\n...", read));
    assert_false(entry_matches("Memcheck:Value4\n...", read));
    assert_false(entry_matches("drd:Addr4\nwhatever", read));
    assert_true(entry_matches("Memcheck:Param\nwritev(vector[2])\n...", call));
    assert_true(entry_matches("Memcheck:Param\nwritev(vector)\n...", call));
    assert_false(entry_matches("Memcheck:Param\nwritev(count)\n...", call));
    assert_false(entry_matches("Memcheck:Param\nreadv(vector[...])\n...", call));
    assert_true(entry_matches("Memcheck:Leak\nmatch-leak-kinds: definite, indirect\n...", leak));
    assert_false(entry_matches("Memcheck:Leak\nmatch-leak-kinds:reachable\n...", leak));
}

static void files_are_read_as_people_save_them(void **state) {
    assert_true(file_matches("{\rname\rMemcheck:Leak\r...\r}\r", leak));
    assert_true(file_matches("\xef\xbb\xbf# mine\r\n\r\n {\r\n\tname \r\n\r\n memcheck: leak\r\n  # why\r\n"
                             " Match-Leak-Kinds: ALL\r\n FUN: malloc \r\n}",
                             leak));
}

static void mistakes_are_named_by_line(void **state) {
    static const char *const cases[][2] = {
        {"My suppressions\n", "x.supp:1: expected {"},
        {"{\nn\nMemcheck:Leak\nfun:f\n", "end of the file"},
        {"{\nn\nMemcheck:Leek\n...\n}", "x.supp:3: expected a kind"},
        {"{\nn\nMemcheck:Leak\n}", "x.supp:4: expected fun:"},
        {"{\nn\nMemcheck:Leak\nmatch-leak-kinds: lost\n...\n}", "x.supp:4: expected all"},
        {"{\nn\nMemcheck:Free\nfun:f\nmain\n}", "x.supp:5: expected fun:"},
        {"{\nMemcheck:Leak\nfun:f\nfun:g\n}", "x.supp:3: expected a tool"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct suppression *list = NULL;
        assert_false(read_text(cases[i][0], &list));
        if (!strstr(error.text, cases[i][1]))
            fail_msg("'%s' lacks '%s'", error.text, cases[i][1]);
        suppressions_free(list);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_match_from_the_top),
        cmocka_unit_test(kinds_must_agree),
        cmocka_unit_test(files_are_read_as_people_save_them),
        cmocka_unit_test(mistakes_are_named_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
