#include "trace/read/expand.h"

/* Everything is inlined into expansion_next, to keep a run in registers. */
#define INLINED __attribute__((always_inline)) static inline

enum {
    MEASURED = MEMTICK_SITE_AT_BEGIN | MEMTICK_SITE_AT_END,
    MODIFIES = MEMTICK_SITE_READS | MEMTICK_SITE_WRITES
};

_Static_assert((int)MEMTICK_READ == MEMTICK_SITE_READS && (int)MEMTICK_WRITE == MEMTICK_SITE_WRITES,
               "a site's flags give its kind");

struct run {
    struct expansion place;
    bool has_fetches, merges_elements;
    uint64_t lowest, width; /* of the addresses that are wanted, less one */
    uint64_t until;
    struct memtick_access *next, *end;
};

INLINED uint64_t element_count(const struct memtick_path *path, const uint64_t *addresses) {
    return __builtin_expect(path->repeats, false) ? addresses[path->site_count] : 1;
}

static uint64_t wanted_width(const struct memtick_options *options) {
    return options->to_address - 1 - options->from_address;
}

static bool has_wanted_address(const struct memtick_batch *batch, const struct memtick_options *options) {
    for (size_t i = 0; i < batch->address_count; i++)
        if (batch->addresses[i] - options->from_address <= wanted_width(options))
            return true;
    return false;
}

bool expansion_start(struct expansion *expansion, const struct memtick_batch *batch,
                     const struct memtick_options *options) {
    const uint64_t *addresses = batch->addresses;
    uint64_t count = 0, span = batch->end_tsc - batch->begin_tsc;
    bool repeats = false;
    for (size_t i = 0; i < batch->step_count; i++) {
        const struct memtick_path *path = batch->steps[i].path;
        count += path->site_count * element_count(path, addresses);
        repeats |= path->repeats;
        addresses += path->address_count;
    }
    if (!repeats && options->detail != MEMTICK_DETAIL_INSTRUCTIONS && !has_wanted_address(batch, options))
        return false;
    *expansion = (struct expansion){batch, batch->steps, batch->addresses, .tsc = batch->begin_tsc};
    if (span < 2 || !count)
        expansion->pace = (struct pace){.tsc = batch->begin_tsc, .count = 1};
    else
        expansion->pace =
            (struct pace){batch->begin_tsc + 1, 0, (span - 1) / count, (span - 1) % count, count};
    return true;
}

INLINED void keep_pace(struct pace *pace) {
    pace->fraction += pace->remainder;
    uint64_t carry = pace->fraction >= pace->count;
    pace->fraction -= pace->count & -carry;
    pace->tsc += pace->quotient + carry;
}

/* A fetch takes the time of what came before it, so accesses have the same times with fetches or without. */
INLINED bool add_fetches(struct run *run, uint32_t up_to) {
    struct expansion *place = &run->place;
    for (; run->has_fetches && place->instruction < up_to; place->instruction++) {
        if (run->next == run->end)
            return false;
        const struct memtick_instruction *instruction = &place->step->path->instructions[place->instruction];
        uint64_t pc = instruction->address + place->step->bias;
        *run->next++ = (struct memtick_access){
            .tsc = place->tsc,
            .pc = pc,
            .address = pc,
            .code = instruction->code,
            .size = instruction->length,
            .kind = MEMTICK_FETCH,
            .flags = MEMTICK_INTERPOLATED | (instruction->taken ? MEMTICK_TAKEN : 0),
            .branch = instruction->branch,
        };
    }
    return true;
}

