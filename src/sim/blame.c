#include "sim/blame.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#define extend_to(array, index)       \
    while (arrlenu(array) <= (index)) \
    memset(arraddnptr(array, 1), 0, sizeof *(array))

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

void blame_define_path(struct blame *blame, const struct cue *cue) {
    const struct memtick_path *path = cue->pattern.path;
    uint64_t bias = cue->pattern.bias, pc = path->address + bias;
    uint32_t space = cue->pattern.space, first = (uint32_t)arrlenu(blame->instruction_codes), at = 0;
    for (uint32_t i = 0; i < path->instruction_count; i++)
        arrput(blame->instruction_codes,
               names_code_at(blame->names, space, path->instructions[i].address + bias));
    /* A fetch is charged to the instruction that holds its first byte. */
    for (uint32_t i = 0; i < cue->pattern.fetch_count; i++, pc = (pc / FETCH_SIZE + 1) * FETCH_SIZE) {
        while (at + 1 < path->instruction_count && path->instructions[at + 1].address + bias <= pc)
            at++;
        arrput(blame->site_codes, path->instruction_count ? blame->instruction_codes[first + at]
                                                          : names_code_at(blame->names, space, pc));
    }
    arrput(blame->paths, ((struct traced_path){path, first, (uint32_t)arrlenu(blame->site_codes)}));
    for (const struct memtick_site *site = path->sites; site < path->sites + path->site_count; site++)
        arrput(blame->site_codes, site->after && site->after <= path->instruction_count
                                      ? blame->instruction_codes[first + site->after - 1]
                                      : names_code_at(blame->names, space, site->instruction + bias));
    while (arrlenu(blame->site_tallies) < arrlenu(blame->site_codes))
        arrput(blame->site_tallies, NULL);
}

struct thread_tally *blame_thread(struct blame *blame, uint32_t thread) {
    extend_to(blame->threads, thread);
    return &blame->threads[thread];
}

__attribute__((noinline)) static struct code_tally *find_tally(struct blame *blame, uint32_t site) {
    code_handle code = blame->site_codes[site];
    extend_to(blame->codes, code);
    if (!blame->codes[code])
        blame->codes[code] = allocate_aligned(1, sizeof(struct code_tally));
    return blame->site_tallies[site] = blame->codes[code];
}

/* A place that was looked up holds for as long as this stays the same. */
static uint64_t stamp_of(const struct blame *blame, uint32_t space) {
    return (blame->epochs->blocks + blame->epochs->layout) << 32 | space;
}

static bool is_at_last_place(const struct code_tally *tally, uint64_t stamp, uint64_t address) {
    return tally->stamp == stamp && address - tally->place.sure_start < tally->place.sure_size;
}

static bool has_fields(const struct data_place *place, uint64_t address) {
    return address - place->start < FIELD_BYTES &&
           (place->kind == OBJECT_GLOBAL || place->kind == OBJECT_TLS);
}

__attribute__((noinline)) static void look_up_place(struct blame *blame, struct code_tally *tally,
                                                    uint32_t space, uint64_t address) {
    tally->place = names_data_at(blame->names, space, address);
    tally->stamp = stamp_of(blame, space);
    extend_to(blame->objects, tally->place.object);
    struct object_tally *object = &blame->objects[tally->place.object];
    if (tally->place.size > object->size)
        object->size = tally->place.size;
}

static void count_field(struct object_tally *object, uint64_t offset, uint32_t size) {

    extend_to(object->fields, offset);
    object->fields[offset].misses++;
    object->fields[offset].size = size;
}

static inline void count_misses(struct misses *misses, const struct outcome *outcome) {
    for (unsigned levels = outcome->missed; levels; levels &= levels - 1)
        misses->at[__builtin_ctz(levels)]++;
    misses->by[outcome->cause] += (outcome->missed & (1 << LEVEL_L1I | 1 << LEVEL_L1D)) != 0;
}

