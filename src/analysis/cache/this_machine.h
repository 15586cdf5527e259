#pragma once

#include "analysis/cache/model/geometry.h"

/* The caches and TLBs of the processor that memtick runs on, with generic ones for what it does not reveal.
 */
struct geometry this_machine_geometry(void);

/* Does nothing if the size or the ways are 0, or make no sense. */
void set_shape(struct geometry *geometry, enum level level, uint64_t size, uint64_t ways);

/* The architecture's. It sets the shapes of the TLBs that the processor describes. */
void read_tlbs(struct geometry *geometry);
