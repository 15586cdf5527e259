/* A finished model's origins, merged by the line that called the allocator. Arrays are stb_ds's. */
#pragma once

#include "analysis/heap/model.h"

struct site_link {
    uint32_t site;
    uint64_t count;
};

struct heap_site {
    enum block_kind kind;
    struct call_site place;
    uint64_t counts[HEAP_COUNTS];
    uint32_t *origins;
    struct site_link *replaced, *released; /* whose blocks it reallocated, and freed; most first */
};

struct heap_site *heap_sites(struct heap_model *model);
void heap_sites_free(struct heap_site *sites);

/* The indices of the sites of these kinds (a mask) where the count is not 0, highest first. */
uint32_t *heap_sites_ranked(const struct heap_site *sites, unsigned kinds, enum heap_count count);

/* The site's call stack with the highest count. */
const struct origin *heap_site_main_origin(const struct heap_model *model, const struct heap_site *site,
                                           enum heap_count count);

/* Accesses to each byte of its blocks, if they all have one small size; else NULL. */
uint64_t *heap_site_offsets(const struct heap_model *model, const struct heap_site *site);
