/* Symbols as people write them. */
#pragma once

#include <stdbool.h>

/* Demangled, and without parameters, version or a compiler's suffix. The caller frees it. */
char *source_name(const char *symbol);

/* Whether `name` is the symbol, either as it stands or as source_name() gives it. */
bool symbol_is_named(const char *symbol, const char *name);
