#include "analysis/cache/attribution.h"

#include "base/arrays.h"
#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

uint64_t misses_by(const struct misses *misses, enum cause cause) {
    if (cause != CAUSE_CAPACITY)
        return misses->by[cause];
    uint64_t rest = misses->at[LEVEL_L1I] + misses->at[LEVEL_L1D];
    for (enum cause other = 0; other < CAUSE_COUNT; other++)
        rest -= other == CAUSE_CAPACITY ? 0 : misses->by[other];
    return rest;
}

void misses_add(struct misses *sum, const struct misses *more) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        sum->at[level] += more->at[level];
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        sum->by[cause] += more->by[cause];
}

void attribution_define_path(struct attribution *attribution, const struct path_definition *definition) {
    const struct memtick_path *path = definition->path;
    uint64_t bias = definition->bias, pc = path->address + bias;
    uint32_t space = definition->space, first = (uint32_t)arrlenu(attribution->instruction_codes), at = 0;
    for (uint32_t i = 0; i < path->instruction_count; i++)
        arrput(attribution->instruction_codes,
               names_code_at(attribution->names, space, path->instructions[i].address + bias));
    /* A fetch is charged to the instruction that holds its first byte. */
    for (uint32_t i = 0; i < definition->fetch_count; i++, pc = (pc / FETCH_SIZE + 1) * FETCH_SIZE) {
        while (at + 1 < path->instruction_count && path->instructions[at + 1].address + bias <= pc)
            at++;
        arrput(attribution->site_codes, path->instruction_count
                                            ? attribution->instruction_codes[first + at]
                                            : names_code_at(attribution->names, space, pc));
    }
    arrput(attribution->paths,
           ((struct traced_path){path, first, (uint32_t)arrlenu(attribution->site_codes)}));
    for (const struct memtick_site *site = path->sites; site < path->sites + path->site_count; site++)
        arrput(attribution->site_codes,
               site->after && site->after <= path->instruction_count
                   ? attribution->instruction_codes[first + site->after - 1]
                   : names_code_at(attribution->names, space, site->instruction + bias));
    while (arrlenu(attribution->site_tallies) < arrlenu(attribution->site_codes))
        arrput(attribution->site_tallies, NULL);
}

void attribution_start_thread(struct attribution *attribution, const struct memtick_record *start) {
    bool continues = start->continues && start->parent && start->parent < arrlenu(attribution->threads);
    uint32_t earlier = continues ? attribution->threads[start->parent].counted_as : 0;
    extend_to(attribution->threads, start->thread);
    attribution->threads[start->thread] =
        (struct thread_tally){start->pid, start->tid, .counted_as = earlier ? earlier : start->thread};
}

__attribute__((noinline)) static struct misses *find_tally(struct attribution *attribution, uint32_t site) {
    code_handle code = attribution->site_codes[site];
    extend_to(attribution->codes, code);
    if (!attribution->codes[code])
        attribution->codes[code] = allocate(1, sizeof(struct misses));
    return attribution->site_tallies[site] = attribution->codes[code];
}

/* What all of one thread's results in a row have in common. */
struct source {
    uint32_t thread, space;
    struct misses *misses;
    uint64_t stamp; /* a place that was looked up holds while this is the same; it has the thread too */
    uint32_t salt;  /* keeps threads' recent places apart */
};

static inline struct source latest_source(struct attribution *attribution) {
    uint32_t thread = attribution->requester.requester.thread, space = attribution->requester.requester.space;
    extend_to(attribution->threads, thread);
    return (struct source){thread, space, &attribution->threads[thread].misses,
                           (attribution->epochs->blocks + attribution->epochs->layout) << 32 | thread,
                           thread * 1237};
}

__attribute__((noinline)) static struct data_place look_up_place(struct attribution *attribution,
                                                                 uint32_t space, uint64_t address) {
    struct data_place place = names_data_at(attribution->names, space, address);
    extend_to(attribution->objects, place.object);
    attribution->objects[place.object].owner = names_owner(attribution->names, place.object);
    if (place.size > attribution->objects[place.object].size)
        attribution->objects[place.object].size = place.size;
    return place;
}

static inline const struct data_place *place_of(struct attribution *attribution, struct source source,
                                                uint32_t site, uint64_t address) {
    struct recent_place *recent = &attribution->recent[(site + source.salt) % RECENT_PLACES];
    if (recent->stamp != source.stamp || address - recent->place.sure_start >= recent->place.sure_size)
        *recent = (struct recent_place){look_up_place(attribution, source.space, address), source.stamp};
    return &recent->place;
}

__attribute__((noinline)) static void count_field(struct object_tally *object, uint64_t offset,
                                                  uint32_t size) {
    extend_to(object->fields, offset);
    object->fields[offset].misses++;
    object->fields[offset].size = size;
}

