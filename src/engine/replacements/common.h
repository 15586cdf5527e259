/*
 * Replacements for the C library's string routines. They run as part of the program, translated and checked
 * like any other code, and differ from the originals in reading no more than their result depends on.
 *
 * The runtime lets off one kind of access, in routines other than the mem* copies: a load of eight bytes or
 * more whose first byte is addressable. A routine that makes one goes over its last range again bytewise.
 * Everything is inlined, so that a pc tells which routine it is in.
 */
#pragma once

#include "abi/replacements.h"
#include "native/replacements.h"

#include <stddef.h>

#define INLINE static inline __attribute__((always_inline))

/* A pointer that is left in a scratch register would hide a leak, and undefined bits there would slow its
 * next user. */
#if __has_attribute(zero_call_used_regs)
#define CLEARS_REGISTERS __attribute__((zero_call_used_regs("used")))
#else
#define CLEARS_REGISTERS
#endif

/* Declares and starts the replacement for `name`. */
#define REPLACEMENT(type, name, ...)                       \
    CLEARS_REGISTERS type replacement_##name(__VA_ARGS__); \
    type replacement_##name(__VA_ARGS__)

extern uint64_t replacement_imports[IMPORT_COUNT] __attribute__((visibility("hidden")));

/* `shown` is the routine's size argument, or 0 if it has none. */
INLINE void check_overlap(const void *to, size_t to_size, const void *from, size_t from_size, size_t shown) {
    if (__builtin_expect(
            (uintptr_t)to - (uintptr_t)from >= from_size && (uintptr_t)from - (uintptr_t)to >= to_size, 1))
        return;
    uint64_t request[6] = {REQUEST_OVERLAP, (uintptr_t)to, (uintptr_t)from, shown};
    if (to_size && from_size)
        send_client_request(request);
}

/* Past this, one check of the whole range by the runtime costs less than a check of each piece. */
enum { LONG_RUN = 512 };

/* Moves from 1 to 2 pieces, which may overlap. */
#define MOVE_ENDS(type, to, from, size)                                                                \
    do {                                                                                               \
        typedef type piece __attribute__((aligned(1), may_alias));                                     \
        piece first = *(const piece *)(from), last = *(const piece *)((from) + (size) - sizeof(type)); \
        *(piece *)(to) = first;                                                                        \
        *(piece *)((to) + (size) - sizeof(type)) = last;                                               \
    } while (0)

INLINE chunk_16 load_16(const char *from) {
    return *(const chunk_16 *)from;
}

INLINE void store_16(char *to, chunk_16 value) {
    *(chunk_16 *)to = value;
}

INLINE void move_many(char *to, const char *from, size_t size) {
    if ((uintptr_t)to - (uintptr_t)from < size) {
        chunk_16 first = load_16(from);
        for (; size > 16; size -= 16)
            store_16(to + size - 16, load_16(from + size - 16));
        store_16(to, first);
    } else if (size >= LONG_RUN && (uintptr_t)from - (uintptr_t)to >= 64) { /* else it goes bytewise */
        copy_run(to, from, size);
    } else {
        chunk_16 last = load_16(from + size - 16);
        for (; size > 16; size -= 16, to += 16, from += 16)
            store_16(to, load_16(from));
        store_16(to + size - 16, last);
    }
}

INLINE void move_bytes(char *to, const char *from, size_t size) {
    if (size > 32)
        move_many(to, from, size);
    else if (size >= 16)
        MOVE_ENDS(chunk_16, to, from, size);
    else if (size >= 8)
        MOVE_ENDS(uint64_t, to, from, size);
    else if (size >= 4)
        MOVE_ENDS(uint32_t, to, from, size);
    else if (size >= 2)
        MOVE_ENDS(uint16_t, to, from, size);
    else if (size)
        *to = *from;
}

INLINE void fill_bytes(char *to, int byte, size_t size) {
    if (size >= LONG_RUN) {
        fill_run(to, byte, size);
    } else if (size >= 16) {
        chunk_16 bytes = (chunk_16){0} + (char)byte;
        for (; size > 16; size -= 16, to += 16)
            store_16(to, bytes);
        store_16(to + size - 16, bytes);
    } else {
        while (size--)
            *to++ = (char)byte;
    }
}

/* Character `index` of a string whose characters have `width` bytes. */
INLINE int32_t character(const void *text, size_t index, size_t width) {
    return width == 1 ? ((const uint8_t *)text)[index] : ((const int32_t *)text)[index];
}

INLINE bool chunk_holds(const char *chunk, int32_t one, int32_t other) {
    chunk_16 bytes = load_16(chunk);
    return any_is_set((chunk_16)((bytes == (char)one) | (bytes == (char)other)));
}

/* The index of the first character that is `one` or `other`, or else `limit`. Short strings go bytewise,
 * which is quicker than asking the runtime about a chunk that passes their end. */
INLINE size_t find_either(const void *text, int32_t one, int32_t other, size_t limit, size_t width) {
    size_t first_chunk = width == 1 ? 16 + -(uintptr_t)text % 16 : SIZE_MAX;
    for (size_t index = 0; index < limit; index++) {
        if (index == first_chunk)
            while (limit - index > 16 && !chunk_holds((const char *)text + index, one, other))
                index += 16;
        int32_t found = character(text, index, width);
        if (found == one || found == other)
            return index;
    }
    return limit;
}

INLINE size_t length_of(const void *text, size_t limit, size_t width) {
    return find_either(text, 0, 0, limit, width);
}
