/* A thread whose path may depend on a value waits for the writes that the value may have come from. */
#include "analysis/cache/order/analysis.h"

#include <stb_ds.h>

/* The position up to which the other thread's writes need no wait. */
static uint64_t known_of(const struct analysis *analysis, const struct analysed_thread *thread,
                         uint32_t other) {
    const struct seen *seen = &thread->seen[other % SEEN_LIMIT];
    uint64_t simulated = analysis->shadow.writers[other].simulated;
    return seen->thread == other && seen->position > simulated ? seen->position : simulated;
}

static bool has_unseen_writes(const struct analysis *analysis, const struct analysed_thread *thread,
                              const struct layer *layer) {
    return layer->thread != thread->identity.number &&
           layer->latest > known_of(analysis, thread, layer->thread);
}

/* The position of the layer's last write to the bytes, if the thread has not waited for it; or 0. */
static uint64_t unseen_write(const struct analysis *analysis, const struct analysed_thread *thread,
                             const struct layer *layer, struct bytes part) {
    uint64_t written = layer_read(layer, word_index(part.address), word_index(part.address + part.size - 1));
    return written > known_of(analysis, thread, layer->thread) ? written : 0;
}

bool has_unseen_write(struct analysis *analysis, const struct analysed_thread *thread, uint64_t address) {
    const struct shadow_page *page = shadow_entry(&analysis->shadow, thread->identity.space, address)->page;
    for (const struct layer *layer = page->layers, *end = layers_end(page); layer < end; layer++)
        if (has_unseen_writes(analysis, thread, layer) &&
            unseen_write(analysis, thread, layer, (struct bytes){address, 1}))
            return true;
    return false;
}

/* A read: of a step's operand, or else of the kernel. */
struct read {
    uint64_t position;
    enum atomic_read scope;
    struct site_facts *load; /* NULL unless the scope is still to be narrowed by what the code does */
    const struct steps *steps;
};

static enum atomic_read scope_of(struct analysed_thread *thread, const struct read *read,
                                 const struct shadow_page *page, uint64_t address) {
    if (!read->load)
        return read->scope;
    enum load_kind kind =
        read->load->kind ?: classify_load(read->steps->next->path->user, read->load, read->steps);
    /* Outside a lock, such an update is a race, or is ordered by other means. A JIT's profile counters are
     * so. */
    bool is_in_lock = thread->atomics.held_count || thread->atomics.released_at > read->position;
    if (kind == LOAD_NEUTRAL || (kind == LOAD_OF_COUNTER && !is_in_lock))
        return READS_NOTHING;
    return scope_of_load(thread, kind, page, address);
}

/* Whether the thread itself writes all of the bytes after the position, in its open batch. */
static bool overwrites(const struct analysed_thread *thread, const struct shadow_page *page,
                       struct bytes part, uint64_t position) {
    size_t first = word_index(part.address), last = word_index(part.address + part.size - 1);
    const struct layer *own = own_layer(page, thread->identity.number);
    return own && last - first <= 1 && layer_read(own, first, first) > position &&
           layer_read(own, last, last) > position;
}

/* Whoever waits for this thread's write has then waited for those too. Without this, each of many threads
 * that update one word would wait for all the others. */
static void drop_superseded(const struct analysis *analysis, const struct analysed_thread *thread,
                            struct shadow_page *page, struct bytes part) {
    for (struct layer *layer = page->layers, *end = layers_end(page); layer < end; layer++) {
        const struct analysed_thread *writer = analysis->threads[layer->thread];
        if (layer->cells && writer && writer != thread && !writer->open)
            layer->cells[word_index(part.address)] = layer->cells[word_index(part.address + part.size - 1)] =
                0;
    }
}

static uint64_t *clean_entry(uint64_t *entries, uint64_t key) {
    return &entries[key * UINT64_C(0x9e3779b97f4a7c15) >> 56];
}

_Static_assert(CLEAN_LIMIT == 1 << (64 - 56), "clean_entry");