static inline void count_misses(const struct access_result *result, struct misses *code,
                                struct misses *thread, struct misses *object, enum level first,
                                enum level tlb) {
    /* Added without branches, since which levels missed cannot be predicted. */
    const enum level common[] = {first, LEVEL_L2, tlb};
    unsigned missed = result->missed;
#pragma GCC unroll 3
    for (size_t i = 0; i < COUNT_OF(common); i++) {
        unsigned count = missed >> common[i] & 1;
        code->at[common[i]] += count;
        thread->at[common[i]] += count;
        object->at[common[i]] += count;
    }
    for (unsigned levels = missed & (1 << LEVEL_LL | 1 << LEVEL_L2TLB); levels; levels &= levels - 1) {
        size_t level = (size_t)__builtin_ctz(levels);
        code->at[level]++;
        thread->at[level]++;
        object->at[level]++;
    }
    if (result->cause != CAUSE_CAPACITY && result->missed & (1 << LEVEL_L1I | 1 << LEVEL_L1D)) {
        code->by[result->cause]++;
        thread->by[result->cause]++;
        object->by[result->cause]++;
    }
}

enum { SUBTOTAL_BITS = 9 };

/* Which bits of its stamp a subtotal counts on. */
#define FOR_DATA UINT64_MAX
#define FOR_FETCHES UINT32_MAX

/* One in each level's field, and the factor that moves a level's bit there. */
#define SUBTOTAL_ONES (((UINT64_C(1) << SUBTOTAL_BITS * LEVEL_COUNT) - 1) / ((1 << SUBTOTAL_BITS) - 1))
#define SUBTOTAL_SPREAD \
    (((UINT64_C(1) << (SUBTOTAL_BITS - 1) * LEVEL_COUNT) - 1) / ((1 << (SUBTOTAL_BITS - 1)) - 1))

static void charge_subtotal(struct attribution *attribution, struct subtotal *subtotal) {
    struct misses *code = attribution->site_tallies[subtotal->site],
                  *thread = &attribution->threads[(uint32_t)subtotal->stamp].misses;
    struct misses *object = subtotal->stamp_bits == FOR_FETCHES
                                ? &attribution->of_no_object
                                : &attribution->objects[subtotal->object].misses;
#pragma GCC unroll 8
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        uint64_t count = subtotal->counts >> SUBTOTAL_BITS * level & ((1 << SUBTOTAL_BITS) - 1);
        code->at[level] += count;
        thread->at[level] += count;
        object->at[level] += count;
    }
    subtotal->counts = 0;
}

void attribution_close_subtotals(struct attribution *attribution) {
    for (struct subtotal *subtotal = attribution->subtotals;
         subtotal < attribution->subtotals + RECENT_PLACES; subtotal++)
        if (subtotal->counts)
            charge_subtotal(attribution, subtotal);
}

static inline struct subtotal *subtotal_of(struct subtotal *subtotals, uint32_t salt, uint32_t site) {
    return &subtotals[(site + salt) % RECENT_PLACES];
}

static inline void open_subtotal(struct attribution *attribution, struct source source,
                                 struct subtotal opened) {
    struct subtotal *subtotal = subtotal_of(attribution->subtotals, source.salt, opened.site);
    opened.stamp = source.stamp;
    bool is_half_full = subtotal->counts & SUBTOTAL_ONES << (SUBTOTAL_BITS - 2);
    if (subtotal->site == opened.site && (uint32_t)subtotal->stamp == source.thread &&
        subtotal->object == opened.object && !is_half_full)
        opened.counts = subtotal->counts;
    else if (subtotal->counts)
        charge_subtotal(attribution, subtotal);
    if (!attribution->timeline) /* which wants each miss */
        *subtotal = opened;
}

/* Returns the first that no subtotal takes, or that would fill one. It calls nothing, so as to keep its
 * registers.
 */
__attribute__((noinline)) static const struct access_result *
add_to_subtotals(struct subtotal *subtotals, uint32_t salt, uint64_t stamp,
                 const struct access_result *result, const struct access_result *end) {
    for (; result < end; result++) {
        struct subtotal *subtotal = subtotal_of(subtotals, salt, result->site);
        uint32_t unusual = status_of(result) & STATUS_WORD(0, UINT8_MAX, RESULT_CONTENDED, UINT8_MAX);
        uint64_t counts = subtotal->counts + (result->missed * SUBTOTAL_SPREAD & SUBTOTAL_ONES);
        if (unusual != STATUS_WORD(0, CAUSE_CAPACITY, 0, 0) || subtotal->site != result->site ||
            (subtotal->stamp ^ stamp) & subtotal->stamp_bits ||
            request_address(result->part) - subtotal->start >= subtotal->size ||
            counts & SUBTOTAL_ONES << (SUBTOTAL_BITS - 1))
            break;
        subtotal->counts = counts;
    }
    return result;
}

