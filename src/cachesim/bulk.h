/*
 * For code that misses often. A test for a key is then a mispredicted branch, and the search for a victim
 * waits behind it. So data requests are only queued, and go through the first level and its TLB a few
 * thousand at a time, in passes that do not branch on what they find. Fetches still go by keys.
 *
 * That needs AVX-512. Meanwhile the core's data side `is_sorted`: see sorted.c.
 */
#pragma once

#include "cachesim/machine.h"

struct core;

/* The note is the high half of a request, with the site in the bits that it can spare. */
struct __attribute__((packed)) queued {
    uint64_t address;
    uint32_t note;
};

enum { QUEUED_SITE_LIMIT = 1 << 23 };

static inline uint32_t queued_note(request what, uint32_t site) {
    return (uint32_t)((what & ~REQUEST_PLACE_MASK & ~REQUEST_ADDRESS_MASK) >> 32) | (site & UINT16_MAX) |
           site >> 16 << (REQUEST_PLACE_SHIFT - 32);
}

/* What has been costly so far. */
struct bulk_effort {
    uint64_t foreign_parts;  /* in regions that are not the core's own */
    uint64_t parts_by_hand;  /* that needed a slower pass */
};

struct bulk {
    struct queued *next, *queue; /* requests of the core that entered the machine last */
    struct machine *machine;
    struct bulk_effort effort;
    struct portion *portion;
    struct page_marks *page_marks;
};

/* NULL if the machine or this processor does not suit. `room` is how many requests may be queued after a call
 * of bulk_make_room. */
struct bulk *bulk_create(struct machine *machine, size_t room);
void bulk_destroy(struct bulk *bulk);

/* Carries out what is queued. It must be called before anything else uses the machine, but for a fetch that
 * has a key. */
void bulk_drain(struct bulk *bulk);
void bulk_make_room(struct bulk *bulk);

/* Like machine_run, after machine_enter. No site reaches QUEUED_SITE_LIMIT. */
void bulk_add(struct bulk *bulk, const struct strand *strand, size_t count);

/* Queues elements in a row, like the first, whose size is a power of two: one for each bit of the mask. */
void bulk_add_elements(struct bulk *bulk, request first, uint32_t site, uint64_t mask);
