#include "analysis/check/valgrind_names.h"

#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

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

bool frame_is_called(const struct frame *frame, const char *glob) {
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

struct frame *valgrinds_stack(const struct frame *stack, bool is_nested) {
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
const char *portable_pattern(const struct frame *frame) {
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

bool is_same_parameter(const char *written, const char *found) {
    const char *written_inner = strchr(written, '('), *found_inner = strchr(found, '(');
    return written_inner && found_inner && is_same_name(written, found) &&
           is_same_name(written_inner + 1, found_inner + 1);
}
