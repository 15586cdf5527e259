/* dump's text format, on stdout. */
#pragma once

#include "memtick/memtick.h"

struct listing {
    const struct memtick_summary *clock;
    struct names *names;
    char **sources; /* an stb array by code handle, each made at first use */
};

void list_heading(const struct listing *listing);
void list_access(struct listing *listing, const struct memtick_thread *thread,
                 const struct memtick_access *access);
void list_event(const struct listing *listing, uint64_t tsc, uint32_t tid, const char *text);
void listing_free(struct listing *listing);
