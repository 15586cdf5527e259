/* Matches findings against suppressions, and writes suppressions for them. */
#include "analysis/check/suppressions.h"

#include "analysis/check/finding.h"
#include "analysis/check/leak_kinds.h"
#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

/* What Valgrind, from 3.19 to 3.27, calls frames and parameters in its suppressions. */

/* Where Valgrind has the functions that it stands in for. People's files name it. */
#define VALGRIND_PRELOAD "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so"

#define ANY_REPLACEMENT "obj:*vgpreload_memcheck*"

/* Valgrind's replacements jump to each other, and it names a function by its shortest alias. */
static const struct renaming {
    const char *symbol;
    const char *aliases; /* each ending in a newline */
    const char *callee;  /* that may show above it */
    const char *pattern;
} renamings[] = {
    {"aligned_alloc", "memalign\n", NULL, "fun:*align*"},
    {"clone3", "clone\n", NULL, "fun:clone*"},
    {"free_aligned_sized", "free\n", NULL, "fun:free*"},
    {"free_sized", "free\n", NULL, "fun:free*"},
    {"memalign", "aligned_alloc\n", NULL, "fun:*align*"},
    {"memcmp", "bcmp\n", NULL, "fun:*cmp*"},
    {"memcpy", "memmove\n", NULL, "fun:*mem*"},
    {"memmove", "memcpy\n", NULL, "fun:*mem*"},
    {"posix_memalign", "", "memalign", "...\nfun:posix_memalign"},
    {"pvalloc", "memalign\n", NULL, ANY_REPLACEMENT},
    {"realloc", "malloc\n", "malloc", "fun:*alloc"},
    {"reallocarray", "realloc\nmalloc\n", "realloc", "fun:*alloc*"},
    {"strchr", "index\n", NULL, ANY_REPLACEMENT},
    {"strrchr", "rindex\n", NULL, ANY_REPLACEMENT},
    {"valloc", "memalign\n", NULL, ANY_REPLACEMENT},
    {"__memcmpeq", "bcmp\nmemcmp\n", NULL, "fun:*cmp*"},
    {"__restore_rt", "", NULL, "obj:*"},
};

/* Or NULL. */
static const struct renaming *renaming_of(const struct frame *frame) {
    for (size_t i = 0; frame->symbol && i < COUNT_OF(renamings); i++)
        if (strcmp(renamings[i].symbol, frame->symbol) == 0)
            return &renamings[i];
    return NULL;
}

static bool is_listed(const char *glob, const char *names) {
    bool matches = false;
    for (const char *end; names && !matches && (end = strchr(names, '\n')); names = end + 1) {
        char *name = format_text("%.*s", (int)(end - names), names);
        matches = *name && fnmatch(glob, name, 0) == 0;
        free(name);
    }
    return matches;
}

/* Such as __GI_strlen or __strlen_sse2. */
static bool is_variant(const char *glob, const char *symbol) {
    const char *inner = strstr(glob, symbol);
    const char *after = inner ? inner + strlen(symbol) : NULL;
    return inner && starts_with(glob, "__") && inner > glob && inner[-1] == '_' && strchr("_*", *after);
}

/* Whether a pattern for fnmatch fits any name that the frame has, here or there. */
static bool frame_is_called(const struct frame *frame, const char *glob) {
    const struct renaming *renaming = renaming_of(frame);
    if (!frame->symbol)
        return fnmatch(glob, "???", 0) == 0;
    return fnmatch(glob, frame->symbol, 0) == 0 || fnmatch(glob, frame->function, 0) == 0 ||
           is_listed(glob, frame->aliases) || (renaming && is_listed(glob, renaming->aliases)) ||
           (frame->is_replacement && is_variant(glob, frame->symbol)) ||
           (frame->is_inlined && strcmp(glob, "UnknownInlinedFun") == 0);
}

static bool is_last_of_program(const struct frame *frame) {
    return frame->symbol && (strcmp(frame->symbol, "main") == 0 || strcmp(frame->symbol, BELOW_MAIN) == 0);
}

/* The stack as Valgrind may see it: one replacement may call another, and frames go on below main. An stb_ds
 * array, or NULL if `is_nested` makes no difference. */
static struct frame *valgrinds_stack(const struct frame *stack, bool is_nested) {
    enum { FRAMES_BELOW_MAIN = 3 };
    const struct renaming *renaming = stack && stack->is_replacement ? renaming_of(stack) : NULL;
    struct frame *frames = NULL;
    if (is_nested && !(renaming && renaming->callee))
        return NULL;
    if (is_nested)
        arrput(frames,
               ((struct frame){
                   .function = renaming->callee, .symbol = renaming->callee, .is_replacement = true}));
    for (size_t i = 0; i < arrlenu(stack); i++)
        arrput(frames, stack[i]);
    for (size_t i = 0; stack && is_last_of_program(&arrlast(stack)) && i < FRAMES_BELOW_MAIN; i++)
        arrput(frames, ((struct frame){.function = BELOW_MAIN,
                                       .symbol = BELOW_MAIN,
                                       .aliases = "__libc_start_call_main\n__libc_start_main\n_start\n"}));
    return frames;
}

/* Valgrind gives an inlined C++ function its short name, or none. */
/* The lines that match the frame in every version, or NULL if they are simply its own. */
static const char *portable_pattern(const struct frame *frame) {
    const struct renaming *renaming = renaming_of(frame);
    if (frame->symbol &&
        (strcmp(frame->symbol, BELOW_MAIN) == 0 ||
         (frame->is_inlined && (starts_with(frame->symbol, "_Z") || starts_with(frame->symbol, "_R")))))
        return "...";
    return renaming ? renaming->pattern : NULL;
}

/* The name of a call or parameter, without what older versions put before it or newer ones after. */
static char *bare_name(const char *text) {
    static const char *const same[][2] = {
        {"filename", "path"}, {"file_name", "path"},     {"pathname", "path"},
        {"uname", "name"},    {"newfstatat", "fstatat"}, {"prlimit64", "rlimit64"},
        {"send", "sendto"},   {"recv", "recvfrom"},      {"cpu", "buf"},
        {"tvp", "times"}};
    text += starts_with(text, "socketcall.") ? strlen("socketcall.") : *text == '&';
    bool has_members = starts_with(text, "msg.");
    char *name = format_text("%.*s", (int)strcspn(text, has_members ? "()[" : "()[.-"), text);
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        if (strcmp(name, same[i][0]) == 0) {
            free(name);
            return format_text("%s", same[i][1]);
        }
    }
    return name;
}

static bool is_same_name(const char *one, const char *other) {
    char *first = bare_name(one), *second = bare_name(other);
    bool is_same = strcmp(first, second) == 0;
    free(first);
    free(second);
    return is_same;
}

static bool is_same_parameter(const char *written, const char *found) {
    const char *written_inner = strchr(written, '('), *found_inner = strchr(found, '(');
    return written_inner && found_inner && is_same_name(written, found) &&
           is_same_name(written_inner + 1, found_inner + 1);
}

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
        [CHECK_UNDEFINED_BRANCH] = "Cond",
        [CHECK_UNDEFINED_ADDRESS] = "Value8",
        [CHECK_UNDEFINED_ARGUMENT] = "Param",
        [CHECK_UNDEFINED_BUFFER] = "Param",
        [CHECK_UNDEFINED_CLIENT] = "User",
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
