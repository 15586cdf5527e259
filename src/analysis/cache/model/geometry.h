/* The shape of the simulated machine, and its settings by name. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum level { LEVEL_L1I, LEVEL_L1D, LEVEL_L2, LEVEL_LL, LEVEL_ITLB, LEVEL_DTLB, LEVEL_L2TLB, LEVEL_COUNT };
enum policy { POLICY_LRU, POLICY_PLRU, POLICY_BIT_PLRU, POLICY_FIFO, POLICY_LFU, POLICY_RRIP, POLICY_COUNT };
enum prefetcher { PREFETCH_NONE, PREFETCH_NEXT_LINE, PREFETCH_STRIDE, PREFETCHER_COUNT };

enum { CORE_LIMIT = 256, WAY_LIMIT = 4096 };

extern const char *const level_names[LEVEL_COUNT];
extern const char *const policy_names[POLICY_COUNT];
extern const char *const prefetcher_names[PREFETCHER_COUNT];

struct shape {
    uint64_t size; /* bytes of a cache, entries of a TLB; 0 if there is no such level */
    uint32_t ways;
    enum policy policy;
    bool inclusive;
    bool ways_chosen; /* by the user; if not, they give way to a size that they do not divide */
};

struct geometry {
    uint32_t cores; /* 0 gives each thread its own, up to CORE_LIMIT */
    uint32_t line_size, page_size;
    struct shape levels[LEVEL_COUNT];
    enum prefetcher prefetcher;
    bool coherent;
    bool classify_conflicts;
};

static inline bool is_tlb(enum level level) {
    return level >= LEVEL_ITLB;
}

/* A common desktop processor, for whatever the real one does not reveal. */
struct geometry geometry_generic(void);

/* Takes drcachesim's names, such as "L1D_size". Letter case makes no difference, nor does - for _. */
bool geometry_set(struct geometry *geometry, const char *name, const char *value, struct error *error);

/* Call after the last setting. Refuses an impossible geometry, naming the setting at fault. */
bool geometry_finish(struct geometry *geometry, struct error *error);

/* Lines or entries. */
uint64_t geometry_capacity(const struct geometry *geometry, enum level level);

/* Parsers for the value of the setting `name`. Quantities may end in K, M or G, then iB or B. */
bool parse_quantity(const char *name, const char *value, uint64_t *quantity, struct error *error);
bool parse_switch(const char *name, const char *value, bool *on, struct error *error);
bool is_same_name(const char *name, const char *other);
