/* The input is .eh_frame, and again .eh_frame_hdr. */
#include "engine/runtime/frame_rules.h"

#include <stdlib.h>

static void try_every_function(struct frame_index *index) {
    struct frame_bookmark bookmark = {0};
    for (size_t i = 0; i < index->count; i++)
        frame_rule_at(index, &bookmark, (uintptr_t)index->base + (uint64_t)index->entries[i].pc + 20);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct frame_index index = {.start = bytes, .end = bytes + size};
    if (frame_index_from_header(&index, bytes))
        try_every_function(&index);
    struct frame_index_entry *room = calloc(frame_index_build(&index, bytes, NULL) + 1, sizeof *room);
    frame_index_build(&index, bytes, room);
    try_every_function(&index);
    free(room);
    return 0;
}
