/* The model of docs/sim.md, written as plainly as possible: the judge of the tuned one. */
#pragma once

#include "analysis/cache/model/machine.h"

enum { PLAIN_CORES = 6, PLAIN_SPACES = 2, PLAIN_BYTES = 1 << 17 };

/* In every space, addresses from here on are one shared mapping. */
enum { PLAIN_SHARED_FROM = PLAIN_BYTES / 4 * 3 };

struct plain_machine;

struct plain_machine *plain_create(const struct geometry *geometry);
void plain_destroy(struct plain_machine *machine);

/* Spaces count from 1. Addresses lie in the first PLAIN_BYTES; prefetches may go beyond them. */
void plain_access(struct plain_machine *machine, unsigned core, unsigned space, request what, uint32_t site);

const struct machine_counts *plain_counts(const struct plain_machine *machine);
