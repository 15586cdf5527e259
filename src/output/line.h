/* Numbers as text, for listings too long to afford printf. Each returns the end of what it wrote. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Room for a row of eight numbers. */
enum { LINE_SIZE = 192 };

static inline char *put_hex(char *out, uint64_t value, int least_digits) {
    int digits = (67 - __builtin_clzll(value | 1)) / 4;
    digits = digits < least_digits ? least_digits : digits;
    for (int i = digits; i-- > 0; value >>= 4)
        out[i] = "0123456789abcdef"[value & 15];
    return out + digits;
}

static inline char *put_address(char *out, uint64_t value) {
    return put_hex(stpcpy(out, "0x"), value, 1);
}

static inline char *put_decimal(char *out, uint64_t value) {
    int digits = 1;
    for (uint64_t bound = 10; digits < 20 && value >= bound; bound *= 10)
        digits++;
    for (int i = digits; i-- > 0; value /= 10)
        out[i] = (char)('0' + value % 10);
    return out + digits;
}

static inline char *put_char(char *out, char character) {
    *out = character;
    return out + 1;
}

static inline void write_line(FILE *file, const char *start, char *end) {
    *end++ = '\n';
    fwrite_unlocked(start, 1, (size_t)(end - start), file);
}
