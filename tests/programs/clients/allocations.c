/* Prints each heap block's changes, with the two innermost functions of its stack. */
#include <memtick/memtick.h>
#include <stdio.h>

static void print_changes(struct memtick_reader *reader) {
    static const char *const changes[] = {"allocated", "freed", "resized", "leaked"};
    for (const struct memtick_allocation *each; (each = memtick_next_allocation(reader));) {
        if (each->kind != MEMTICK_HEAP_BLOCK)
            continue;
        printf("%s %lu", changes[each->change], each->size);
        const struct memtick_location *frame;
        for (size_t depth = 0; depth < 2 && (frame = memtick_stack_frame(reader, each->stack, depth));
             depth++)
            printf(" %s", frame->function);
        putchar('\n');
    }
}

int main(int argc, char **argv) {
    struct memtick_options options = {.size = sizeof options, .flags = MEMTICK_WITH_ALLOCATIONS};
    struct memtick_reader *reader = argc == 2 ? memtick_open(argv[1], &options, NULL) : NULL;
    if (!reader)
        return 1;
    uint64_t last_call = 0;
    for (const struct memtick_item *item; (item = memtick_next(reader)); print_changes(reader))
        if (item->event && item->event->kind == MEMTICK_EVENT_SYSCALL)
            last_call = item->event->values[0];
    print_changes(reader);
    puts(memtick_system_call_name(memtick_summary(reader)->machine, last_call));
    bool takes_nonsense = memtick_stack_frame(reader, UINT32_MAX, 0);
    memtick_close(reader);
    return takes_nonsense;
}
