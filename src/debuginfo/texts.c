#include "debuginfo/texts.h"

#include "elf/spelling.h"

#include <stb_ds.h>
#include <stdlib.h>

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

const char *texts_symbol(struct texts *texts, const char *symbol) {
    return texts_take(texts, source_name(symbol));
}

void texts_free(struct texts *texts) {
    shfree(texts->table);
}