__attribute__((noinline)) static void blame_outcome(struct blame *blame, const struct outcome *outcome,
                                                    void **note) {
    bool is_contended = outcome->is_contended && (*note || is_sharing(outcome->cause));
    if (!outcome->missed && !is_contended)
        return;
    const struct lane *lane = outcome->owner;
    uint32_t site = request_site(outcome->part, outcome->sites);
    struct code_tally *tally = blame->site_tallies[site] ?: find_tally(blame, site);
    count_misses(&tally->misses, outcome);
    count_misses(&blame->threads[lane->thread].misses, outcome);
    bool is_data = request_kind(outcome->part) != REQUEST_FETCH;
    if (!is_data && !is_contended)
        return;

    uint64_t address = request_address(outcome->part);
    if (!is_at_last_place(tally, stamp_of(blame, lane->strand.space), address))
        look_up_place(blame, tally, lane->strand.space, address);
    struct object_tally *object = &blame->objects[tally->place.object];
    if (is_data)
        count_misses(&object->misses, outcome);
    if (outcome->missed & 1 << LEVEL_L1D && has_fields(&tally->place, address))
        count_field(object, address - tally->place.start, request_size(outcome->part));
    if (outcome->missed & 1 << LEVEL_L1D && blame->timeline)
        timeline_add_miss(blame->timeline, lane->thread, lane->strand.space, address, tally->place.object,
                          is_sharing(outcome->cause));
    if (is_contended)
        contention_add(
            &blame->contention, outcome, note,
            &(struct culprit){lane->thread, lane->strand.core, blame->site_codes[site], tally->place});
}

/* Takes a thread's outcomes for as long as they are the commonest kind: a miss in the first level alone, for
 * want of room, at the place where its instruction last missed. Returns the first that is not. */
static const struct outcome *blame_quickly(struct blame *blame, const struct outcome *outcome,
                                           const struct outcome *end) {
    const struct lane *lane = outcome->owner;
    uint64_t stamp = stamp_of(blame, lane->strand.space), *thread = blame->threads[lane->thread].misses.at;
    for (; outcome < end && outcome->owner == lane && outcome->cause == CAUSE_CAPACITY; outcome++) {
        struct code_tally *tally = blame->site_tallies[request_site(outcome->part, outcome->sites)];
        uint64_t address = request_address(outcome->part);
        if (!tally || outcome->is_contended)
            break;
        if (outcome->missed == 1 << LEVEL_L1I) {
            tally->misses.at[LEVEL_L1I]++;
            thread[LEVEL_L1I]++;
        } else if (outcome->missed == 1 << LEVEL_L1D && is_at_last_place(tally, stamp, address) &&
                   !has_fields(&tally->place, address)) {
            tally->misses.at[LEVEL_L1D]++;
            thread[LEVEL_L1D]++;
            blame->objects[tally->place.object].misses.at[LEVEL_L1D]++;
        } else {
            break;
        }
    }
    return outcome;
}

void blame_outcomes(struct blame *blame, const struct outcome *outcomes, size_t count, void **note) {
    for (const struct outcome *next = outcomes, *end = outcomes + count; next < end; next++) {
        if (!blame->timeline)
            next = blame_quickly(blame, next, end);
        if (next == end)
            return;
        blame_outcome(blame, next, note);
    }
}

void blame_restart(struct blame *blame) {
    for (size_t i = 0; i < arrlenu(blame->codes); i++)
        if (blame->codes[i])
            blame->codes[i]->misses = (struct misses){0};
    for (size_t i = 0; i < arrlenu(blame->objects); i++) {
        blame->objects[i].misses = (struct misses){0};
        arrfree(blame->objects[i].fields);
    }
    for (size_t i = 0; i < arrlenu(blame->threads); i++) {
        blame->threads[i].misses = (struct misses){0};
        blame->threads[i].work = (struct work){0};
    }
    contention_restart(&blame->contention);
}

void blame_free(struct blame *blame) {
    for (size_t i = 0; i < arrlenu(blame->codes); i++)
        free(blame->codes[i]);
    for (size_t i = 0; i < arrlenu(blame->objects); i++)
        arrfree(blame->objects[i].fields);
    arrfree(blame->codes);
    arrfree(blame->site_tallies);
    arrfree(blame->objects);
    arrfree(blame->threads);
    arrfree(blame->site_codes);
    arrfree(blame->instruction_codes);
    arrfree(blame->paths);
    contention_free(&blame->contention);
}
