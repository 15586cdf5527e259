/* The lookup tables for indirect branches: one word for each value of a target's low 16 bits. */
#include "engine/runtime/code.h"

#include <sys/mman.h>

enum { TABLE_SIZE = TABLE_SLOTS * sizeof(uint64_t) };

uint64_t *tables[TABLE_KINDS];

/* Aligned to its size, so that translated code can put the index in place with one move. */
static uint64_t *map_table(void (*routine)(void)) {
    uint64_t start = (uint64_t)map_pages(2 * (size_t)TABLE_SIZE);
    if (!start)
        give_up(EXIT_OWN_FAILURE, "out of memory in the traced process; raise `ulimit -v`");
    uint64_t *table = (uint64_t *)((start + TABLE_SIZE - 1) / TABLE_SIZE * TABLE_SIZE);
    SYSCALL(madvise, table, TABLE_SIZE, MADV_POPULATE_WRITE);
    for (size_t i = 0; i < TABLE_SLOTS; i++)
        table[i] = (uint64_t)routine;
    return table;
}

uint64_t *make_table(enum table_kind kind) {
    acquire_lightly(&process.lock);
    if (!tables[kind])
        __atomic_store_n(&tables[kind], map_table(kind == TABLE_WATCH ? watch_routine : miss_routine),
                         __ATOMIC_RELEASE);
    release(&process.lock);
    return tables[kind];
}

void withdraw_entries(struct range source, struct range translations) {
    /* First, so that a thread that fills a slot behind this sweep sees that it must take it back. */
    __atomic_fetch_add(&process.generation, 1, __ATOMIC_SEQ_CST);
    uint64_t count = lesser(source.end - source.start, TABLE_SLOTS),
             size = translations.end - translations.start;
    for (unsigned kind = TABLE_QUIET; kind <= TABLE_STEPWISE; kind++) {
        for (uint64_t i = 0; tables[kind] && i < count; i++) {
            uint64_t *slot = &tables[kind][(source.start + i) % TABLE_SLOTS];
            if (__atomic_load_n(slot, __ATOMIC_RELAXED) - translations.start < size)
                __atomic_store_n(slot, (uint64_t)miss_routine, __ATOMIC_RELAXED);
        }
    }
}
