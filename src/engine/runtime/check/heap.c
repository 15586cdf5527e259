#include "engine/runtime/check/heap.h"

#include "engine/runtime/check/shadow.h"

enum {
    SMALLEST_SLOT = 64,
    EVEN_CLASSES = 13, /* every 16 bytes up to 256; then four for each doubling */
    BATCH_BYTES = 4 << 10,
    MARGIN = PAGE, /* forbidden before a class's first slot, after its last, and after a large block */
    LARGE_SLOT = 32 << 10, /* from here on, only the edges of an unused slot are forbidden */
    HUGE_SLOT = 1 << 20,   /* from here on, an unused slot gives its pages back */
    HUGE_PAGE = 2 << 20,
    FREED_BATCH_BYTES = 32 << 10,
};
#define LARGEST_SLOT (UINT64_C(1) << 35)

_Static_assert(sizeof(struct block) << (REGION_SHIFT - 6) == UINT64_C(1) << TABLE_SHIFT, "a table fits");

struct size_class {
    uint64_t slot_size;
    uint64_t used; /* slots that have ever been handed to a thread */
    struct block *available;
    uint64_t available_count;
};

uint64_t reservation;
static const struct check_settings *settings;
static struct size_class classes[CLASS_COUNT];
static struct block_queue quarantines[2]; /* huge blocks have their own, so as not to flush out the rest */
static uint32_t lock;

static unsigned class_for(uint64_t bytes) {
    if (bytes <= 256)
        return bytes <= SMALLEST_SLOT ? 0 : (unsigned)(bytes - SMALLEST_SLOT + 15) / 16;
    unsigned top = 63 - (unsigned)__builtin_clzll(bytes - 1);
    return EVEN_CLASSES + (top - 8) * 4 + (unsigned)((bytes - 1) >> (top - 2) & 3);
}

void heap_start(uint64_t address, const struct check_settings *chosen) {
    reservation = address;
    settings = chosen;
    for (unsigned class = 0; class < CLASS_COUNT; class ++) {
        unsigned step = class - EVEN_CLASSES;
        uint64_t size =
            class < EVEN_CLASSES ? SMALLEST_SLOT + 16 * class : (5 + (uint64_t)step % 4) << (6 + step / 4);
        classes[class] = (struct size_class){.slot_size = size};
    }
    quarantines[0] = quarantines[1] = (struct block_queue){0};
}

static struct block *table_of(unsigned class) {
    return area_start(class);
}

static unsigned class_of(const struct block *block) {
    return (unsigned)(((uintptr_t)block - reservation) >> TABLE_SHIFT);
}

static uint64_t region_of(unsigned class) {
    return slots_start() + ((uint64_t) class << REGION_SHIFT);
}

static uint64_t slot_of(const struct block *block) {
    unsigned class = class_of(block);
    return region_of(class) + MARGIN + (uint64_t)(block - table_of(class)) * classes[class].slot_size;
}

static void push(struct block **list, struct block *block) {
    block->next = *list;
    *list = block;
}

static struct block *pop(struct block **list) {
    struct block *block = *list;
    *list = block->next;
    return block;
}

/* A class that has filled one huge page will likely fill more, so it is spared the small pages' faults. */
static void use_huge_pages(uint64_t start) {
    uint64_t size = (UINT64_C(1) << REGION_SHIFT) - HUGE_PAGE;
    SYSCALL(madvise, start, size, MADV_HUGEPAGE);
    SYSCALL(madvise, page_down((uint64_t)shadow_of(start)), size, MADV_HUGEPAGE);
}

/* With the lock. */
static void add_new_slots(struct block **list, unsigned class, uint64_t count) {
    struct size_class *own = &classes[class];
    uint64_t region = region_of(class), size = count * own->slot_size;
    uint64_t offset = MARGIN + own->used * own->slot_size;
    if (offset + size + MARGIN > UINT64_C(1) << REGION_SHIFT)
        return;
    if (own->used == 0)
        shadow_forbid(region, own->slot_size < LARGE_SLOT ? 2 * MARGIN : MARGIN);
    if (own->slot_size < LARGE_SLOT && offset < HUGE_PAGE && offset + size >= HUGE_PAGE)
        use_huge_pages(region + HUGE_PAGE);
    if (own->slot_size < LARGE_SLOT)
        shadow_forbid(region + offset + MARGIN, size);
    for (uint64_t i = count; i-- > 0;)
        push(list, table_of(class) + own->used + i);
    __atomic_store_n(&own->used, own->used + count, __ATOMIC_RELAXED);
}

static void refill(struct block **list, unsigned class) {
    struct size_class *own = &classes[class];
    uint64_t count = own->slot_size < BATCH_BYTES ? BATCH_BYTES / own->slot_size : 1;
    acquire(&lock);
    for (uint64_t i = 0; i < count && own->available; i++, own->available_count--)
        push(list, pop(&own->available));
    if (!*list)
        add_new_slots(list, class, count);
    release(&lock);
}

