/* Keeps one copy of each text, so that equal texts are equal pointers. */
#pragma once

struct texts {
    struct text_entry *table;
};

const char *texts_keep(struct texts *texts, const char *text); /* NULL stays NULL */
const char *texts_take(struct texts *texts, char *text);       /* also frees `text` */

/* A linker's symbol as its author wrote it: demangled, without parameters, version or clone suffix. */
const char *texts_symbol(struct texts *texts, const char *symbol);

void texts_free(struct texts *texts);
