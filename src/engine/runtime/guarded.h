/* Access to the program's memory. Each call returns false if it faults. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool guarded_copy(void *to, const void *from, size_t size);
bool read_word(uint64_t address, uint64_t *value);
bool read_text(char *to, uint64_t address, size_t limit); /* also false if the NUL lies past the limit */

static inline bool read_program(void *to, uint64_t address, size_t size) {
    return guarded_copy(to, (const void *)address, size);
}

static inline bool write_program(uint64_t address, const void *from, size_t size) {
    return guarded_copy((void *)address, from, size);
}

/* A fault between the first two goes on at the third. */
extern const char guarded_start[], guarded_end[], guarded_failure[];
