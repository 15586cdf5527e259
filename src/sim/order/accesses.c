/* A thread whose course may depend on a value waits for the writes that the value may have come from. */
#include "sim/order/analysis.h"

#include <stb_ds.h>

enum { PAGE_SIZE = 1 << SHADOW_PAGE_BITS };

/* Most code stores something soon. Only after so many positions without that is a wait loop looked for. */
enum { QUIET_REFERENCES = 24 };

static uint64_t left_in_page(struct bytes bytes) {
    uint64_t room = PAGE_SIZE - bytes.address % PAGE_SIZE;
    return bytes.size < room ? bytes.size : room;
}

static void write_words(struct analysis *analysis, const struct analysed_thread *thread, struct bytes part,
                        uint64_t position, bool is_weak) {
    uint32_t space = thread->identity.space, number = thread->identity.number;
    const struct page_entry *entry = shadow_entry(&analysis->shadow, space, part.address);
    struct layer *layer = entry->thread == number && !is_weak
                              ? entry->layer
                              : shadow_layer(&analysis->shadow, space, part.address, number, is_weak);
    layer_write(&analysis->shadow, layer, word_index(part.address), word_index(part.address + part.size - 1),
                position);
}

void note_write(struct analysis *analysis, struct analysed_thread *thread, struct bytes bytes,
                uint64_t position, bool is_weak) {
    for (uint64_t size; (size = left_in_page(bytes)); bytes.address += size, bytes.size -= size)
        write_words(analysis, thread, (struct bytes){bytes.address, size}, position, is_weak);
}

/* Within one page that is eager. */
__attribute__((noinline)) static void store_now(struct analysis *analysis, struct analysed_thread *thread,
                                                struct bytes part, uint64_t position) {
    const struct page_entry *entry = shadow_entry(&analysis->shadow, thread->identity.space, part.address);
    struct sync_word *const *words = entry->page->words;
    size_t first = word_index(part.address), last = word_index(part.address + part.size - 1);
    bool is_weak = false;
    for (size_t i = first; words && i <= last; i++)
        if (words[i])
            is_weak =
                overwrite_sync_word(analysis, thread, words[i], position) && part.size <= sizeof(uint64_t);
    write_words(analysis, thread, part, position, is_weak);
}

__attribute__((noinline)) static void note_any_store(struct analysis *analysis,
                                                     struct analysed_thread *thread, struct bytes bytes,
                                                     uint64_t position) {
    struct shadow *shadow = &analysis->shadow;
    for (uint64_t size; (size = left_in_page(bytes)); bytes.address += size, bytes.size -= size)
        if (!defer_write(shadow->filter, &shadow->writers[thread->identity.number], bytes.address, size,
                         position))
            store_now(analysis, thread, (struct bytes){bytes.address, size}, position);
}

/* All that an operand of the first step covers. */
static struct bytes bytes_of(const struct steps *steps, const struct site_facts *operand) {
    const struct memtick_path *path = steps->next->path;
    uint64_t address = steps->addresses[operand->site];
    if (!path->repeats)
        return (struct bytes){address, operand->size};
    uint64_t count = steps->addresses[path->site_count];
    bool descends = (int64_t)steps->addresses[path->site_count + 1] < 0;
    return (struct bytes){descends ? address - (count - 1) * operand->size : address, count * operand->size};
}

static uint64_t references_of(const struct steps *steps) {
    struct work work = step_work(steps);
    return work_references(&work);
}

/* For a string or an atomic instruction. Returns whether the step may be part of a wait loop. */
__attribute__((noinline)) static bool note_unusual_stores(struct analysis *analysis,
                                                          struct analysed_thread *thread, struct steps steps,
                                                          uint64_t position) {
    struct path_facts *facts = steps.next->path->user;
    bool may_wait = !facts->path->repeats;
    for (const struct site_facts *store = facts->operands; store < loads_of(facts); store++) {
        if (store->is_atomic && !facts->path->repeats) {
            may_wait &= begin_atomic(analysis, thread, facts, store, steps.addresses[store->site], position);
        } else {
            note_any_store(analysis, thread, bytes_of(&steps, store), position);
            may_wait = false;
        }
    }
    return may_wait;
}

static inline struct path_facts *facts_of(struct analysis *analysis, const struct memtick_step *step) {
    return step->path->user ?: path_facts_create(step->path, &analysis->paths);
}