static inline void attribute_miss(struct attribution *attribution, struct source source,
                                  const struct access_result *result) {
    uint32_t site = result->site;
    struct misses *code = attribution->site_tallies[site] ?: find_tally(attribution, site);
    if (request_kind(result->part) == REQUEST_FETCH) {
        count_misses(result, code, source.misses, &attribution->of_no_object, LEVEL_L1I, LEVEL_ITLB);
        open_subtotal(attribution, source,
                      (struct subtotal){.size = UINT64_MAX, .stamp_bits = FOR_FETCHES, .site = site});
        return;
    }
    uint64_t address = request_address(result->part);
    const struct data_place *place = place_of(attribution, source, site, address);
    struct object_tally *object = &attribution->objects[place->object];
    count_misses(result, code, source.misses, &object->misses, LEVEL_L1D, LEVEL_DTLB);
    uint64_t start = place->sure_start, end = start + place->sure_size; /* where no more need be done */
    if (place->kind == OBJECT_GLOBAL || (place->kind == OBJECT_TLS && !object->owner)) {
        if (address - place->start < FIELD_BYTES && result->missed & 1 << LEVEL_L1D)
            count_field(object, address - place->start, request_size(result->part));
        start = start > place->start + FIELD_BYTES ? start : place->start + FIELD_BYTES;
    }
    if (start < end && !is_sharing(result->cause))
        open_subtotal(
            attribution, source,
            (struct subtotal){start, end - start, .stamp_bits = FOR_DATA, .site = site, place->object});
    if (attribution->timeline && result->missed & 1 << LEVEL_L1D)
        timeline_add_miss(attribution->timeline, source.thread, source.space, address, place->object,
                          is_sharing(result->cause));
}

static void attribute_contention(struct attribution *attribution, struct source source,
                                 const struct access_result *result) {
    struct accessor accessor = {source.thread, attribution->requester.core,
                                attribution->site_codes[result->site],
                                *place_of(attribution, source, result->site, request_address(result->part))};
    accessor.owner = attribution->objects[accessor.place.object].owner;
    contention_add(&attribution->contention, result, attribution->line_number, &accessor);
}

/* What is kept of so few contended lines stays in the real cache. */
enum { CACHED_LINES = 256, LINES_AHEAD = 8 };

/* The contended line that this result or the next one names, or 0. */
static uint64_t line_near(const struct access_result *result) {
    result += result->marker != MARKER_CONTENDED;
    return result->marker == MARKER_CONTENDED ? result->line_number : 0;
}

static void take_marker(struct attribution *attribution, struct source *source,
                        const struct access_result *marker, const struct access_result *end) {
    if (marker->marker == MARKER_REQUESTER) {
        attribution->requester = *marker;
        *source = latest_source(attribution);
    } else if (marker->marker == MARKER_CONTENDED) {
        attribution->line_number = marker->line_number;
        if (arrlenu(attribution->contention.lines) > CACHED_LINES && end - marker > 2 * LINES_AHEAD + 1)
            contention_expect(&attribution->contention, line_near(marker + LINES_AHEAD),
                              line_near(marker + 2 * LINES_AHEAD));
    }
}

void attribute_results(struct attribution *attribution, const struct access_result *results, size_t count) {
    struct source source = latest_source(attribution);
    for (const struct access_result *result = results, *end = results + count; result < end; result++) {
        if (!(status_of(result) & STATUS_WORD(0, 0, RESULT_CONTENDED, UINT8_MAX)) &&
            (result = add_to_subtotals(attribution->subtotals, source.salt, source.stamp, result, end)) ==
                end)
            break;
        if (result->marker)
            take_marker(attribution, &source, result, end);
        if (result->missed)
            attribute_miss(attribution, source, result);
        if (result->flags & RESULT_CONTENDED)
            attribute_contention(attribution, source, result);
    }
}

void attribution_restart(struct attribution *attribution) {
    attribution_close_subtotals(attribution);
    for (size_t i = 0; i < arrlenu(attribution->codes); i++)
        if (attribution->codes[i])
            *attribution->codes[i] = (struct misses){0};
    for (size_t i = 0; i < arrlenu(attribution->objects); i++) {
        attribution->objects[i].misses = (struct misses){0};
        arrfree(attribution->objects[i].fields);
    }
    for (size_t i = 0; i < arrlenu(attribution->threads); i++)
        attribution->threads[i].misses = (struct misses){0};
    contention_restart(&attribution->contention);
}

void attribution_free(struct attribution *attribution) {
    for (size_t i = 0; i < arrlenu(attribution->codes); i++)
        free(attribution->codes[i]);
    for (size_t i = 0; i < arrlenu(attribution->objects); i++)
        arrfree(attribution->objects[i].fields);
    arrfree(attribution->codes);
    arrfree(attribution->site_tallies);
    arrfree(attribution->objects);
    arrfree(attribution->threads);
    arrfree(attribution->site_codes);
    arrfree(attribution->instruction_codes);
    arrfree(attribution->paths);
    contention_free(&attribution->contention);
}
