#include "analysis/cache/model/queues.h"

#include "base/memory.h"

#include <stdlib.h>

struct queues queues_create(const struct geometry *geometry, enum level level) {
    size_t slots = cache_slot_count(geometry, level);
    uint32_t ways = geometry->levels[level].ways,
             sets = (uint32_t)(geometry_capacity(geometry, level) / ways);
    struct tag_numbers *numbers = allocate(1, sizeof *numbers);
    numbers->recent[0].key = 1; /* like the others, it then matches nothing */
    return (struct queues){allocate_aligned(slots, sizeof(uint32_t)),
                           numbers,
                           sets,
                           ways,
                           (uint32_t)(slots / sets),
                           !(sets & (sets - 1))};
}

void queues_free(struct queues queues) {
    if (queues.numbers)
        int_map_free(&queues.numbers->all);
    free(queues.numbers);
    free(queues.tags);
}

/* The numbers would take many gigabytes before they ran out. */
void recall_number(struct tag_numbers *numbers, uint64_t high_bits) {
    uint64_t number = int_map_get(&numbers->all, high_bits);
    if (!number)
        int_map_put(&numbers->all, high_bits, number = (numbers->all.count + 1) << PLAIN_TAG_BITS);
    numbers->recent[high_bits % RECENT_NUMBERS] = (struct int_slot){high_bits, number};
}