static void prefetch_contents(uint64_t address) {
    __builtin_prefetch((const void *)address);
    __builtin_prefetch(shadow_of(address));
}

static void mark_allocated(const struct block *block, bool zeroed) {
    uint64_t slot = slot_of(block), slot_size = classes[class_of(block)].slot_size;
    uint64_t end = block->start + block->size, slack = slot + slot_size - end;
    bool is_blank = slot_size >= HUGE_SLOT || (slot_size >= LARGE_SLOT && block->state == BLOCK_UNUSED);
    if (slot_size >= LARGE_SLOT) {
        shadow_forbid(slot, block->start - slot);
        shadow_forbid(end, lesser(slack, MARGIN));
    }
    if (!zeroed && !settings->ignores_undefined)
        (slot_size >= HUGE_SLOT ? shadow_make_many_fresh : shadow_make_fresh)(block->start, block->size);
    else if (!is_blank)
        shadow_allow(block->start, block->size);
    if (zeroed ? !is_blank : settings->allocation_fill >= 0)
        fill_memory((uint8_t *)block->start, zeroed ? 0 : (uint8_t)settings->allocation_fill, block->size);
}

struct block *heap_allocate(struct heap_cache *cache, struct block_request request) {
    uint64_t alignment = greater(request.alignment, settings->alignment);
    uint64_t before = settings->red_zone + 16,
             bytes = before + alignment - 16 + request.size + settings->red_zone;
    bytes += bytes >= LARGE_SLOT ? MARGIN : 0;
    if (request.size > LARGEST_SLOT || alignment > LARGEST_SLOT || bytes > LARGEST_SLOT)
        return NULL;
    unsigned class = class_for(bytes);
    struct block **list = &cache->available[class];
    if (!*list)
        refill(list, class);
    if (!*list)
        return NULL;
    struct block *block = pop(list);
    if (*list) /* it has been cold since it entered the quarantine */
        prefetch_contents(slot_of(*list) + before);
    block->start = (slot_of(block) + before + alignment - 1) & -alignment;
    block->size = request.size & (TEBIBYTE - 1);
    block->allocated = request.stack;
    block->family = request.family & 3U;
    block->alignment = (unsigned)__builtin_ffsll((int64_t)request.alignment) & 0x3fU;
    mark_allocated(block, request.zeroed);
    __atomic_store_n(&block->state, BLOCK_LIVE, __ATOMIC_RELEASE);
    cache->allocated.blocks++;
    cache->allocated.bytes += request.size;
    return block;
}

/* An empty block still has to move the queue on. */
static uint64_t weight_of(const struct block *block) {
    return greater(block->size, 16);
}

static void append(struct block_queue *queue, struct block_queue more) {
    if (!more.first)
        return;
    *(queue->first ? &queue->last->next : &queue->first) = more.first;
    queue->last = more.last;
    queue->bytes += more.bytes;
}

/* A buffer that grows passes through every class, and would leave a quarantine's worth of pages in each. */
static void empty_class(unsigned class) {
    struct size_class *own = &classes[class];
    uint64_t size = page_up(own->used * own->slot_size) + UINT64_C(2) * MARGIN;
    SYSCALL(madvise, region_of(class), size, MADV_DONTNEED);
    SYSCALL(madvise, table_of(class), own->used * sizeof(struct block), MADV_DONTNEED);
    shadow_forget(region_of(class), size);
    *own = (struct size_class){.slot_size = own->slot_size};
}

static void make_available(struct block *block) {
    struct size_class *own = &classes[class_of(block)];
    push(&own->available, block);
    own->available_count++;
    if (own->slot_size >= HUGE_SLOT) {
        reserve_pages(slot_of(block), own->slot_size, MAP_FIXED);
        shadow_forget(slot_of(block), own->slot_size);
    } else if (own->available_count == own->used && own->used * own->slot_size >= HUGE_PAGE) {
        empty_class(class_of(block));
    }
}

static uint64_t slot_size_of(const struct block *block) {
    return classes[class_of(block)].slot_size;
}

/* The kernel clears the target before it knows whether it can move the pages. */
bool heap_move_pages(const struct block *to, const struct block *from) {
    if (lesser(slot_size_of(to), slot_size_of(from)) < HUGE_SLOT ||
        to->start - slot_of(to) != from->start - slot_of(from) || settings->allocation_fill >= 0)
        return false;
    bool has_moved = !is_error(SYSCALL(mremap, slot_of(from), slot_size_of(from), slot_size_of(to),
                                       MREMAP_MAYMOVE | MREMAP_FIXED, slot_of(to)));
    const struct block *emptied = has_moved ? from : to;
    reserve_pages(slot_of(emptied), slot_size_of(emptied), MAP_FIXED);
    return has_moved;
}

