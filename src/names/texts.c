#include "names/texts.h"

#include "base/memory.h"

#include <libiberty/demangle.h>
#include <stb_ds.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct text_entry {
    char *key;
    char value;
};

const char *texts_keep(struct texts *texts, const char *text) {
    if (!text)
        return NULL;
    if (!texts->table)
        sh_new_arena(texts->table);
    ptrdiff_t index = shputi(texts->table, (char *)text, 0);
    return texts->table[index].key;
}

const char *texts_take(struct texts *texts, char *text) {
    const char *kept = texts_keep(texts, text);
    free(text);
    return kept;
}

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

const char *texts_symbol(struct texts *texts, const char *symbol) {
    char *bare = format_text("%.*s", (int)strcspn(symbol, "@"), symbol);
    cut_clone_suffix(bare);
    char *demangled = cplus_demangle(bare, DMGL_AUTO);
    if (!demangled)
        return texts_take(texts, bare);
    free(bare);
    return texts_take(texts, demangled);
}

void texts_free(struct texts *texts) {
    shfree(texts->table);
}
