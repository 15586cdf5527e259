/* Questions about NUL-terminated text. They need no C library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What follows the prefix, or NULL if the text does not start with it. */
static inline const char *after_prefix(const char *text, const char *prefix) {
    for (; *prefix; prefix++, text++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static inline bool starts_with(const char *text, const char *prefix) {
    return after_prefix(text, prefix);
}
