/* Byte counts as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes "4096", "48k", "48 KiB", "1.5MB" or "2G", in any letter case. Every unit is a power of 1024.
 * Refuses signs, parts of a byte and what does not fit. */
bool parse_size(const char *text, uint64_t *bytes);
