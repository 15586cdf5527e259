#include "elf/spelling.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

/* Compilers number static locals and name the parts of a function after it. Go's dots must stay. */
static void cut_clone_suffix(char *symbol) {
    static const char *const suffixes[] = {".cold",  ".constprop.", ".isra.",
                                           ".llvm.", ".lto_priv.",  ".part."};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(symbol, suffixes[i]);
        if (suffix && suffix > symbol && strchr(".0123456789", suffix[strlen(suffixes[i])]))
            *suffix = '\0';
    }
    char *dot = strchr(symbol, '.');
    if (dot && dot > symbol && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
        *dot = '\0';
}

char *source_name(const char *symbol) {
    char *bare = format_text("%.*s", (int)strcspn(symbol, "@"), symbol);
    cut_clone_suffix(bare);
    char *demangled = cplus_demangle(bare, DMGL_AUTO);
    if (!demangled)
        return bare;
    free(bare);
    return demangled;
}

/* Drops template arguments and ABI tags: work<int>, work::<i32> and work[abi:cxx11] all become work. */
static void drop_arguments(char *name) {
    char *kept = name;
    int depth = 0;
    for (const char *letter = name; *letter; letter++) {
        bool opens = *letter == '[' || (*letter == '<' && letter > name);
        kept -= opens && !depth && kept - name >= 2 && starts_with(kept - 2, "::") ? 2 : 0;
        depth += opens;
        if (!depth)
            *kept++ = *letter;
        depth -= depth && (*letter == ']' || (*letter == '>' && letter[-1] != '-'));
    }
    *kept = '\0';
}

bool symbol_is_named(const char *symbol, const char *name) {
    if (strcmp(symbol, name) == 0)
        return true;
    /* Demangling is slow, and a mangled name spells out its last identifier. */
    const char *end = name + strcspn(name, "<"), *start = end;
    while (start > name && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    if (!memmem(symbol, strlen(symbol), start, (size_t)(end - start)))
        return false;
    char *spelt = source_name(symbol);
    bool is_named = strcmp(spelt, name) == 0;
    drop_arguments(spelt);
    static const char anonymous[] = "(anonymous namespace)::";
    const char *inner = strstr(spelt, anonymous);
    if (inner)
        memmove((char *)inner, inner + strlen(anonymous), strlen(inner + strlen(anonymous)) + 1);
    is_named |= strcmp(spelt, name) == 0;
    free(spelt);
    return is_named;
}
