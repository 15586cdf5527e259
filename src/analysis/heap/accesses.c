/* An instruction mostly touches the block that it touched last, so each remembers that one. */
#include "analysis/heap/accesses.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "format/heap_events.h"

#include <stdlib.h>

/* A live block. An unused one has size 0, so that whatever still remembers it finds nothing there. */
struct usage {
    uint64_t start, size;
    uint64_t read, written;
    uint64_t note;
    uint32_t origin;
    uint32_t space; /* 0 until it is first looked up */
    bool was_shown; /* to a system call */
};

/* A buffer that the kernel fills or drains; the call's result says how much of it. */
struct transfer {
    uint64_t address;
    unsigned flags;
};

struct access_table {
    struct usage *usages; /* the first is never used */
    uint32_t *unused;
    uint32_t *usage_by_site;
    struct transfer *transfers; /* by thread */
    uint64_t lowest, highest;   /* around all blocks */
    bool has_pools;
};

void accesses_follow(struct heap_model *model) {
    model->accesses = allocate(1, sizeof *model->accesses);
    model->accesses->lowest = UINT64_MAX;
    arrput(model->accesses->usages, (struct usage){0});
}

void accesses_destroy(struct access_table *table) {
    if (!table)
        return;
    arrfree(table->usages);
    arrfree(table->unused);
    arrfree(table->usage_by_site);
    arrfree(table->transfers);
    free(table);
}

static void prepare_offsets(struct origin *origin, uint64_t size) {
    if (origin->counts[COUNT_ALLOCATIONS] == 1 && size && size <= OFFSETS_LIMIT) {
        origin->block_size = size;
        origin->offsets = allocate(size + 1, sizeof *origin->offsets);
    } else if (size != origin->block_size) {
        free(origin->offsets);
        origin->offsets = NULL;
    }
}

void accesses_begin(struct heap_model *model, uint32_t origin, struct block *block) {
    struct access_table *table = model->accesses;
    if (!arrlen(table->unused)) {
        arrput(table->unused, (uint32_t)arrlen(table->usages));
        arrput(table->usages, (struct usage){0});
    }
    uint32_t index = arrpop(table->unused);
    table->usages[index] = (struct usage){block->start, block->size, .note = block->note, .origin = origin};
    block->note = index;
    table->has_pools |= block->kind == BLOCK_POOL;
    if (block->start < table->lowest)
        table->lowest = block->start;
    if (block->start + block->size > table->highest)
        table->highest = block->start + block->size;
    prepare_offsets(&model->origins[origin], block->size);
}

/* The contents of a block that is resized live on, and may yet be read. */
uint64_t accesses_end(struct heap_model *model, const struct block *block, enum block_end end) {
    struct usage *usage = &model->accesses->usages[block->note];
    uint64_t *counts = model->origins[usage->origin].counts;
    counts[COUNT_READ_BYTES] += usage->read;
    counts[COUNT_WRITTEN_BYTES] += usage->written;
    if (!usage->read && !usage->was_shown && end != END_RESIZED) {
        counts[COUNT_UNREAD_BLOCKS]++;
        counts[COUNT_UNREAD_BYTES] += block->size;
    }
    usage->size = 0;
    arrput(model->accesses->unused, (uint32_t)block->note);
    return usage->note;
}

static uint32_t find_usage(struct heap_model *model, uint32_t space, uint64_t address) {
    const struct block *block = names_block_at(model->names, space, address);
    if (!block || !block->note)
        return 0;
    /* A pool's block may lie in a heap block, which then cannot be trusted to answer for itself. */
    if (block->kind == BLOCK_POOL || !model->accesses->has_pools)
        model->accesses->usages[block->note].space = space;
    return (uint32_t)block->note;
}

static inline void count(struct heap_model *model, struct usage *usage, uint64_t address, uint64_t size,
                         unsigned flags) {
    uint64_t offset = address - usage->start;
    size = size < usage->size - offset ? size : usage->size - offset;
    uint64_t reads = flags & MEMTICK_SITE_READS, writes = (flags & MEMTICK_SITE_WRITES) != 0;
    usage->read += reads * size;
    usage->written += writes * size;
    uint64_t *offsets = model->origins[usage->origin].offsets;
    if (offsets) {
        offsets[offset] += reads + writes;
        offsets[offset + size] -= reads + writes;
    }
}

