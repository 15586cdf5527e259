/*
 * The private cache for code that no image holds: generated code, and modules that were altered.
 *
 * Each unit keeps a copy of its source, which is compared on every lookup. So withdrawing code only has to
 * clear the tables, and a JIT that flips its pages between writable and executable keeps what it did not
 * change.
 *
 * The cache has two halves. When one is full everything is withdrawn, and the other is used again once no
 * thread can be left in it.
 */
#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"
#include "engine/runtime/guarded.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { LARGEST_CACHE = 512 << 20, SMALLEST_CACHE = 1 << 20, BUCKETS = 1 << 16, LOOK_BEHIND = 256 };

static struct {
    uint8_t *start;
    uint32_t size, used, end; /* `used` and `end` are offsets in the current half */
    uint32_t *buckets;
} cache;

uint64_t cache_epoch = 1;

static struct range cache_range(void) {
    return (struct range){(uint64_t)cache.start, (uint64_t)cache.start + cache.size};
}

static bool map_cache(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    SYSCALL(getrlimit, RLIMIT_AS, &limit);
    uint32_t size = LARGEST_CACHE;
    while (size > limit.rlim_cur / 16 && size > SMALLEST_CACHE)
        size /= 2;
    for (; size >= SMALLEST_CACHE; size /= 2) {
        long start = SYSCALL(mmap, place_apart(size), size, PROT_READ | PROT_WRITE | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (!is_error(start)) {
            cache.buckets = map_pages(BUCKETS * sizeof *cache.buckets);
            cache.start = cache.buckets ? (uint8_t *)start : NULL;
            cache.size = size;
            cache.end = size / 2;
            break;
        }
    }
    return cache.start;
}

static uint32_t *bucket_for(uint64_t pc) {
    return &cache.buckets[(pc ^ pc >> 18) / 4 % BUCKETS];
}

/* An anonymous unit has no checksum. This takes its place, so that a header can be told from code. */
static uint32_t header_mark(const struct unit_header *unit) {
    return (uint32_t)((uint64_t)unit * 0x9e3779b97f4a7c15 >> 32);
}

static bool is_current(const struct unit_header *unit, uint32_t mode, struct range bounds) {
    uint8_t source[ANONYMOUS_WINDOW];
    uint64_t start = (uint64_t)unit->origin;
    return unit->mode == mode && start >= bounds.start && start + unit->source_size <= bounds.end &&
           read_program(source, start, unit->source_size) &&
           memcmp(source, unit_part(unit, unit->source), unit->source_size) == 0;
}

static const struct unit_entry *find_cached(uint64_t pc, uint32_t mode, struct range bounds) {
    for (uint32_t *link = bucket_for(pc); *link;) {
        struct unit_entry *entry = (struct unit_entry *)(cache.start + *link);
        const struct unit_header *unit = unit_of_entry(entry);
        if (pc_of(unit, entry->pc) != pc || (unit->mode ^ mode) & ~(uint32_t)(MODE_CHECKED | MODE_ON_STACK))
            link = &entry->next;
        else if (is_current(unit, mode, bounds))
            return entry;
        else
            *link = entry->next;
    }
    return NULL;
}

static void switch_halves(void) {
    withdraw_entries((struct range){0, UINT64_MAX}, cache_range());
    memset(cache.buckets, 0, BUCKETS * sizeof *cache.buckets);
    call_all_threads();
    for (const struct thread *thread = process.threads; thread; thread = thread->next) {
        uint64_t epoch;
        while (!is_gone(thread) && (epoch = __atomic_load_n(&thread->cache_epoch, __ATOMIC_SEQ_CST)) &&
               epoch < cache_epoch)
            SYSCALL(sched_yield);
    }
    __atomic_fetch_add(&cache_epoch, 1, __ATOMIC_SEQ_CST);
    cache.used = cache.end == cache.size ? 0 : cache.end;
    cache.end = cache.used + cache.size / 2;
}

static const struct unit_entry *install(struct thread *thread, const struct unit_header *reply,
                                        uint32_t number) {
    if (cache.used + reply->size > cache.end)
        switch_halves();
    struct unit_header *unit = memcpy(cache.start + cache.used, reply, reply->size);
    struct unit_entry *entries = (struct unit_entry *)((uint8_t *)unit + unit->entries), *wanted = NULL;
    unit->checksum = header_mark(unit);
    for (struct unit_entry *entry = entries; entry < entries + unit->entry_count; entry++) {
        uint32_t *bucket = bucket_for(pc_of(unit, entry->pc));
        entry->next = *bucket;
        *bucket = cache.used + entry->offset;
        wanted = pc_of(unit, entry->pc) == thread->pc ? entry : wanted;
    }
    cache.used += unit->size;
    number_entries(thread, unit, (struct binding){.image = -1, .unit = number});
    return wanted;
}

/* A file's mapping may reach past the file's end. */
static uint32_t copy_source(uint8_t *to, uint64_t start, uint64_t end) {
    uint64_t address = start;
    while (address < end &&
           read_program(to + (address - start), address, lesser(page_up(address + 1), end) - address))
        address = lesser(page_up(address + 1), end);
    return (uint32_t)(address - start);
}

enum translate_reply find_anonymous_entry(struct thread *thread, uint32_t mode, struct range bounds,
                                          const struct unit_entry **entry) {
    if (!cache.start && !map_cache())
        return REPLY_NOT_STORED;
    *entry = find_cached(thread->pc, mode, bounds);
    if (*entry)
        return REPLY_TRANSLATED;
    struct mailbox *mailbox = &thread->channel->mailbox;
    uint64_t start = thread->pc - lesser(thread->pc - bounds.start, LOOK_BEHIND);
    uint32_t size = copy_source(mailbox->bytes, start, lesser(start + ANONYMOUS_WINDOW, bounds.end));
    if (start + size <= thread->pc)
        return REPLY_TRUNCATED;
    mailbox->translate =
        (struct translate_request){.mode = mode, .size = size, .pc = thread->pc, .start = start};
    if (!ask_supervisor(thread, REQUEST_TRANSLATE_ANONYMOUS))
        return REPLY_NOT_STORED;
    uint32_t reply = mailbox->translate.reply;
    if (reply == REPLY_TRANSLATED)
        *entry = install(thread, (const struct unit_header *)mailbox->bytes, mailbox->translate.unit);
    return reply;
}

const struct unit_header *anonymous_unit_at(uint64_t address) {
    if (!cache.start || address - (uint64_t)cache.start >= cache.size)
        return NULL;
    for (address -= address % UNIT_ALIGNMENT; address >= (uint64_t)cache.start; address -= UNIT_ALIGNMENT)
        if (((const struct unit_header *)address)->checksum ==
            header_mark((const struct unit_header *)address))
            return (const struct unit_header *)address;
    return NULL;
}

void withdraw_anonymous(uint64_t start, uint64_t end) {
    if (cache.start) {
        withdraw_entries((struct range){start - lesser(start, ANONYMOUS_WINDOW), end + ANONYMOUS_WINDOW},
                         cache_range());
        call_all_threads();
    }
}
