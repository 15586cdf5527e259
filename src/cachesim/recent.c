#include "cachesim/core.h"

static uint32_t last_use_of(const struct recent_line *line) {
    return line->core ? line->core->ranks[line->slot] : line->last_use;
}

void recent_take_back(struct recent_lines *recent, uint32_t number) {
    struct recent_line *line = &recent->lines[number];
    struct core *core = line->core;
    if (!core)
        return;
    line->last_use = last_use_of(line);
    line->core = NULL;
    core->recent_lines[line->slot] = 0;
    drop_keys_at(core, SIDE_DATA, line->slot);
}

/* Puts the line that was used longest ago below the others in the stack, and returns its number. */
static uint32_t sink_oldest(struct recent_lines *recent) {
    struct lru_entry *entries = recent->reuse->stack.entries;
    const struct recent_line *lines = recent->lines;
    uint64_t oldest = UINT64_MAX, deepest = UINT64_MAX; /* with the number in the low half */
    for (uint32_t i = 0; i < recent->count; i++) {
        uint64_t use = (uint64_t)last_use_of(&lines[i]) << 32 | i;
        uint64_t position = (uint64_t)entries[lines[i].entry].position << 32 | i;
        oldest = use < oldest ? use : oldest;
        deepest = position < deepest ? position : deepest;
    }
    lru_stack_swap(&entries[lines[(uint32_t)oldest].entry], &entries[lines[(uint32_t)deepest].entry]);
    return (uint32_t)oldest;
}

void recent_add(struct recent_lines *recent, struct core *core, uint32_t slot, uint64_t address) {
    uint32_t entry = reuse_touch(recent->reuse, core->space, address), number = 0;
    while (number < recent->count && recent->lines[number].entry != entry)
        number++;
    if (number == RECENT_LINE_LIMIT)
        number = sink_oldest(recent);
    else if (number == recent->count)
        recent->count++;
    recent_take_back(recent, number);
    recent->lines[number] = (struct recent_line){entry, slot, core, 0};
    core->recent_lines[slot] = (uint8_t)(number + 1);
}

void recent_forget_all(struct recent_lines *recent) {
    for (uint32_t i = 0; i < recent->count; i++)
        recent_take_back(recent, i);
    while (recent->count) {
        uint32_t oldest = sink_oldest(recent);
        recent->lines[oldest] = recent->lines[--recent->count];
    }
}
