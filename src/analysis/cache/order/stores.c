/* Notes each thread's writes in the shadow, and looks for wait loops between them. */
#include "analysis/cache/order/analysis.h"

#include <stb_ds.h>

/* Most code stores something soon. Only after so many positions without that is a wait loop looked for. */
enum { QUIET_REFERENCES = 24 };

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
static void store_now(struct analysis *analysis, struct analysed_thread *thread, struct bytes part,
                      uint64_t position) {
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

static void note_store(struct analysis *analysis, struct analysed_thread *thread, struct bytes bytes,
                       uint64_t position) {
    struct shadow *shadow = &analysis->shadow;
    for (uint64_t size; (size = left_in_page(bytes)); bytes.address += size, bytes.size -= size)
        if (!defer_write(shadow->filter, &shadow->writers[thread->identity.number], bytes.address, size,
                         position))
            store_now(analysis, thread, (struct bytes){bytes.address, size}, position);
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
            note_store(analysis, thread, bytes_of(&steps, store), position);
            may_wait = false;
        }
    }
    return may_wait;
}

static inline struct path_facts *facts_of(struct analysis *analysis, const struct memtick_step *step) {
    return step->path->user ?: path_facts_create(step->path, analysis->architecture, &analysis->paths);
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

/* Returns the position after it. */
static inline uint64_t note_step(struct analysis *analysis, struct analysed_thread *thread,
                                 struct steps *steps, uint64_t position) {
    struct spins *spins = &thread->spins;
    struct path_facts *facts = facts_of(analysis, steps->next);
    uint64_t after = position + (facts->is_plain ? facts->references : references_of(steps));
    thread->latest_path->successor = facts;
    facts->predecessor = thread->latest_path == analysis->no_path ? facts->predecessor : thread->latest_path;
    thread->latest_path = facts;
    if (!facts->is_plain && !note_unusual_stores(analysis, thread, *steps, after))
        spins->stored_at = after;
    for (const struct site_facts *store = facts->operands; facts->is_plain && store < loads_of(facts);
         store++) {
        uint64_t address = steps->addresses[store->site];
        note_store(analysis, thread, (struct bytes){address, store->size}, after);
        spins->stored_at = is_near_stack(thread->stack_pointer, address) ? spins->stored_at : after;
    }
    if (!facts->is_work) {
        spins->watch_end = after + WATCHED_REFERENCES;
        count_trial(facts);
    }
    if (position >= spins->watch_end)
        spins->busy_at = after;
    else if (position >= spins->stored_at + QUIET_REFERENCES)
        watch_for_spin(thread, facts, steps->addresses, position);
    steps->next++;
    steps->addresses += facts->address_count;
    return after;
}

static uint64_t note_steps(struct analysis *analysis, struct analysed_thread *thread, struct steps steps) {
    uint64_t position = thread->position;
    if (position >= thread->spins.watch_end + UNWATCHED_REFERENCES)
        thread->spins.watch_end = position + WATCHED_REFERENCES;
    while (steps.next < steps.end)
        position = note_step(analysis, thread, &steps, position);
    return position;
}

static bool is_alone(struct analysis *analysis, const struct analysed_thread *thread) {
    return !thread->has_siblings && !arrlenu(thread->calls.creations) &&
           !shared_maps_has_any(&analysis->shadow.maps, thread->identity.space);
}

/* The position after the last of the batch's stores that lies outside the stack. */
static uint64_t last_listed_store(const struct listing *listing, const struct analysed_thread *thread) {
    const struct deferred_write *end = listing->next_store;
    while (end > listing->stores && is_near_stack(thread->stack_pointer, bytes_at(end[-1].place).address))
        end--;
    return end > listing->stores ? end[-1].position : thread->spins.stored_at;
}

bool note_listed_stores(struct analysis *analysis, struct analysed_thread *thread) {
    const struct listing *listing = &analysis->listing;
    thread->stack_pointer = cursor_stack_pointer(thread->cursor);
    thread->open_end = listing->position;
    if (is_alone(analysis, thread)) {
        thread->loads_end = thread->loads;
        return true;
    }
    uint64_t stored_at = last_listed_store(listing, thread);
    if (listing->position >= stored_at + QUIET_REFERENCES &&
        may_end_in_spin(thread->loads, thread->loads_end)) {
        thread->spins.watch_end = listing->position;
        return false;
    }
    struct writer *writer = &analysis->shadow.writers[thread->identity.number];
    const struct deferred_write *write = listing->stores, *end = listing->next_store;
    for (; (write += defer_writes(analysis->shadow.filter, writer, write, (size_t)(end - write))) < end;
         write++)
        note_store(analysis, thread, bytes_at(write->place), write->position);
    thread->spins.stored_at = stored_at;
    thread->spins.busy_at = listing->position;
    thread->latest_path = analysis->no_path;
    return true;
}

void note_stores(struct analysis *analysis, struct analysed_thread *thread) {
    const struct memtick_batch *batch = thread->open;
    struct steps steps = steps_of(batch);
    thread->stack_pointer = cursor_stack_pointer(thread->cursor);
    thread->atomics.read = READS_ALL_WRITES;
    thread->unchecked = steps;
    if (is_alone(analysis, thread)) {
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
