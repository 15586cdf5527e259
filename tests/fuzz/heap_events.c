/* The input is events, each a kind, a count of words and the words. They include perf maps and jitdump. */
#include "analysis/heap/feed.h"
#include "analysis/heap/sites.h"

#include <stdlib.h>
#include <string.h>

static void tell(struct heap_model *model, struct memtick_record record) {
    heap_feed(model, &(struct memtick_item){.record = &record});
}

static void start_process(struct heap_model *model, uint32_t number, uint64_t stack) {
    tell(model, (struct memtick_record){MEMTICK_SPACE_START, .space = number, .parent = number - 1});
    tell(model, (struct memtick_record){MEMTICK_THREAD_START, .thread = number, .space = number,
                                        .stack_pointer = stack});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct heap_model *model = heap_model_create(NULL);
    struct names *names = model->names;
    struct memtick_thread thread = {.number = 1};
    start_process(model, 1, 0);
    for (size_t at = 0, length; at + 2 <= size && (length = bytes[at + 1] * 8) <= size - at - 2;
         at += 2 + length) {
        uint64_t *values = memcpy(calloc(length + 8, 1), bytes + at + 2, length);
        if (bytes[at] == 0 && thread.number < 8)
            start_process(model, ++thread.number, values[0]);
        struct memtick_event event = {at, bytes[at], length / 8, values};
        heap_feed(model, &(struct memtick_item){.thread = &thread, .event = &event});
        names_describe_code(names, names_code_at(names, thread.number, values[0]));
        names_describe_part(names, names_data_at(names, thread.number, values[0]).object, 1, 1);
        free(values);
    }
    heap_feed_end(model);
    if (model->mappings.live.bytes + model->blocks.live.bytes > 0)
        abort();
    heap_sites_free(heap_sites(model));
    heap_model_destroy(model);
    return 0;
}
