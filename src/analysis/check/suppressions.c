/* Matches findings against suppressions, and writes suppressions for them. */
#include "analysis/check/suppressions.h"

#include "analysis/check/leak_kinds.h"
#include "analysis/check/valgrind_names.h"
#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { WRITTEN_FRAME_LIMIT = 24 }; /* the most that Valgrind documents */

struct kind_text {
    char text[32];
};

static struct kind_text kind_of(const struct finding *finding) {
    static const char *const names[] = {
        [CHECK_BAD_FREE] = "Free",
        [CHECK_MISMATCHED_FREE] = "Free",
        [CHECK_OVERLAP] = "Overlap",
        [CHECK_SYSCALL] = "Param",
        [CHECK_CLIENT] = "User",
        [CHECK_BAD_POOL] = "Mempool",
        [CHECK_LEAK] = "Leak",
        [CHECK_JUMP] = "Jump",
        [CHECK_NEGATIVE_SIZE] = "FishyValue",
        [CHECK_ZERO_RESIZE] = "ReallocZero",
        [CHECK_MISMATCHED_SIZE] = "SizeMismatch",
        [CHECK_MISMATCHED_ALIGNMENT] = "AlignMismatch",
    };
    struct kind_text kind;
    if (finding->kind == CHECK_READ || finding->kind == CHECK_WRITE)
        snprintf(kind.text, sizeof kind.text, "Addr%" PRIu64, finding->size);
    else
        snprintf(kind.text, sizeof kind.text, "%s", names[finding->kind]);
    return kind;
}

static bool glob_matches(const char *glob, const char *text) {
    return fnmatch(glob, text ? text : "???", 0) == 0;
}

static bool frame_matches(const struct frame_pattern *pattern, const struct frame *frame) {
    if (pattern->kind == PATTERN_FUNCTION)
        return frame_is_called(frame, pattern->glob);
    if (pattern->kind == PATTERN_OBJECT)
        return glob_matches(pattern->glob, frame->module) ||
               (frame->is_replacement && glob_matches(pattern->glob, VALGRIND_PRELOAD));
    return (!pattern->line || pattern->line == frame->line) && frame->file &&
           (glob_matches(pattern->glob, basename(frame->file)) || glob_matches(pattern->glob, frame->file));
}

/* The patterns need only match the innermost frames. On a mismatch, the latest ... takes one more frame. */
static bool stack_matches(const struct frame_pattern *patterns, const struct frame *stack) {
    size_t pattern = 0, frame = 0, retry_pattern = 0, retry_frame = 0;
    while (pattern < arrlenu(patterns)) {
        if (patterns[pattern].kind == PATTERN_ANY_FRAMES) {
            retry_pattern = ++pattern;
            retry_frame = frame;
        } else if (frame < arrlenu(stack) && frame_matches(&patterns[pattern], &stack[frame])) {
            pattern++;
            frame++;
        } else if (retry_pattern && retry_frame < arrlenu(stack)) {
            pattern = retry_pattern;
            frame = ++retry_frame;
        } else {
            return false;
        }
    }
    return true;
}

static bool kind_matches(const struct suppression *entry, const struct finding *finding, const char *kind) {
    /* Each implementation of a string routine has its own sizes of access. */
    bool any_size = starts_with(kind, "Addr") && arrlenu(finding->stack) && finding->stack->is_replacement;
    if (strncasecmp(entry->kind, kind, any_size ? strlen("Addr") : SIZE_MAX) != 0)
        return false;
    if (finding->kind == CHECK_LEAK)
        return entry->leak_kinds & 1 << finding->leak;
    return !entry->parameter || is_same_parameter(entry->parameter, finding->parameter ?: "");
}

const struct suppression *suppressions_match(const struct suppression *list, const struct finding *finding) {
    struct kind_text kind = kind_of(finding);
    struct frame *plain = list ? valgrinds_stack(finding->stack, false) : NULL;
    struct frame *nested = list ? valgrinds_stack(finding->stack, true) : NULL;
    const struct suppression *found = NULL;
    for (size_t i = 0; !found && i < arrlenu(list); i++)
        if (kind_matches(&list[i], finding, kind.text) &&
            (stack_matches(list[i].frames, plain) || (nested && stack_matches(list[i].frames, nested))))
            found = &list[i];
    arrfree(plain);
    arrfree(nested);
    return found;
}

/* A wildcard takes the place of whatever would not survive on a line of a report. */
static char *frame_line(const struct frame *frame) {
    char *line = frame->symbol ? format_text("fun:%s", frame->symbol)
                               : format_text("obj:%s", frame->module ? frame->module : "*");
    for (char *letter = line; *letter; letter++)
        if (*letter < ' ' || *letter == 0x7f || *letter == ']')
            *letter = '*';
    return line;
}

static void add_frame_lines(char ***lines, const struct frame *frame) {
    const char *pattern = portable_pattern(frame);
    if (!pattern)
        arrput(*lines, frame_line(frame));
    for (size_t length; pattern && (length = strcspn(pattern, "\n"));
         pattern += length + (pattern[length] != '\0'))
        if (*pattern != '.' || strcmp(arrlast(*lines), "...") != 0)
            arrput(*lines, format_text("%.*s", (int)length, pattern));
}

char **suppression_lines(const struct finding *finding) {
    char **lines = NULL;
    arrput(lines, format_text("Memcheck:%s", kind_of(finding).text));
    if (finding->kind == CHECK_LEAK)
        arrput(lines, format_text("match-leak-kinds: %s", leak_kind_names[finding->leak]));
    if (finding->parameter)
        arrput(lines, format_text("%s", finding->parameter));
    for (size_t i = 0; i < arrlenu(finding->stack) && i + 1 < WRITTEN_FRAME_LIMIT; i++)
        add_frame_lines(&lines, &finding->stack[i]);
    if (arrlenu(finding->stack) == 0)
        arrput(lines, format_text("..."));
    return lines;
}

void suppression_free_lines(char **lines) {
    for (size_t i = 0; i < arrlenu(lines); i++)
        free(lines[i]);
    arrfree(lines);
}
