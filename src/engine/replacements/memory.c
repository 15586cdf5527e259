/* Routines that take a size. */
#include "engine/replacements/common.h"

typedef uint64_t word __attribute__((aligned(1), may_alias));

INLINE void check_room(size_t size, size_t room) {
    if (size <= room)
        return;
    if (replacement_imports[IMPORT_OVERFLOW])
        ((void (*)(void))replacement_imports[IMPORT_OVERFLOW])();
    __builtin_trap();
}

/* Compilers assign a struct to itself with memcpy. */
INLINE char *copy(char *to, const char *from, size_t size) {
    if (to != from)
        check_overlap(to, size, from, size, size);
    move_bytes(to, from, size);
    return to;
}

INLINE int compare(const char *one, const char *other, size_t size) {
    for (; size > 8 && *(const word *)one == *(const word *)other; size -= 8) {
        one += 8;
        other += 8;
    }
    for (size_t i = 0; i < size; i++)
        if (one[i] != other[i])
            return (uint8_t)one[i] - (uint8_t)other[i];
    return 0;
}

INLINE const char *find(const char *text, int32_t wanted, size_t size, size_t width) {
    size_t index = find_either(text, wanted, wanted, size, width);
    return index < size ? text + index * width : NULL;
}

REPLACEMENT(void *, memcpy, char *to, const char *from, size_t size) {
    return copy(to, from, size);
}

REPLACEMENT(void *, __memcpy_chk, char *to, const char *from, size_t size, size_t room) {
    check_room(size, room);
    return copy(to, from, size);
}

REPLACEMENT(void *, mempcpy, char *to, const char *from, size_t size) {
    return copy(to, from, size) + size;
}

REPLACEMENT(void *, __mempcpy_chk, char *to, const char *from, size_t size, size_t room) {
    check_room(size, room);
    return copy(to, from, size) + size;
}

REPLACEMENT(void *, memmove, char *to, const char *from, size_t size) {
    move_bytes(to, from, size);
    return to;
}

REPLACEMENT(void *, __memmove_chk, char *to, const char *from, size_t size, size_t room) {
    check_room(size, room);
    move_bytes(to, from, size);
    return to;
}

REPLACEMENT(void *, memset, char *to, int byte, size_t size) {
    fill_bytes(to, byte, size);
    return to;
}

REPLACEMENT(void *, __memset_chk, char *to, int byte, size_t size, size_t room) {
    check_room(size, room);
    fill_bytes(to, byte, size);
    return to;
}

REPLACEMENT(void *, wmemset, int32_t *to, int32_t value, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = value;
    return to;
}

REPLACEMENT(int, memcmp, const char *one, const char *other, size_t size) {
    return compare(one, other, size);
}

REPLACEMENT(int, __memcmpeq, const char *one, const char *other, size_t size) {
    return compare(one, other, size);
}

REPLACEMENT(int, wmemcmp, const int32_t *one, const int32_t *other, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (one[i] != other[i])
            return one[i] < other[i] ? -1 : 1;
    return 0;
}

REPLACEMENT(const void *, memchr, const char *text, int byte, size_t size) {
    return find(text, (uint8_t)byte, size, 1);
}

REPLACEMENT(const void *, rawmemchr, const char *text, int byte) {
    return find(text, (uint8_t)byte, SIZE_MAX, 1);
}

REPLACEMENT(const void *, wmemchr, const char *text, int32_t wanted, size_t count) {
    return find(text, wanted, count, sizeof wanted);
}

REPLACEMENT(const void *, memrchr, const char *text, int byte, size_t size) {
    while (size--)
        if (text[size] == (char)byte)
            return text + size;
    return NULL;
}
