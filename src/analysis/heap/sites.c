#include "analysis/heap/sites.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <xxhash.h>

/* Texts are interned. Without a line, calls are told apart by their address. */
static uint64_t site_key(enum block_kind kind, struct call_site place) {
    const struct source_frame *frame = place.frame;
    uint64_t parts[] = {kind, (uintptr_t)place.code->module, (uintptr_t)frame->function,
                        (uintptr_t)frame->file, frame->line ? frame->line : place.code->address};
    return XXH3_64bits(parts, sizeof parts);
}

static uint32_t add_origin(struct heap_model *model, struct heap_site **sites, struct int_map *known,
                           uint32_t index) {
    const struct origin *origin = &model->origins[index];
    struct call_site place = names_call_site(model->names, origin->stack);
    uint64_t key = site_key(origin->kind, place), number = int_map_get(known, key);
    if (!number) {
        arrput(*sites, ((struct heap_site){origin->kind, .place = place}));
        int_map_put(known, key, number = arrlenu(*sites));
    }
    struct heap_site *site = &(*sites)[number - 1];
    arrput(site->origins, index);
    for (size_t count = 0; count < HEAP_COUNTS; count++)
        site->counts[count] += origin->counts[count];
    return (uint32_t)number - 1;
}

/* Keeps the links in falling order. */
static void add_link(struct site_link **links, uint32_t site, uint64_t count) {
    size_t at = 0;
    while (at < arrlenu(*links) && (*links)[at].site != site)
        at++;
    if (at == arrlenu(*links))
        arrput(*links, ((struct site_link){site, 0}));
    struct site_link link = {site, (*links)[at].count + count};
    for (; at && (*links)[at - 1].count < link.count; at--)
        (*links)[at] = (*links)[at - 1];
    (*links)[at] = link;
}

struct heap_site *heap_sites(struct heap_model *model) {
    struct heap_site *sites = NULL;
    struct int_map known = {0};
    uint32_t *site_of = allocate(arrlenu(model->origins), sizeof *site_of);
    for (uint32_t i = 0; i < arrlenu(model->origins); i++)
        site_of[i] = add_origin(model, &sites, &known, i);
    for (size_t i = 0; sites && i < arrlenu(model->successions); i++) {
        const struct succession *succession = &model->successions[i];
        struct heap_site *taker = &sites[site_of[succession->taker]];
        add_link(succession->is_free ? &taker->released : &taker->replaced, site_of[succession->owner],
                 succession->count);
    }
    free(site_of);
    int_map_free(&known);
    return sites;
}

void heap_sites_free(struct heap_site *sites) {
    for (size_t i = 0; i < arrlenu(sites); i++) {
        arrfree(sites[i].origins);
        arrfree(sites[i].replaced);
        arrfree(sites[i].released);
    }
    arrfree(sites);
}

struct ranking {
    const struct heap_site *sites;
    enum heap_count count;
};

static int compare_sites(const void *left, const void *right, void *context) {
    const struct ranking *ranking = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    uint64_t a_count = ranking->sites[a].counts[ranking->count],
             b_count = ranking->sites[b].counts[ranking->count];
    if (a_count != b_count)
        return a_count > b_count ? -1 : 1;
    return (a > b) - (a < b);
}

uint32_t *heap_sites_ranked(const struct heap_site *sites, unsigned kinds, enum heap_count count) {
    uint32_t *ranked = NULL;
    for (uint32_t i = 0; i < arrlenu(sites); i++)
        if (kinds >> sites[i].kind & 1 && sites[i].counts[count])
            arrput(ranked, i);
    if (ranked)
        qsort_r(ranked, arrlenu(ranked), sizeof *ranked, compare_sites, &(struct ranking){sites, count});
    return ranked;
}

const struct origin *heap_site_main_origin(const struct heap_model *model, const struct heap_site *site,
                                           enum heap_count count) {
    const struct origin *best = &model->origins[site->origins[0]];
    for (size_t i = 1; i < arrlenu(site->origins); i++)
        if (model->origins[site->origins[i]].counts[count] > best->counts[count])
            best = &model->origins[site->origins[i]];
    return best;
}

uint64_t *heap_site_offsets(const struct heap_model *model, const struct heap_site *site) {
    uint64_t *sums = NULL, size = model->origins[site->origins[0]].block_size;
    for (size_t i = 0; i < arrlenu(site->origins); i++) {
        const struct origin *origin = &model->origins[site->origins[i]];
        if (!origin->offsets || origin->block_size != size) {
            arrfree(sums);
            return NULL;
        }
        for (size_t offset = 0; offset < size; offset++) {
            if (offset == arrlenu(sums))
                arrput(sums, 0);
            sums[offset] += origin->offsets[offset];
        }
    }
    return sums;
}
