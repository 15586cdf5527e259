#include "trace/expand.h"

struct run {
    struct expansion *expansion;
    const struct memtick_options *options;
    uint64_t until;
    struct memtick_access *next, *end;
};

static uint64_t element_count(const struct memtick_path *path, const uint64_t *addresses) {
    return path->repeats ? addresses[path->site_count] : 1;
}

void expansion_start(struct expansion *expansion, const struct memtick_batch *batch) {
    *expansion = (struct expansion){batch, batch->steps, batch->addresses, .tsc = batch->begin_tsc};
    const uint64_t *addresses = batch->addresses;
    for (size_t i = 0; i < batch->step_count; i++) {
        const struct memtick_path *path = batch->steps[i].path;
        expansion->count += path->site_count * element_count(path, addresses);
        addresses += path->address_count;
    }
}

/* A fetch takes the time of what came before it, so accesses have the same times with fetches or without. */
static bool add_fetches(struct run *run, uint32_t up_to) {
    struct expansion *expansion = run->expansion;
    if (run->options->detail != MEMTICK_DETAIL_INSTRUCTIONS)
        return true;
    for (; expansion->instruction < up_to; expansion->instruction++) {
        if (run->next == run->end)
            return false;
        const struct memtick_instruction *instruction =
            &expansion->step->path->instructions[expansion->instruction];
        uint64_t pc = instruction->address + expansion->step->bias;
        *run->next++ = (struct memtick_access){
            expansion->tsc,
            pc,
            pc,
            instruction->code,
            instruction->length,
            MEMTICK_FETCH,
            MEMTICK_INTERPOLATED | (instruction->taken ? MEMTICK_TAKEN : 0),
            instruction->branch,
        };
    }
    return true;
}

static uint64_t time_of(const struct expansion *expansion, const struct memtick_site *site) {
    const struct memtick_batch *batch = expansion->batch;
    if (site->flags & MEMTICK_SITE_AT_END)
        return batch->end_tsc;
    if (site->flags & MEMTICK_SITE_AT_BEGIN)
        return expansion->tsc;
    uint64_t tsc = memtick_interpolate(batch, expansion->index, expansion->count);
    return tsc > expansion->tsc ? tsc : expansion->tsc;
}

static bool add_access(struct run *run, const struct memtick_site *site, uint64_t address) {
    struct expansion *expansion = run->expansion;
    expansion->tsc = time_of(expansion, site);
    if (expansion->tsc > run->until || run->end - run->next < 2)
        return false;
    bool reads = site->flags & MEMTICK_SITE_READS, writes = site->flags & MEMTICK_SITE_WRITES;
    bool is_measured = site->flags & (MEMTICK_SITE_AT_BEGIN | MEMTICK_SITE_AT_END);
    struct memtick_access access = {
        .tsc = expansion->tsc,
        .pc = site->instruction + expansion->step->bias,
        .address = address,
        .size = site->size,
        .kind = reads ? MEMTICK_READ : MEMTICK_WRITE,
        .flags = (is_measured ? 0 : MEMTICK_INTERPOLATED) | (reads && writes ? MEMTICK_MODIFY : 0) |
                 (site->flags & MEMTICK_SITE_ATOMIC ? MEMTICK_ATOMIC : 0),
    };
    *run->next++ = access;
    if (reads && writes) {
        access.kind = MEMTICK_WRITE;
        *run->next++ = access;
    }
    return true;
}

static bool is_wanted(const struct memtick_options *options, uint64_t address) {
    return address >= options->from_address && (!options->to_address || address < options->to_address);
}

/* False if it had to stop within the step. */
static bool add_step(struct run *run) {
    struct expansion *expansion = run->expansion;
    const struct memtick_path *path = expansion->step->path;
    const uint64_t *addresses = expansion->addresses;
    uint64_t stride = path->repeats ? addresses[path->site_count + 1] : 0;
    for (uint64_t count = element_count(path, addresses); expansion->element < count; expansion->element++) {
        for (; expansion->site < path->site_count; expansion->site++, expansion->index++) {
            const struct memtick_site *site = &path->sites[expansion->site];
            uint64_t address = addresses[expansion->site] + expansion->element * stride;
            if (!add_fetches(run, site->after) ||
                (is_wanted(run->options, address) && !add_access(run, site, address)))
                return false;
        }
        expansion->site = 0;
    }
    return add_fetches(run, path->instruction_count);
}

size_t expansion_next(struct expansion *expansion, const struct memtick_options *options, uint64_t until,
                      struct memtick_access *accesses, size_t capacity) {
    struct run run = {expansion, options, until, accesses, accesses + capacity};
    const struct memtick_step *end = expansion->batch->steps + expansion->batch->step_count;
    for (; expansion->step < end && add_step(&run); expansion->step++) {
        expansion->addresses += expansion->step->path->address_count;
        expansion->element = expansion->instruction = 0;
    }
    if (expansion->step == end)
        expansion->batch = NULL;
    return (size_t)(run.next - accesses);
}