/* For a thread whose memory nobody else can see. */
static uint64_t count_references(struct analysis *analysis, struct steps steps) {
    uint64_t count = 0;
    for (; steps.next < steps.end; steps.next++) {
        const struct path_facts *facts = facts_of(analysis, steps.next);
        count += facts->is_plain ? facts->references : references_of(&steps);
        steps.addresses += facts->address_count;
    }
    return count;
}

static uint64_t note_steps(struct analysis *analysis, struct analysed_thread *thread, struct steps steps) {
    struct writer *writer = &analysis->shadow.writers[thread->identity.number];
    struct path_facts *previous = thread->latest_path;
    uint64_t position = thread->position, stored_at = thread->spins.stored_at, stack = thread->stack_pointer;
    for (; steps.next < steps.end; steps.next++) {
        struct path_facts *facts = facts_of(analysis, steps.next);
        uint64_t after = position + facts->references;
        previous->successor = facts;
        facts->predecessor = previous;
        if (__builtin_expect(!facts->is_plain, 0)) {
            after = position + references_of(&steps);
            thread->spins.stored_at = stored_at;
            stored_at = note_unusual_stores(analysis, thread, steps, after) ? stored_at : after;
        } else {
            for (const struct site_facts *store = facts->operands, *end = loads_of(facts); store < end;
                 store++) {
                uint64_t address = steps.addresses[store->site];
                if (__builtin_expect(address % PAGE_SIZE + store->size > PAGE_SIZE, 0))
                    note_any_store(analysis, thread, (struct bytes){address, store->size}, after);
                else if (!defer_write(analysis->shadow.filter, writer, address, store->size, after))
                    store_now(analysis, thread, (struct bytes){address, store->size}, after);
                stored_at = is_near_stack(stack, address) ? stored_at : after;
            }
        }
        if (position >= stored_at + QUIET_REFERENCES) {
            thread->spins.stored_at = stored_at;
            watch_for_spin(thread, facts, steps.addresses, position);
        }
        steps.addresses += facts->address_count;
        position = after;
        previous = facts;
    }
    thread->latest_path = previous;
    thread->spins.stored_at = stored_at;
    return position;
}

void note_stores(struct analysis *analysis, struct analysed_thread *thread) {
    const struct memtick_batch *batch = thread->open;
    struct steps steps = steps_of(batch);
    thread->stack_pointer = cursor_stack_pointer(thread->cursor);
    thread->atomics.read = READS_ALL_WRITES;
    thread->unchecked = steps;
    if (!thread->has_company && !arrlenu(thread->calls.creations) &&
        !shared_maps_has_any(&analysis->shadow.maps, steps.space)) {
        thread->open_end = thread->position + count_references(analysis, steps);
        thread->unchecked.end = steps.next;
        return;
    }
    if (extend_spin(thread, batch)) {
        thread->open_end = thread->position + batch->step_count * thread->latest_path->references;
        thread->unchecked.end = steps.next + 1;
        return;
    }
    thread->open_end = note_steps(analysis, thread, steps);
    if (thread->atomics.seeks_fields && batch->instruction_count)
        look_for_lock_fields(analysis, thread);
}

/* The position up to which the other thread's writes need no wait. */
static uint64_t known_of(const struct analysis *analysis, const struct analysed_thread *thread,
                         uint32_t other) {
    const struct seen *seen = &thread->seen[other % SEEN_LIMIT];
    uint64_t simulated = analysis->shadow.writers[other].simulated;
    return seen->thread == other && seen->position > simulated ? seen->position : simulated;
}

/* The position of the layer's last write to the bytes, if the thread has not waited for it; or 0. */
static uint64_t unseen_write(const struct analysis *analysis, const struct analysed_thread *thread,
                             const struct layer *layer, struct bytes part) {
    uint64_t known = known_of(analysis, thread, layer->thread);
    if (layer->thread == thread->identity.number || layer->latest <= known)
        return 0;
    uint64_t written = layer_read(layer, word_index(part.address), word_index(part.address + part.size - 1));
    return written > known ? written : 0;
}

bool has_unseen_write(struct analysis *analysis, const struct analysed_thread *thread, uint64_t address) {
    const struct shadow_page *page = shadow_entry(&analysis->shadow, thread->identity.space, address)->page;
    for (const struct layer *layer = page->layers; layer; layer = layer->next)
        if (unseen_write(analysis, thread, layer, (struct bytes){address, 1}))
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
    return kind == LOAD_NEUTRAL ? READS_NOTHING : scope_of_load(thread, kind, page, address);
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
    for (struct layer *layer = page->layers; layer; layer = layer->next) {
        const struct analysed_thread *writer = analysis->threads[layer->thread];
        if (layer->cells && writer && writer != thread && !writer->open)
            layer->cells[word_index(part.address)] = layer->cells[word_index(part.address + part.size - 1)] =
                0;
    }
}