/* The newest block stays, whatever its size. */
static void quarantine(struct block_queue *queue, struct block_queue freed) {
    acquire(&lock);
    append(queue, freed);
    while (queue->bytes > settings->quarantine_bytes && queue->first != queue->last) {
        struct block *oldest = pop(&queue->first);
        queue->bytes -= weight_of(oldest);
        make_available(oldest);
    }
    release(&lock);
}

bool heap_free(struct heap_cache *cache, struct block *block, uint32_t stack) {
    uint8_t live = BLOCK_LIVE;
    if (!__atomic_compare_exchange_n(&block->state, &live, BLOCK_FREED, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED))
        return false;
    uint64_t slot_size = classes[class_of(block)].slot_size;
    block->freed = stack;
    block->next = NULL;
    cache->freed_total.blocks++;
    cache->freed_total.bytes += block->size;
    if (settings->free_fill >= 0)
        fill_memory((uint8_t *)block->start, (uint8_t)settings->free_fill, block->size);
    else if (slot_size >= HUGE_SLOT && block->size > settings->quarantine_bytes)
        SYSCALL(madvise, slot_of(block), slot_size, MADV_DONTNEED);

    struct block_queue alone = {block, block, weight_of(block)};
    if (slot_size >= HUGE_SLOT) {
        shadow_forbid_many(block->start, block->size);
        quarantine(&quarantines[1], alone);
        return true;
    }
    shadow_forbid(block->start, block->size);
    append(&cache->freed, alone);
    if (cache->freed.bytes >= FREED_BATCH_BYTES) {
        quarantine(&quarantines[0], cache->freed);
        cache->freed = (struct block_queue){0};
    }
    return true;
}

void heap_flush(struct heap_cache *cache) {
    quarantine(&quarantines[0], cache->freed);
    cache->freed = (struct block_queue){0};
    acquire(&lock);
    for (unsigned class = 0; class < CLASS_COUNT; class ++)
        for (; cache->available[class]; classes[class].available_count++)
            push(&classes[class].available, pop(&cache->available[class]));
    release(&lock);
}

static struct block *entry_for(uint64_t address) {
    if (!is_heap_address(address))
        return NULL;
    unsigned class = (unsigned)((address - slots_start()) >> REGION_SHIFT);
    return table_of(class) +
           (greater(address - region_of(class), MARGIN) - MARGIN) / classes[class].slot_size;
}

void heap_expect_free(uint64_t address) {
    __builtin_prefetch(entry_for(address));
    __builtin_prefetch(shadow_of(address));
}

static struct block *if_used(struct block *block) {
    return block && __atomic_load_n(&block->state, __ATOMIC_ACQUIRE) != BLOCK_UNUSED ? block : NULL;
}

struct block *heap_block_at(uint64_t address) {
    return if_used(entry_for(address));
}

uint64_t heap_markable_size(uint64_t address, uint64_t size) {
    const struct block *entry = entry_for(address);
    if (!entry || slot_size_of(entry) < HUGE_SLOT)
        return size;
    return is_live(entry) ? lesser(size, slot_of(entry) + slot_size_of(entry) - address) : 0;
}

/* Overruns are commoner than underruns, and a live block is likelier to be meant than a freed one. */
struct block *heap_block_near(uint64_t address) {
    struct block *entry = entry_for(address), *own = if_used(entry);
    struct block *previous = NULL;
    for (size_t i = 0;
         entry && !previous && entry != table_of(class_of(entry)) && i < 2 * BATCH_BYTES / SMALLEST_SLOT; i++)
        previous = if_used(--entry);
    if (!own || !previous || address >= own->start)
        return own ? own : previous;
    if (is_live(own) != is_live(previous))
        return is_live(own) ? own : previous;
    return (own->start - address) * 2 <= address - previous->start - previous->size ? own : previous;
}

void heap_visit_live(void (*visit)(struct block *block)) {
    for (unsigned class = 0; class < CLASS_COUNT; class ++)
        for (uint64_t i = 0; i < __atomic_load_n(&classes[class].used, __ATOMIC_RELAXED); i++)
            if (is_live(table_of(class) + i))
                visit(table_of(class) + i);
}

void heap_include_in_core(void) {
    for (unsigned class = 0; class < CLASS_COUNT; class ++)
        if (classes[class].used)
            SYSCALL(madvise, region_of(class),
                    MARGIN + page_up(classes[class].used * classes[class].slot_size), MADV_DODUMP);
}

void heap_lock(void) {
    acquire(&lock);
}

void heap_unlock(void) {
    release(&lock);
}
