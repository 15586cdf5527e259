#include "analysis/cache/model/core.h"

#include <stb_ds.h>

static uint32_t last_use_of(const struct recent_line *line) {
    return line->core ? line->core->lru_times[line->slot] : line->last_use;
}

void recent_drop_keys(struct recent_lines *recent, uint32_t number) {
    struct recent_line *line = &recent->lines[number];
    struct core *core = line->core;
    if (!core)
        return;
    line->last_use = last_use_of(line);
    line->core = NULL;
    core->recent_lines[line->slot] = 0;
    drop_keys_at(core, SIDE_DATA, line->slot);
}

/* It has no branches, since the order of the lines cannot be predicted. */
static uint32_t oldest_line(const struct recent_lines *recent) {
    uint64_t oldest = UINT64_MAX; /* with the number in the low half */
    for (uint32_t i = 0; i < recent->count; i++) {
        uint64_t use = (uint64_t)last_use_of(&recent->lines[i]) << 32 | i;
        oldest = use < oldest ? use : oldest;
    }
    return (uint32_t)oldest;
}

static void sink_below_others(const struct recent_lines *recent, const struct recent_line *line) {
    struct lru_entry *entries = recent->reuse->stack.entries;
    uint64_t deepest = UINT64_MAX; /* with the entry in the low half */
    for (uint32_t i = 0; i < recent->count; i++) {
        uint64_t position = (uint64_t)entries[recent->lines[i].entry].position << 32 | recent->lines[i].entry;
        deepest = position < deepest ? position : deepest;
    }
    lru_stack_swap(&entries[line->entry], &entries[(uint32_t)deepest]);
}

/* Returns its number, which the caller gives to another. */
static uint32_t evict_oldest(struct recent_lines *recent) {
    uint32_t number = oldest_line(recent);
    const struct recent_line *line = &recent->lines[number];
    if (recent->residencies)
        (*recent->residencies)[line->entry].last_use = last_use_of(line);
    else
        sink_below_others(recent, line);
    return number;
}

/* Returns the line's number. It has no keys. */
static uint32_t admit(struct recent_lines *recent, uint64_t address, uint32_t entry) {
    uint32_t number = 0;
    while (number < recent->count && recent->lines[number].entry != entry)
        number++;
    if (number == RECENT_LINE_LIMIT)
        number = evict_oldest(recent);
    else if (number == recent->count)
        recent->count++;
    recent_drop_keys(recent, number);
    recent->lines[number] = (struct recent_line){address, entry};
    return number;
}

static uint32_t residency_of(struct recent_lines *recent, uint64_t address, uint32_t clock) {
    for (uint32_t i = 0; i < recent->count; i++)
        if (recent->lines[i].address == address)
            return recent->lines[i].entry;
    arrput(*recent->residencies, ((struct residency){address, clock}));
    return (uint32_t)arrlenu(*recent->residencies) - 1;
}

void recent_add(struct recent_lines *recent, struct core *core, uint32_t slot, uint64_t address) {
    uint32_t number = admit(recent, address,
                            recent->residencies ? residency_of(recent, address, core->lru_times[slot])
                                                : reuse_touch(recent->reuse, core->space, address));
    recent->lines[number].slot = slot;
    recent->lines[number].core = core;
    core->recent_lines[slot] = (uint8_t)(number + 1);
}

void recent_forget_all(struct recent_lines *recent) {
    for (uint32_t i = 0; i < recent->count; i++)
        recent_drop_keys(recent, i);
    while (recent->count) {
        uint32_t oldest = evict_oldest(recent);
        recent->lines[oldest] = recent->lines[--recent->count];
    }
}

/* The line that will leave first is the one whose last use will be first, so that can be known early. */
void recent_replay(struct recent_lines *recent, uint32_t space, const struct residency *residency) {
    uint32_t number =
        admit(recent, residency->address, reuse_touch(recent->reuse, space, residency->address));
    recent->lines[number].last_use = residency->last_use;
}

void recent_replay_window(struct recent_lines *recent, uint32_t space, uint32_t tick) {
    for (uint32_t i = 0; i < recent->count; i++)
        if (recent->lines[i].last_use >= tick)
            reuse_touch(recent->reuse, space, recent->lines[i].address);
}
