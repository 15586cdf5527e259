#include "base/size.h"

#include <ctype.h>
#include <string.h>

static const char units[] = "KMGTPE";

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Reads a decimal number as `digits / scale`, and returns its end or NULL. */
static const char *read_number(const char *text, uint64_t *digits, uint64_t *scale) {
    bool in_fraction = false, any = false;
    *digits = 0;
    *scale = 1;
    for (;; text++) {
        if (*text == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)*text))
            return any ? text : NULL;
        any = true;
        if (__builtin_mul_overflow(*digits, 10, digits) ||
            __builtin_add_overflow(*digits, *text - '0', digits) ||
            (in_fraction && __builtin_mul_overflow(*scale, 10, scale)))
            return NULL;
    }
}

static const char *read_unit(const char *text, unsigned *shift) {
    const char *unit = *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
    *shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    if (unit)
        text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
    return tolower((unsigned char)*text) == 'b' ? text + 1 : text;
}

bool parse_size(const char *text, uint64_t *bytes) {
    uint64_t digits = 0, scale = 1;
    unsigned shift = 0;
    text = read_number(skip_spaces(text), &digits, &scale);
    if (!text || *skip_spaces(read_unit(skip_spaces(text), &shift)))
        return false;
    unsigned __int128 value = ((unsigned __int128)digits << shift) / scale;
    if (value > UINT64_MAX || (shift == 0 && digits % scale))
        return false;
    *bytes = (uint64_t)value;
    return true;
}
