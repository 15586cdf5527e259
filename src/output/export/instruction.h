/* What exports need to know of an instruction beyond the trace's own words. */
#pragma once

#include "base/int_map.h"
#include "memtick/memtick.h"

/* Numbered as ChampSim's own tracer does, where the simulator cares. 0 is none. */
enum { CHAMPSIM_SP = 6, CHAMPSIM_FLAGS = 25, CHAMPSIM_IP = 26 };

struct instruction_facts {
    uint8_t writes[2], reads[4];  /* registers, the most telling first */
    uint8_t accesses_per_element; /* of a repeated string instruction, or 0 */
    bool is_known;
};

/* `known` remembers the answers for one reader's code. */
struct instruction_facts instruction_facts(struct int_map *known, unsigned machine,
                                           const struct memtick_access *fetch);