static void check_in_page(struct analysis *analysis, struct analysed_thread *thread, struct bytes part,
                          const struct read *read) {
    struct page_entry *entry = shadow_entry(&analysis->shadow, thread->identity.space, part.address);
    bool has_stale_layer = false;
    unsigned waits = 0;
    for (const struct layer *layer = entry->page->layers; layer; layer = layer->next) {
        has_stale_layer |= layer->latest <= analysis->shadow.writers[layer->thread].simulated;
        if (layer->is_weak && read->scope != READS_ALL_WRITES)
            continue;
        uint64_t written = unseen_write(analysis, thread, layer, part);
        enum atomic_read scope = written ? scope_of(thread, read, entry->page, part.address) : READS_NOTHING;
        if (scope == READS_ALL_WRITES || (scope == READS_STRONG_WRITES && !layer->is_weak))
            add_wait(analysis, thread, read->position, layer->thread, written);
        waits += scope == READS_ALL_WRITES;
    }
    if (waits > 1 && overwrites(thread, entry->page, part, read->position))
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
    for (struct site_facts *load = loads_of(facts); load < loads_of(facts) + facts->load_count; load++)
        check_read(analysis, thread, bytes_of(&steps, load),
                   (struct read){position, load->is_atomic ? thread->atomics.read : READS_ALL_WRITES});
    end_atomic(thread, position);
}

__attribute__((noinline)) static void check_load(struct analysis *analysis, struct analysed_thread *thread,
                                                 struct steps steps, struct site_facts *load,
                                                 uint64_t position) {
    check_read(analysis, thread, (struct bytes){steps.addresses[load->site], load->size},
               (struct read){position, READS_ALL_WRITES, load, &steps});
}

/* The scheduler may have to drop a wait for a batch that ran at the same time. So within a batch each load
 * has its own, and only writes of closed batches come to count as seen. */
static void remember_waits(const struct analysis *analysis, struct analysed_thread *thread) {
    const struct constraint *first = thread->plan.constraints;
    for (const struct constraint *each = first + arrlenu(first);
         each > first && each[-1].position >= thread->position;) {
        const struct analysed_thread *other =
            (--each)->kind == CONSTRAINT_WAIT ? analysis->threads[each->thread] : NULL;
        if (other && each->value <= other->position && each->value > known_of(analysis, thread, each->thread))
            thread->seen[each->thread % SEEN_LIMIT] = (struct seen){each->thread, each->value};
    }
}

/* The bits of all that may have written where the batch has been. */
static uint32_t filter_batch(const uint32_t *filter, uint32_t salt, const struct memtick_batch *batch) {
    uint32_t bits = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < batch->address_count; i++)
        bits |= filter[filter_index(salt, batch->addresses[i])];
    return bits;
}

/* A load that reaches into another page is judged by its first. Only data that was handed over by other means
 * is read so. */
void check_loads(struct analysis *analysis, struct analysed_thread *thread) {
    const uint32_t *filter = analysis->shadow.filter;
    uint32_t salt = filter_salt(thread->identity.space);
    uint32_t others = ~(analysis->shadow.writers[thread->identity.number].bit | EAGER_BIT) | COMMON_BIT;
    uint64_t position = thread->position;
    struct steps steps = thread->unchecked;
    if (steps.end - steps.next > 1 && !thread->atomics.attempted &&
        !(filter_batch(filter, salt, thread->open) & others))
        return;
    for (; steps.next < steps.end; steps.next++) {
        struct path_facts *facts = steps.next->path->user;
        if (__builtin_expect(facts->is_plain, 1)) {
            for (struct site_facts *load = loads_of(facts), *end = load + facts->load_count; load < end;
                 load++)
                if (filter[filter_index(salt, steps.addresses[load->site])] & others &&
                    load->kind != LOAD_NEUTRAL)
                    check_load(analysis, thread, steps, load, position);
            position += facts->references;
        } else {
            check_unusual_loads(analysis, thread, steps, position);
            position += references_of(&steps);
        }
        steps.addresses += facts->address_count;
    }
    remember_waits(analysis, thread);
}
