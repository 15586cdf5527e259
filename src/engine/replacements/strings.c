/* Routines that stop at a terminator, for narrow and wide characters. */
#include "engine/replacements/common.h"

#include <locale.h>

enum { NARROW = 1, WIDE = 4 };

INLINE const char *find_first(const char *text, int32_t wanted, size_t width) {
    size_t index = find_either(text, wanted, 0, SIZE_MAX, width);
    return character(text, index, width) == wanted ? text + index * width : NULL;
}

INLINE const char *find_last(const char *text, int32_t wanted, size_t width) {
    size_t index = length_of(text, SIZE_MAX, width) + 1;
    while (index--)
        if (character(text, index, width) == wanted)
            return text + index * width;
    return NULL;
}

INLINE int compare(const void *one, const void *other, size_t limit, size_t width) {
    for (size_t i = 0; i < limit; i++) {
        int32_t left = character(one, i, width), right = character(other, i, width);
        if (left != right || !left)
            return width == NARROW ? left - right : (left > right) - (left < right);
    }
    return 0;
}

INLINE int lower(const int *table, int letter) {
    return table ? table[letter] : letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

INLINE int compare_folded(const uint8_t *one, const uint8_t *other, size_t limit, const int *table) {
    for (size_t i = 0; i < limit; i++) {
        int difference = lower(table, one[i]) - lower(table, other[i]);
        if (difference || !one[i])
            return difference;
    }
    return 0;
}

/* A static program that lacks the function has no locale but C. */
INLINE const int *current_table(void) {
    const int **(*locate)(void) = (const int **(*)(void))replacement_imports[IMPORT_TOLOWER_TABLE];
    return locate ? *locate() : NULL;
}

/* The length of the start of `text` whose characters all are, or all are not, in `set`. */
INLINE size_t span(const uint8_t *text, const uint8_t *set, bool inside) {
    uint64_t members[4] = {!inside};
    for (; *set; set++)
        members[*set / 64] |= UINT64_C(1) << *set % 64;
    size_t length = 0;
    while ((members[text[length] / 64] >> text[length] % 64 & 1) == inside)
        length++;
    return length;
}

/* The copies return where the text ends. */
INLINE char *copy(char *to, const char *from, size_t width) {
    size_t size = (length_of(from, SIZE_MAX, width) + 1) * width;
    check_overlap(to, size, from, size, 0);
    move_bytes(to, from, size);
    return to + size - width;
}

INLINE char *copy_padded(char *to, const char *from, size_t limit, size_t width) {
    size_t length = length_of(from, limit, width), touched = (length + (length < limit)) * width;
    check_overlap(to, limit * width, from, touched, limit);
    move_bytes(to, from, length * width);
    fill_bytes(to + length * width, 0, (limit - length) * width);
    return to + length * width;
}

INLINE char *append(char *to, const char *from, size_t limit, size_t width) {
    size_t kept = length_of(to, SIZE_MAX, width) * width, added = length_of(from, limit, width) * width;
    check_overlap(to, kept + added + width, from, added, limit == SIZE_MAX ? 0 : limit);
    move_bytes(to + kept, from, added);
    fill_bytes(to + kept + added, 0, width);
    return to;
}

/* The routines that come in both widths. */
#define REPLACEMENTS(prefix, end_prefix, type, width)                                  \
    REPLACEMENT(size_t, prefix##len, const char *text) {                               \
        return length_of(text, SIZE_MAX, width);                                       \
    }                                                                                  \
    REPLACEMENT(size_t, prefix##nlen, const char *text, size_t limit) {                \
        return length_of(text, limit, width);                                          \
    }                                                                                  \
    REPLACEMENT(const char *, prefix##chr, const char *text, int32_t wanted) {         \
        return find_first(text, (type)wanted, width);                                  \
    }                                                                                  \
    REPLACEMENT(const char *, prefix##rchr, const char *text, int32_t wanted) {        \
        return find_last(text, (type)wanted, width);                                   \
    }                                                                                  \
    REPLACEMENT(int, prefix##cmp, const char *one, const char *other) {                \
        return compare(one, other, SIZE_MAX, width);                                   \
    }                                                                                  \
    REPLACEMENT(int, prefix##ncmp, const char *one, const char *other, size_t limit) { \
        return compare(one, other, limit, width);                                      \
    }                                                                                  \
    REPLACEMENT(char *, prefix##cpy, char *to, const char *from) {                     \
        copy(to, from, width);                                                         \
        return to;                                                                     \
    }                                                                                  \
    REPLACEMENT(char *, prefix##ncpy, char *to, const char *from, size_t limit) {      \
        copy_padded(to, from, limit, width);                                           \
        return to;                                                                     \
    }                                                                                  \
    REPLACEMENT(char *, end_prefix##cpy, char *to, const char *from) {                 \
        return copy(to, from, width);                                                  \
    }                                                                                  \
    REPLACEMENT(char *, end_prefix##ncpy, char *to, const char *from, size_t limit) {  \
        return copy_padded(to, from, limit, width);                                    \
    }                                                                                  \
    REPLACEMENT(char *, prefix##cat, char *to, const char *from) {                     \
        return append(to, from, SIZE_MAX, width);                                      \
    }                                                                                  \
    REPLACEMENT(char *, prefix##ncat, char *to, const char *from, size_t limit) {      \
        return append(to, from, limit, width);                                         \
    }

REPLACEMENTS(str, stp, uint8_t, NARROW)
REPLACEMENTS(wcs, wcp, int32_t, WIDE)

REPLACEMENT(const char *, strchrnul, const char *text, int wanted) {
    return text + find_either(text, (uint8_t)wanted, 0, SIZE_MAX, NARROW);
}

REPLACEMENT(const char *, strstr, const char *text, const char *wanted) {
    for (; *wanted && (text = find_first(text, (uint8_t)*wanted, NARROW)); text++) {
        size_t length = 1;
        while (wanted[length] && wanted[length] == text[length])
            length++;
        if (!wanted[length] || !text[length])
            return wanted[length] ? NULL : text;
    }
    return text;
}

REPLACEMENT(size_t, strspn, const uint8_t *text, const uint8_t *set) {
    return span(text, set, true);
}

REPLACEMENT(size_t, strcspn, const uint8_t *text, const uint8_t *set) {
    return span(text, set, false);
}

REPLACEMENT(const uint8_t *, strpbrk, const uint8_t *text, const uint8_t *set) {
    text += span(text, set, false);
    return *text ? text : NULL;
}

REPLACEMENT(int, strcasecmp, const uint8_t *one, const uint8_t *other) {
    return compare_folded(one, other, SIZE_MAX, current_table());
}

REPLACEMENT(int, strncasecmp, const uint8_t *one, const uint8_t *other, size_t limit) {
    return compare_folded(one, other, limit, current_table());
}

REPLACEMENT(int, strcasecmp_l, const uint8_t *one, const uint8_t *other, locale_t locale) {
    return compare_folded(one, other, SIZE_MAX, locale->__ctype_tolower);
}

REPLACEMENT(int, strncasecmp_l, const uint8_t *one, const uint8_t *other, size_t limit, locale_t locale) {
    return compare_folded(one, other, limit, locale->__ctype_tolower);
}
