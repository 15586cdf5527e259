#include "names/rust.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

/* Where the trait starts in "<TYPE as TRAIT>::method", or NULL. */
static const char *trait_of(const char *name) {
    for (int depth = 0; *name; name++) {
        depth += (*name == '<') - (*name == '>' && name[-1] != '-');
        if (depth == 0)
            break;
        if (depth == 1 && starts_with(name, " as "))
            return name + strlen(" as ");
    }
    return NULL;
}

/* Primitives, slices and tuples have no crate, and count as the library's. */
static bool is_library_path(const char *path) {
    static const char *const crates[] = {"alloc::", "core::", "hashbrown::", "std::"};
    static const char *const qualifiers[] = {"<", "&", "*const ", "*", "mut ", "dyn "};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        if (starts_with(path, qualifiers[i]))
            return is_library_path(path + strlen(qualifiers[i]));
    for (size_t i = 0; i < COUNT_OF(crates); i++)
        if (starts_with(path, crates[i]))
            return true;
    return path[strcspn(path, ":<>[( ")] != ':';
}

/* The traits of `alloc`, such as ToString, are implemented there for every type. */
bool is_rust_library(const struct source_frame *frame) {
    const char *name = frame->function, *symbol = frame->symbol;
    if (!symbol || !(starts_with(symbol, "_R") || (starts_with(symbol, "_ZN") && strstr(symbol, "17h"))) ||
        !strstr(name, "::"))
        return false;
    const char *trait = *name == '<' ? trait_of(name) : NULL;
    return trait ? starts_with(trait, "alloc::") || (is_library_path(name) && is_library_path(trait))
                 : is_library_path(name);
}