INLINED bool add_access(struct run *run, const struct memtick_site *site, uint64_t address) {
    struct expansion *place = &run->place;
    unsigned flags = site->flags;
    uint64_t tsc = place->pace.tsc;
    bool is_plain = !(flags & (MEASURED | MEMTICK_SITE_ATOMIC)) && (flags & MODIFIES) != MODIFIES;
    if (!is_plain && flags & MEASURED)
        tsc = flags & MEMTICK_SITE_AT_END ? place->batch->end_tsc : 0;
    place->tsc = tsc > place->tsc ? tsc : place->tsc;
    if (place->tsc > run->until || run->end - run->next < 2)
        return false;
    struct memtick_access *access = run->next++;
    *access = (struct memtick_access){place->tsc,
                                      site->instruction + place->step->bias,
                                      address,
                                      NULL,
                                      site->size,
                                      (uint8_t)(flags & MODIFIES),
                                      MEMTICK_INTERPOLATED,
                                      0};
    if (__builtin_expect(is_plain, true))
        return true;
    access->flags =
        (flags & MEASURED ? 0 : MEMTICK_INTERPOLATED) | (flags & MEMTICK_SITE_ATOMIC ? MEMTICK_ATOMIC : 0);
    if ((flags & MODIFIES) == MODIFIES) {
        access->flags |= MEMTICK_MODIFY;
        access->kind = MEMTICK_WRITE;
        *run->next++ = *access;
        access->kind = MEMTICK_READ;
    }
    return true;
}

/* False if it had to stop before the last. `offset` is added to each address. */
INLINED bool add_sites(struct run *run, const struct memtick_path *path, uint64_t offset) {
    struct expansion *place = &run->place;
    const struct memtick_site *sites = path->sites;
    for (uint32_t count = path->site_count; place->site < count; place->site++, keep_pace(&place->pace)) {
        uint64_t address = place->addresses[place->site] + offset;
        if (!add_fetches(run, sites[place->site].after) ||
            (address - run->lowest <= run->width && !add_access(run, &sites[place->site], address)))
            return false;
    }
    return true;
}

/* Widens the access to an element that was just added, and passes the steps of those that adjoin it. */
INLINED void merge_elements(struct run *run) {
    struct expansion *place = &run->place;
    const struct memtick_step *last = place->batch->steps + place->batch->step_count - 1;
    const struct memtick_path *path = place->step->path;
    struct memtick_access *access = run->next - 1;
    while (place->step < last && place->step[1].path == path &&
           place->addresses[1] == access->address + access->size) {
        access->size += path->sites->size;
        place->step++;
        place->addresses++;
        keep_pace(&place->pace);
    }
}

INLINED bool add_step(struct run *run) {
    struct expansion *place = &run->place;
    const struct memtick_path *path = place->step->path;
    const struct memtick_access *first = run->next;
    if (__builtin_expect(path->repeats, false)) {
        const uint64_t *count = &place->addresses[path->site_count], *stride = count + 1;
        for (; place->element < *count; place->element++, place->site = 0)
            if (!add_sites(run, path, place->element * *stride))
                return false;
        place->element = 0;
    } else if (!add_sites(run, path, 0) || !add_fetches(run, path->instruction_count)) {
        return false;
    } else if (run->merges_elements && !path->instruction_count && run->next == first + 1) {
        merge_elements(run);
    }
    place->site = place->instruction = 0;
    place->addresses += path->address_count;
    return true;
}

INLINED struct memtick_access *add_steps(struct run run, struct expansion *expansion) {
    const struct memtick_step *end = expansion->batch->steps + expansion->batch->step_count;
    while (run.place.step < end && add_step(&run))
        run.place.step++;
    *expansion = run.place;
    if (expansion->step == end)
        expansion->batch = NULL;
    return run.next;
}

size_t expansion_next(struct expansion *expansion, const struct memtick_options *options, uint64_t until,
                      struct memtick_access *accesses, size_t capacity) {
    struct run run = {.place = *expansion,
                      .lowest = options->from_address,
                      .width = wanted_width(options),
                      .until = until,
                      .next = accesses,
                      .end = accesses + capacity};
    if (options->detail != MEMTICK_DETAIL_INSTRUCTIONS && !(options->flags & MEMTICK_MERGE_ELEMENTS))
        return (size_t)(add_steps(run, expansion) - accesses); /* inlined apart, as the usual case */
    run.has_fetches = options->detail == MEMTICK_DETAIL_INSTRUCTIONS;
    run.merges_elements = options->flags & MEMTICK_MERGE_ELEMENTS;
    return (size_t)(add_steps(run, expansion) - accesses);
}
