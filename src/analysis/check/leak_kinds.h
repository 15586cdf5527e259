/* The names of the kinds of leak, and sets of them as flags and suppression files write them. */
#pragma once

#include "abi/check.h"

#include <stddef.h>

enum { ALL_LEAK_KINDS = (1 << LEAK_KINDS) - 1 };

extern const char *const leak_kind_names[LEAK_KINDS];   /* "definite" */
extern const char *const leak_kind_phrases[LEAK_KINDS]; /* "definitely lost" */

/* Reads "all", "none" or some of the names between commas. Name N sets bit N. */
bool parse_name_set(const char *text, const char *const *names, size_t count, uint8_t *set);