static void add_range(struct heap_model *model, uint32_t space, uint64_t address, uint64_t size,
                      unsigned flags) {
    uint32_t index = find_usage(model, space, address);
    if (index)
        count(model, &model->accesses->usages[index], address, size, flags);
}

static void add_repeats(struct heap_model *model, uint32_t space, const struct memtick_path *path,
                        const uint64_t *addresses) {
    uint64_t repeats = addresses[path->site_count], stride = addresses[path->site_count + 1];
    for (uint32_t i = 0; i < path->site_count; i++) {
        uint64_t first = addresses[i] + ((int64_t)stride < 0 ? (repeats - 1) * stride : 0);
        add_range(model, space, first, repeats * path->sites[i].size, path->sites[i].flags);
    }
}

static void add_sites(struct heap_model *model, uint32_t space, const struct memtick_path *path,
                      const uint64_t *addresses) {
    struct access_table *table = model->accesses;
    while (arrlenu(table->usage_by_site) < path->first_site + path->site_count)
        arrput(table->usage_by_site, 0);
    for (uint32_t i = 0; i < path->site_count; i++) {
        uint64_t address = addresses[i];
        if (address < table->lowest || address >= table->highest)
            continue;
        uint32_t *remembered = &table->usage_by_site[path->first_site + i];
        struct usage *usage = &table->usages[*remembered];
        if (address - usage->start >= usage->size || usage->space != space)
            usage = &table->usages[ *remembered = find_usage(model, space, address)];
        if (*remembered)
            count(model, usage, address, path->sites[i].size, path->sites[i].flags);
    }
}

static unsigned transfer_flags(const struct heap_model *model, uint64_t number) {
    enum system_call call = system_call_of(names_architecture(model->names), number);
    if (call == LINUX_read || call == LINUX_pread64 || call == LINUX_recvfrom || call == LINUX_getdents64)
        return MEMTICK_SITE_WRITES;
    return call == LINUX_write || call == LINUX_pwrite64 || call == LINUX_sendto ? MEMTICK_SITE_READS : 0;
}

static void add_event(struct heap_model *model, const struct memtick_thread *thread,
                      const struct memtick_event *event) {
    struct access_table *table = model->accesses;
    const uint64_t *values = event->values;
    extend_to(table->transfers, thread->number);
    if (event->kind == MEMTICK_EVENT_SYSCALL && transfer_flags(model, values[0])) {
        table->transfers[thread->number] = (struct transfer){values[2], transfer_flags(model, values[0])};
    } else if (event->kind == MEMTICK_EVENT_SYSCALL) {
        for (size_t i = 1; i <= ARGUMENTS_SHOWN; i++)
            table->usages[find_usage(model, thread->space, values[i])].was_shown = true;
    } else if (event->kind == MEMTICK_EVENT_SYSCALL_END && transfer_flags(model, values[0]) &&
               (int64_t)values[1] > 0) {
        struct transfer transfer = table->transfers[thread->number];
        add_range(model, thread->space, transfer.address, values[1], transfer.flags);
    } else if (event->kind == EVENT_KERNEL_BUFFER) {
        table->usages[find_usage(model, thread->space, values[0])].was_shown |= !values[2];
        add_range(model, thread->space, values[0], values[1],
                  values[2] ? MEMTICK_SITE_WRITES : MEMTICK_SITE_READS);
    } else if (event->kind == EVENT_RESIZE) {
        /* What realloc copies is not the program's doing. */
        table->usages[find_usage(model, thread->space, values[0] & ~FREE_FROM_POOL)].space = 0;
    }
}

void accesses_add(struct heap_model *model, const struct memtick_batch *batch) {
    if (batch->event)
        add_event(model, batch->thread, batch->event);
    const uint64_t *addresses = batch->addresses;
    for (size_t i = 0; i < batch->step_count; i++) {
        const struct memtick_path *path = batch->steps[i].path;
        (path->repeats ? add_repeats : add_sites)(model, batch->thread->space, path, addresses);
        addresses += path->address_count;
    }
}
