#pragma once

#include "analysis/cache/model/geometry.h"

/* The caches and TLBs of the processor that memtick runs on, with generic ones for what it does not reveal.
 */
struct geometry this_machine_geometry(void);
