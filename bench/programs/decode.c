/* Reads a trace through libmemtick on one core, and counts its addresses. Usage: decode batches|accesses FILE
 */
#include <memtick/batches.h>

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    struct memtick_options options = {.size = sizeof options};
    struct memtick_error error = {"usage: decode batches|accesses FILE"};
    options.detail =
        argc == 3 && strcmp(argv[1], "batches") == 0 ? MEMTICK_DETAIL_BATCHES : MEMTICK_DETAIL_ACCESSES;
    struct memtick_reader *reader = argc == 3 ? memtick_open(argv[2], &options, &error) : NULL;
    if (!reader)
        return fprintf(stderr, "%s\n", error.text), 1;
    uint64_t count = 0;
    for (const struct memtick_item *item; (item = memtick_next(reader));)
        count += item->batch ? item->batch->address_count : item->access_count;
    printf("%lu\n", count);
    bool is_complete = memtick_summary(reader)->complete;
    memtick_close(reader);
    return !is_complete;
}