/* An address that a batch loads again is taken to be loaded with the same size. */
static bool is_clean(struct clean_places *clean, uint64_t place) {
    uint64_t address = bytes_at(place).address, page = address >> SHADOW_PAGE_BITS;
    return (*clean_entry(clean->pages, page) == (page ^ clean->tag)) ||
           (*clean_entry(clean->addresses, address) == (address ^ clean->tag));
}

static void forget_clean_places(struct clean_places *clean) {
    if (!(clean->tag += UINT64_C(1) << 48))
        *clean = (struct clean_places){.tag = UINT64_C(1) << 48};
}

static void check_in_page(struct analysis *analysis, struct analysed_thread *thread, struct bytes part,
                          const struct read *read) {
    struct page_entry *entry = shadow_entry(&analysis->shadow, thread->identity.space, part.address);
    bool has_stale_layer = false, is_page_clean = true, is_part_clean = true, is_update = false;
    unsigned waits = 0;
    for (const struct layer *layer = entry->page->layers, *end = layers_end(entry->page); layer < end;
         layer++) {
        has_stale_layer |= layer->latest <= analysis->shadow.writers[layer->thread].simulated;
        if (!has_unseen_writes(analysis, thread, layer))
            continue;
        is_page_clean = false;
        uint64_t written = unseen_write(analysis, thread, layer, part);
        is_part_clean &= !written;
        if (!written || (layer->is_weak && read->scope != READS_ALL_WRITES))
            continue;
        enum atomic_read scope = scope_of(thread, read, entry->page, part.address);
        if (scope == READS_NOTHING || (scope == READS_STRONG_WRITES && layer->is_weak))
            continue;
        is_update = overwrites(thread, entry->page, part, read->position);
        add_constraint(thread, (struct constraint){read->position, written, layer->thread,
                                                   is_update ? CONSTRAINT_UPDATE : CONSTRAINT_WAIT});
        waits += scope == READS_ALL_WRITES;
    }
    struct clean_places *clean = &analysis->clean;
    uint64_t key = is_page_clean ? part.address >> SHADOW_PAGE_BITS : part.address;
    if (is_part_clean)
        *clean_entry(is_page_clean ? clean->pages : clean->addresses, key) = key ^ clean->tag;
    if (waits > 1 && is_update)
        drop_superseded(analysis, thread, entry->page, part);
    if (has_stale_layer)
        shadow_prune(&analysis->shadow, entry);
}

__attribute__((noinline)) static void check_read(struct analysis *analysis, struct analysed_thread *thread,
                                                 struct bytes bytes, struct read read) {
    for (uint64_t size; read.scope && (size = left_in_page(bytes)); bytes.address += size, bytes.size -= size)
        check_in_page(analysis, thread, (struct bytes){bytes.address, size}, &read);
}

void depend_on_writes(struct analysis *analysis, struct analysed_thread *thread, struct bytes bytes,
                      enum atomic_read scope) {
    check_read(analysis, thread, bytes, (struct read){thread->position, scope});
}

__attribute__((noinline)) static void check_unusual_loads(struct analysis *analysis,
                                                          struct analysed_thread *thread, struct steps steps,
                                                          uint64_t position) {
    struct path_facts *facts = steps.next->path->user;
    for (struct site_facts *load = loads_of(facts); load < loads_of(facts) + facts->load_count; load++) {
        struct bytes bytes = bytes_of(&steps, load);
        enum atomic_read scope =
            load->is_atomic ? scope_of_atomic(analysis, thread, bytes.address) : READS_ALL_WRITES;
        check_read(analysis, thread, bytes, (struct read){position, scope});
    }
    end_atomic(thread, position);
}

__attribute__((noinline)) static void check_load(struct analysis *analysis, struct analysed_thread *thread,
                                                 struct steps steps, struct site_facts *load,
                                                 uint64_t position) {
    check_read(analysis, thread, (struct bytes){steps.addresses[load->site], load->size},
               (struct read){position, READS_ALL_WRITES, load, &steps});
}

/* The scheduler may have to postpone a wait for a batch that ran at the same time. So within a batch each
 * load has its own, and only writes of closed batches come to count as seen. */
