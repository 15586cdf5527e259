/*
 * While a machine lends its lower levels (see struct lower), no fetch can affect a data request. So it can
 * lend its one core's L1I and ITLB too. Fetches are then only noted, beside the page of outcomes, and whoever
 * settles that page carries them out and merges their outcomes in. That needs AVX2.
 *
 * The machine takes the code side back by itself when the strand changes.
 */
#pragma once

#include "cachesim/machine.h"

/* A note stands for a known fetch, or is SPELT_OUT and followed by a struct spelt_fetch. */
enum { SPELT_OUT = 0 };

/* A page is turned when it has the first so many notes. The second more can be written without a check. */
enum { PAGE_NOTES = 1 << 16, NOTE_ROOM = 1 << 18 };

struct fetch_page {
    size_t count;
    /* For each outcome, the low half of the next note's address, plus 1. Or 0 if it is as for the one before. */
    uint32_t positions[PAGE_OUTCOMES];
    uint32_t notes[PAGE_NOTES + NOTE_ROOM];
};

/* A page's outcomes, with those of its fetches among them. It is valid until the next call. */
struct merged_page {
    struct outcome *outcomes;
    size_t count;
    const uint32_t *insertions; /* for each that was added, the index of the original that it precedes */
    size_t insertion_count;
};

/* After machine_enter. Returns whether the code side is now lent. That is for one space in a machine's life. */
bool machine_lend_code(struct machine *machine);
void machine_take_code_back(struct machine *machine);

/* Whether the fetches of these bytes can be made known, of which there are at most `count`. */
bool can_know_fetches(struct machine *machine, uint64_t address, uint64_t size, uint32_t count);

/* For a fetch from the line that starts at `address`. Returns its note. */
uint32_t make_fetch_known(struct machine *machine, uint64_t address, uint32_t site);

/* For whoever settles, before machine_settle. It leaves the fetch page blank. */
struct merged_page machine_merge_fetches(struct machine *machine, struct fetch_page *page,
                                         struct outcome *outcomes, size_t count);
