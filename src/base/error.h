/* Libraries describe a failure here and return it; only commands print. */
#pragma once

#include <stdbool.h>

struct error {
    char text[1024]; /* one line: the cause, then the remedy */
};

/* Always returns false, so that a caller can write `return fail(error, ...)`. */
bool fail(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#ifdef __clang_analyzer__ /* which sees one file at a time */
#define fail(...) (fail(__VA_ARGS__), false)
#endif