static void remember_waits(const struct analysis *analysis, struct analysed_thread *thread) {
    const struct constraint *all = thread->plan.constraints;
    for (size_t count = arrlenu(all); count && all[count - 1].position >= thread->position; count--) {
        const struct constraint *each = &all[count - 1];
        const struct analysed_thread *other = is_wait(each) ? analysis->threads[each->thread] : NULL;
        if (other && each->value <= other->position && each->value > known_of(analysis, thread, each->thread))
            thread->seen[each->thread % SEEN_LIMIT] = (struct seen){each->thread, each->value};
    }
}

/* Tells which addresses another thread may have written to. */
struct load_filter {
    const uint32_t *bits;
    uint32_t salt, others;
    struct clean_places *clean;
};

/* A load that reaches into another page is judged by its first. Only data that was handed over by other means
 * is read so. */
static inline bool needs_check(struct load_filter filter, uint64_t address) {
    return filter.bits[filter_index(filter.salt, address)] & filter.others &&
           !is_clean(filter.clean, address);
}

/* Returns the first address that needs a check, or `end`. The reader pads its addresses to whole groups. */
static const uint64_t *find_unchecked(struct load_filter filter, const uint64_t *address,
                                      const uint64_t *end) {
    enum { GROUP = 8 };
    for (; address < end; address += GROUP) {
        uint32_t bits = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP; i++)
            bits |= filter.bits[filter_index(filter.salt, address[i])];
        for (size_t i = 0; bits & filter.others && i < GROUP && address + i < end; i++)
            if (needs_check(filter, address[i]))
                return address + i;
    }
    return end;
}

static void check_step(struct analysis *analysis, struct analysed_thread *thread, struct load_filter filter,
                       struct steps steps, uint64_t position) {
    struct path_facts *facts = steps.next->path->user;
    if (!facts->is_plain)
        return check_unusual_loads(analysis, thread, steps, position);
    for (struct site_facts *load = loads_of(facts), *end = load + facts->load_count; load < end; load++)
        if (load->kind != LOAD_NEUTRAL && needs_check(filter, steps.addresses[load->site]))
            check_load(analysis, thread, steps, load, position);
}

/* Returns how many positions it took. */
static inline uint64_t pass_step(struct steps *steps) {
    const struct path_facts *facts = steps->next->path->user;
    uint64_t references = facts->is_plain ? facts->references : references_of(steps);
    steps->next++;
    steps->addresses += facts->address_count;
    return references;
}

static struct load_filter begin_checks(struct analysis *analysis, const struct analysed_thread *thread) {
    uint32_t own = analysis->shadow.writers[thread->identity.number].bit;
    forget_clean_places(&analysis->clean);
    return (struct load_filter){analysis->shadow.filter, filter_salt(thread->identity.space),
                                ~(own | EAGER_BIT) | COMMON_BIT, &analysis->clean};
}

bool check_listed_loads(struct analysis *analysis, struct analysed_thread *thread) {
    struct load_filter filter = begin_checks(analysis, thread);
    const uint64_t *load = thread->loads, *end = thread->loads_end;
    for (; (load = find_unchecked(filter, load, end)) < end; load++) {
        struct bytes bytes = bytes_at(*load);
        if (!bytes.size || left_in_page(bytes) < bytes.size)
            return false;
        check_in_page(analysis, thread, bytes, &(struct read){.scope = READS_NOTHING});
        if (!is_clean(filter.clean, bytes.address))
            return false;
    }
    return true;
}

void check_loads(struct analysis *analysis, struct analysed_thread *thread) {
    struct load_filter filter = begin_checks(analysis, thread);
    struct steps steps = thread->unchecked;
    size_t count =
        steps.end - steps.next == 1 ? steps.next->path->address_count : thread->open->address_count;
    const uint64_t *end = steps.addresses + count;
    for (uint64_t position = thread->position; steps.next < steps.end; position += pass_step(&steps)) {
        if (!thread->atomics.attempted) {
            const uint64_t *unchecked = find_unchecked(filter, steps.addresses, end);
            if (unchecked == end)
                break;
            while (steps.addresses + ((const struct path_facts *)steps.next->path->user)->address_count <=
                   unchecked)
                position += pass_step(&steps);
        }
        check_step(analysis, thread, filter, steps, position);
    }
    remember_waits(analysis, thread);
}
