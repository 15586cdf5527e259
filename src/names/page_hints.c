#include "names/page_hints.h"

#include "base/memory.h"

#include <stdlib.h>

enum { OFFERS_BEFORE_TABLE = 4096 }; /* which spares short-lived processes one */

void page_hints_add(struct page_hints *hints, uint64_t address, struct block_extent block) {
    if (++hints->offers < OFFERS_BEFORE_TABLE)
        return;
    if (!hints->sets)
        hints->sets = allocate_aligned(HINT_SETS, sizeof *hints->sets);
    struct page_hint *set = hints->sets[address / HINT_PAGE % HINT_SETS];
    unsigned way = 0;
    while (way < HINT_WAYS && set[way].size)
        way++;
    way = way < HINT_WAYS ? way : hints->offers % HINT_WAYS;
    set[way] = (struct page_hint){block.start, (uint32_t)block.size, block.stack};
}

void page_hints_forget(struct page_hints *hints, uint64_t start, uint64_t size) {
    uint64_t first = start / HINT_PAGE, last = (start + size) / HINT_PAGE;
    for (uint64_t page = first; hints->sets && page <= last && page < first + HINT_SETS; page++) {
        struct page_hint *set = hints->sets[page % HINT_SETS];
        for (unsigned way = 0; way < HINT_WAYS; way++)
            if (set[way].start <= start + size && start < set[way].start + set[way].size)
                set[way].size = 0;
    }
}

void page_hints_free(struct page_hints *hints) {
    free(hints->sets);
    *hints = (struct page_hints){0};
}
