#include "sim/blame.h"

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

void blame_define_path(struct blame *blame, const struct path_definition *definition) {
    const struct memtick_path *path = definition->path;
    uint64_t bias = definition->bias, pc = path->address + bias;
    uint32_t space = definition->space, first = (uint32_t)arrlenu(blame->instruction_codes), at = 0;
    for (uint32_t i = 0; i < path->instruction_count; i++)
        arrput(blame->instruction_codes,
               names_code_at(blame->names, space, path->instructions[i].address + bias));
    /* A fetch is charged to the instruction that holds its first byte. */
    for (uint32_t i = 0; i < definition->fetch_count; i++, pc = (pc / FETCH_SIZE + 1) * FETCH_SIZE) {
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

void blame_start_thread(struct blame *blame, const struct memtick_record *start) {
    bool continues = start->continues && start->parent && start->parent < arrlenu(blame->threads);
    uint32_t earlier = continues ? blame->threads[start->parent].counted_as : 0;
    extend_to(blame->threads, start->thread);
    blame->threads[start->thread] =
        (struct thread_tally){start->pid, start->tid, .counted_as = earlier ? earlier : start->thread};
}

__attribute__((noinline)) static struct misses *find_tally(struct blame *blame, uint32_t site) {
    code_handle code = blame->site_codes[site];
    extend_to(blame->codes, code);
    if (!blame->codes[code])
        blame->codes[code] = allocate(1, sizeof(struct misses));
    return blame->site_tallies[site] = blame->codes[code];
}

/* What all of one thread's outcomes in a row have in common. */
struct suspect {
    uint32_t thread, space;
    struct misses *misses;
    uint64_t stamp; /* a place that was looked up holds while this is the same; it has the thread too */
    uint32_t salt;  /* keeps threads' recent places apart */
};

static inline struct suspect latest_suspect(struct blame *blame) {
    uint32_t thread = blame->strand.strand.thread, space = blame->strand.strand.space;
    extend_to(blame->threads, thread);
    return (struct suspect){thread, space, &blame->threads[thread].misses,
                            (blame->epochs->blocks + blame->epochs->layout) << 32 | thread, thread * 1237};
}

__attribute__((noinline)) static struct data_place look_up_place(struct blame *blame, uint32_t space,
                                                                 uint64_t address) {
    struct data_place place = names_data_at(blame->names, space, address);
    extend_to(blame->objects, place.object);
    blame->objects[place.object].owner = names_owner(blame->names, place.object);
    if (place.size > blame->objects[place.object].size)
        blame->objects[place.object].size = place.size;
    return place;
}

static inline const struct data_place *place_of(struct blame *blame, struct suspect suspect, uint32_t site,
                                                uint64_t address) {
    struct recent_place *recent = &blame->recent[(site + suspect.salt) % RECENT_PLACES];
    if (recent->stamp != suspect.stamp || address - recent->place.sure_start >= recent->place.sure_size)
        *recent = (struct recent_place){look_up_place(blame, suspect.space, address), suspect.stamp};
    return &recent->place;
}

__attribute__((noinline)) static void count_field(struct object_tally *object, uint64_t offset,
                                                  uint32_t size) {
    extend_to(object->fields, offset);
    object->fields[offset].misses++;
    object->fields[offset].size = size;
}

static inline void count_misses(const struct outcome *outcome, struct misses *code, struct misses *thread,
                                struct misses *object, enum level first, enum level tlb) {
    /* Which of these missed cannot be predicted. */
    const enum level common[] = {first, LEVEL_L2, tlb};
    unsigned missed = outcome->missed;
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
    if (outcome->cause != CAUSE_CAPACITY && outcome->missed & (1 << LEVEL_L1I | 1 << LEVEL_L1D)) {
        code->by[outcome->cause]++;
        thread->by[outcome->cause]++;
        object->by[outcome->cause]++;
    }
}

enum { TAB_BITS = 9 };

/* Which bits of its stamp a tab counts on. */
#define FOR_DATA UINT64_MAX
#define FOR_FETCHES UINT32_MAX

/* One in each level's field, and the factor that moves a level's bit there. */
#define TAB_ONES (((UINT64_C(1) << TAB_BITS * LEVEL_COUNT) - 1) / ((1 << TAB_BITS) - 1))
#define TAB_SPREAD (((UINT64_C(1) << (TAB_BITS - 1) * LEVEL_COUNT) - 1) / ((1 << (TAB_BITS - 1)) - 1))

static void charge_tab(struct blame *blame, struct tab *tab) {
    struct misses *code = blame->site_tallies[tab->site],
                  *thread = &blame->threads[(uint32_t)tab->stamp].misses;
    struct misses *object =
        tab->stamp_bits == FOR_FETCHES ? &blame->of_no_object : &blame->objects[tab->object].misses;
#pragma GCC unroll 8
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        uint64_t count = tab->counts >> TAB_BITS * level & ((1 << TAB_BITS) - 1);
        code->at[level] += count;
        thread->at[level] += count;
        object->at[level] += count;
    }
    tab->counts = 0;
}

void blame_close_tabs(struct blame *blame) {
    for (struct tab *tab = blame->tabs; tab < blame->tabs + RECENT_PLACES; tab++)
        if (tab->counts)
            charge_tab(blame, tab);
}

static inline struct tab *tab_of(struct tab *tabs, uint32_t salt, uint32_t site) {
    return &tabs[(site + salt) % RECENT_PLACES];
}

static inline void open_tab(struct blame *blame, struct suspect suspect, struct tab opened) {
    struct tab *tab = tab_of(blame->tabs, suspect.salt, opened.site);
    opened.stamp = suspect.stamp;
    bool is_half_full = tab->counts & TAB_ONES << (TAB_BITS - 2);
    if (tab->site == opened.site && (uint32_t)tab->stamp == suspect.thread && tab->object == opened.object &&
        !is_half_full)
        opened.counts = tab->counts;
    else if (tab->counts)
        charge_tab(blame, tab);
    if (!blame->timeline) /* which wants each miss */
        *tab = opened;
}

/* Returns the first that no tab takes, or that would fill one. It calls nothing, so as to keep its registers.
 */
__attribute__((noinline)) static const struct outcome *add_to_tabs(struct tab *tabs, uint32_t salt,
                                                                   uint64_t stamp,
                                                                   const struct outcome *outcome,
                                                                   const struct outcome *end) {
    for (; outcome < end; outcome++) {
        struct tab *tab = tab_of(tabs, salt, outcome->site);
        uint32_t unusual = fate_of(outcome) & FATE(0, UINT8_MAX, OUTCOME_CONTENDED, UINT8_MAX);
        uint64_t counts = tab->counts + (outcome->missed * TAB_SPREAD & TAB_ONES);
        if (unusual != FATE(0, CAUSE_CAPACITY, 0, 0) || tab->site != outcome->site ||
            (tab->stamp ^ stamp) & tab->stamp_bits ||
            request_address(outcome->part) - tab->start >= tab->size || counts & TAB_ONES << (TAB_BITS - 1))
            break;
        tab->counts = counts;
    }
    return outcome;
}

static inline void blame_miss(struct blame *blame, struct suspect suspect, const struct outcome *outcome) {
    uint32_t site = outcome->site;
    struct misses *code = blame->site_tallies[site] ?: find_tally(blame, site);
    if (request_kind(outcome->part) == REQUEST_FETCH) {
        count_misses(outcome, code, suspect.misses, &blame->of_no_object, LEVEL_L1I, LEVEL_ITLB);
        open_tab(blame, suspect, (struct tab){.size = UINT64_MAX, .stamp_bits = FOR_FETCHES, .site = site});
        return;
    }
    uint64_t address = request_address(outcome->part);
    const struct data_place *place = place_of(blame, suspect, site, address);
    struct object_tally *object = &blame->objects[place->object];
    count_misses(outcome, code, suspect.misses, &object->misses, LEVEL_L1D, LEVEL_DTLB);
    uint64_t start = place->sure_start, end = start + place->sure_size; /* where no more need be done */
    if (place->kind == OBJECT_GLOBAL || (place->kind == OBJECT_TLS && !object->owner)) {
        if (address - place->start < FIELD_BYTES && outcome->missed & 1 << LEVEL_L1D)
            count_field(object, address - place->start, request_size(outcome->part));
        start = start > place->start + FIELD_BYTES ? start : place->start + FIELD_BYTES;
    }
    if (start < end && !is_sharing(outcome->cause))
        open_tab(blame, suspect,
                 (struct tab){start, end - start, .stamp_bits = FOR_DATA, .site = site, place->object});
    if (blame->timeline && outcome->missed & 1 << LEVEL_L1D)
        timeline_add_miss(blame->timeline, suspect.thread, suspect.space, address, place->object,
                          is_sharing(outcome->cause));
}

static void blame_contention(struct blame *blame, struct suspect suspect, const struct outcome *outcome) {
    struct culprit culprit = {suspect.thread, blame->strand.core, blame->site_codes[outcome->site],
                              *place_of(blame, suspect, outcome->site, request_address(outcome->part))};
    culprit.owner = blame->objects[culprit.place.object].owner;
    contention_add(&blame->contention, outcome, blame->line_number, &culprit);
}

/* What is kept of so few contended lines stays in the real cache. */
enum { CACHED_LINES = 256, LINES_AHEAD = 8 };

/* The contended line that this outcome or the next one names, or 0. */
static uint64_t line_near(const struct outcome *outcome) {
    outcome += outcome->remark != REMARK_CONTENDED;
    return outcome->remark == REMARK_CONTENDED ? outcome->line_number : 0;
}

static void take_remark(struct blame *blame, struct suspect *suspect, const struct outcome *remark,
                        const struct outcome *end) {
    if (remark->remark == REMARK_STRAND) {
        blame->strand = *remark;
        *suspect = latest_suspect(blame);
    } else if (remark->remark == REMARK_CONTENDED) {
        blame->line_number = remark->line_number;
        if (arrlenu(blame->contention.lines) > CACHED_LINES && end - remark > 2 * LINES_AHEAD + 1)
            contention_expect(&blame->contention, line_near(remark + LINES_AHEAD),
                              line_near(remark + 2 * LINES_AHEAD));
    }
}

void blame_outcomes(struct blame *blame, const struct outcome *outcomes, size_t count) {
    struct suspect suspect = latest_suspect(blame);
    for (const struct outcome *outcome = outcomes, *end = outcomes + count; outcome < end; outcome++) {
        if (!(fate_of(outcome) & FATE(0, 0, OUTCOME_CONTENDED, UINT8_MAX)) &&
            (outcome = add_to_tabs(blame->tabs, suspect.salt, suspect.stamp, outcome, end)) == end)
            break;
        if (outcome->remark)
            take_remark(blame, &suspect, outcome, end);
        if (outcome->missed)
            blame_miss(blame, suspect, outcome);
        if (outcome->flags & OUTCOME_CONTENDED)
            blame_contention(blame, suspect, outcome);
    }
}

void blame_restart(struct blame *blame) {
    blame_close_tabs(blame);
    for (size_t i = 0; i < arrlenu(blame->codes); i++)
        if (blame->codes[i])
            *blame->codes[i] = (struct misses){0};
    for (size_t i = 0; i < arrlenu(blame->objects); i++) {
        blame->objects[i].misses = (struct misses){0};
        arrfree(blame->objects[i].fields);
    }
    for (size_t i = 0; i < arrlenu(blame->threads); i++)
        blame->threads[i].misses = (struct misses){0};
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
