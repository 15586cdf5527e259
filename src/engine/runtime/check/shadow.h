/* Reads and writes the shadow that abi/shadow.h describes. The range must have one. */
#pragma once

#include "abi/shadow.h"
#include "engine/runtime/system.h"

#include <sys/mman.h>

typedef uint64_t any_word __attribute__((aligned(1), may_alias));

/* Most fills are shorter than a string instruction takes to start. */
static inline void fill_memory(uint8_t *to, uint8_t byte, size_t size) {
    if (size < 8 || size > 256) {
        fill_run(to, byte, size);
        return;
    }
    for (size_t i = 0; i < size - 8; i += 8)
        *(volatile any_word *)(to + i) = byte * EVERY_BYTE;
    *(any_word *)(to + size - 8) = byte * EVERY_BYTE;
}

static inline void shadow_allow(uint64_t address, size_t size) {
    fill_memory(shadow_of(address), 0, size);
}

static inline void shadow_forbid(uint64_t address, size_t size) {
    fill_memory(shadow_of(address), SHADOW_FORBIDDEN, size);
}

static inline void shadow_make_fresh(uint64_t address, size_t size) {
    fill_memory(shadow_of(address), SHADOW_FRESH, size);
}

/* Maps zeros that cost nothing until they are used. `placement` is MAP_FIXED or MAP_FIXED_NOREPLACE. */
bool reserve_pages(uint64_t start, uint64_t size, int placement);

/* Like shadow_allow, but gives back the memory that the marks took. */
void shadow_forget(uint64_t address, size_t size);

/* Like shadow_forbid, and takes no memory. Only shadow_forget may change these marks. */
void shadow_forbid_many(uint64_t address, size_t size);

/* Like shadow_make_fresh, and takes memory only as the marks are changed. The first readies it. */
void prepare_fresh_pattern(void);
void shadow_make_many_fresh(uint64_t address, size_t size);

/* How many of the bytes come before the first whose code has any of these bits. */
static inline size_t shadow_span(uint64_t address, size_t size, uint8_t bits) {
    const uint8_t *shadow = shadow_of(address);
    size_t done = 0;
    for (const any_word *words = (const any_word *)shadow; size - done >= 32; words += 4, done += 32)
        if ((words[0] | words[1] | words[2] | words[3]) & bits * EVERY_BYTE)
            break;
    while (size - done >= 8 && !(*(const any_word *)(shadow + done) & bits * EVERY_BYTE))
        done += 8;
    while (done < size && !(shadow[done] & bits))
        done++;
    return done;
}

static inline size_t shadow_allowed(uint64_t address, size_t size) {
    return shadow_span(address, size, SHADOW_FORBIDDEN);
}
