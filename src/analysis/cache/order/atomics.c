/*
 * Tells which atomic instructions may change places.
 *
 * By default a write is strong, and a read waits for all writes before it: the observed order is kept. Two
 * kinds of word are known to allow more. Their own operations are weak, and wait only for strong writes.
 *
 * - A lock: one thread has taken and released it twice in a row, or many have with one instruction. It then
 * keeps only mutual exclusion. Whether an attempt succeeded is not known, so each counts as holding the lock,
 * until the thread sleeps on it or anyone releases it.
 * - A counter: a statistic, an index, a reference count or a read lock. Adding is weak unless the thread may
 *   be looking for one particular value, as at a barrier. Subtracting is weak if the thread takes back what
 * it added; anything else may be a semaphore or the last reference.
 */
#include "analysis/cache/order/analysis.h"

#include "base/arrays.h"

enum {
    LOCK_STREAK = 2,
    LOCK_SECTIONS = 8,
    /* At a barrier one thread can arrive twice in a row. So only a longer streak shows that a word is no
       barrier. */
    COUNTER_STREAK = 4,
    RETRY_REFERENCES = 128,
    OWNER_TRIALS = 4,
    FIELD_DISTANCE = 16, /* bytes from the lock word */
    FIELD_STEPS = 4,     /* after the lock was taken */
};

static bool holds(const struct analysed_thread *thread, const struct sync_word *word) {
    for (size_t i = 0; i < thread->atomics.held_count; i++)
        if (thread->atomics.held[i] == word)
            return true;
    return false;
}

void release_lock(struct analysed_thread *thread, struct sync_word *word, uint64_t position) {
    struct atomics *atomics = &thread->atomics;
    for (size_t i = 0; i < atomics->held_count; i++) {
        if (atomics->held[i] == word) {
            atomics->held[i] = atomics->held[--atomics->held_count];
            atomics->released_at = position;
            remove_value(word->holders, thread);
            add_constraint(thread, (struct constraint){position, word->number, .kind = CONSTRAINT_UNLOCK});
            return;
        }
    }
}

void release_all_locks(struct analysed_thread *thread) {
    while (thread->atomics.held_count)
        release_lock(thread, thread->atomics.held[0], thread->position);
}

/* The lock has been released, so the attempt of any other thread that seemed to hold it must have failed. */
static void end_all_holds(struct analysed_thread *thread, struct sync_word *word, uint64_t position) {
    release_lock(thread, word, position);
    while (arrlenu(word->holders))
        release_lock(word->holders[0], word, word->holders[0]->position);
}

static void start_streak(struct sync_word *word, uint32_t thread) {
    word->latest_thread = thread;
    word->streak = 0;
    word->attempt_pc = 0;
}

/*
 * A lock may have fields of its own, which order no critical sections. A mutex that notes its owner tests
 * that field once it has the lock, sets it, and clears it again at the end. A recursive one sets its depth at
 * once, and tests that at the end.
 */
void look_for_lock_fields(struct analysis *analysis, struct analysed_thread *thread) {
    struct atomics *atomics = &thread->atomics;
    struct steps steps = steps_of(thread->open);
    uint64_t position = thread->position, first = atomics->lock_address - FIELD_DISTANCE;
    uint32_t read = 0, tested = 0; /* a bit for each word from `first` on */
    atomics->seeks_fields = false;
    for (unsigned i = 0; i < FIELD_STEPS && steps.next < steps.end; i++, steps_advance(&steps)) {
        const struct memtick_path *path = steps.next->path;
        struct work work = step_work(&steps);
        position += work_references(&work);
        for (uint32_t j = 0; j < path->site_count; j++) {
            uint64_t address = steps.addresses[j];
            if (address - first > UINT64_C(2) * FIELD_DISTANCE || address == atomics->lock_address)
                continue;
            uint32_t bit = UINT32_C(1) << ((address - first) >> WORD_BITS);
            if (path->sites[j].flags & MEMTICK_SITE_READS) {
                tested |= !(read & bit) && only_tests_zero(&steps, (uint16_t)j) ? bit : 0;
                read |= bit;
            } else if (!(read & bit)) {
                shadow_sync_word(&analysis->shadow, steps.space, address)->is_set_by_holders = true;
            } else if (tested & bit && !atomics->field_address) {
                atomics->field_address = address;
                atomics->field_position = position;
            }
        }
    }
}

static uint64_t own_write(const struct analysed_thread *thread, const struct shadow_page *page,
                          uint64_t address) {
    const struct layer *layer = own_layer(page, thread->identity.number);
    return layer ? layer_read(layer, word_index(address), word_index(address)) : 0;
}

static void confirm_owner_field(struct analysis *analysis, struct analysed_thread *thread) {
    struct shadow *shadow = &analysis->shadow;
    uint32_t space = thread->identity.space;
    uint64_t address = thread->atomics.field_address;
    thread->atomics.field_address = 0;
    if (own_write(thread, shadow_entry(shadow, space, address)->page, address) >
        thread->atomics.field_position)
        shadow_sync_word(shadow, space, address)->lock = thread->atomics.lock;
}

/* Returns whether it is a weak write. */
static bool release(struct analysis *analysis, struct analysed_thread *thread, struct sync_word *word,
                    uint64_t position) {
    bool is_weak = holds(thread, word);
    if (thread->atomics.field_address && thread->atomics.lock == word->number)
        confirm_owner_field(analysis, thread);
    end_all_holds(thread, word, position);
    word->attempt_pc = 0;
    if (thread->atomics.lock == word->number)
        thread->atomics.section_pc = 0;
    if (!word->is_lock && !word->is_counter && ++word->streak >= LOCK_STREAK) {
        word->is_lock = true;
        word->owner_trials = 0;
    }
    return is_weak;
}

static bool has_taken(const struct analysed_thread *thread, const struct sync_word *word) {
    return holds(thread, word) || (word->latest_thread == thread->identity.number && word->attempt_pc);
}

/* For a plain store. Returns whether it follows the thread's own attempt on a word that is free or taken. A
 * spin lock that is always contended may never be taken twice in a row, but all threads take it alike. So do
 * those that count down at a barrier, but they then poll another word. */
static bool count_section(struct analysed_thread *thread, struct sync_word *word) {
    struct atomics *atomics = &thread->atomics;
    if (atomics->lock != word->number || !atomics->section_pc)
        return false;
    word->sections = word->section_pc == atomics->section_pc ? word->sections + 1 : 1;
    word->section_pc = atomics->section_pc;
    atomics->section_pc = 0;
    word->is_lock |= word->sections >= LOCK_SECTIONS && !word->is_counter &&
                     (word->is_polled || !word->is_taken_by_subtracting);
    return true;
}

bool overwrite_sync_word(struct analysis *analysis, struct analysed_thread *thread, struct sync_word *word,
                         uint64_t position_after) {
    word->was_used = true;
    if (word->lock) {
        /* An owner field is written only under its lock. */
        word->lock = thread->atomics.held_count || thread->atomics.lock == word->lock ? word->lock : 0;
        return false;
    }
    bool was_own = count_section(thread, word);
    if (has_taken(thread, word))
        return release(analysis, thread, word, position_after);
    if (was_own) { /* another thread's attempt came between, and failed */
        end_all_holds(thread, word, position_after);
        start_streak(word, thread->identity.number);
        return false;
    }
    word->sections = 0;
    end_all_holds(thread, word, position_after);
    start_streak(word, thread->identity.number);
    word->is_lock = word->is_counter = word->is_taken_back = false;
    word->owner_trials = 0;
    return false;
}

/* False unless the word is known to be a lock. */
static bool await_lock(struct atomics *atomics, struct sync_word *word) {
    if (!word->is_lock || atomics->held_count == HELD_LIMIT)
        return false;
    atomics->attempted = word;
    word->users++;
    return true;
}

static bool attempt(struct analysed_thread *thread, struct sync_word *word, uint64_t address,
                    const struct value_use *use) {
    struct atomics *atomics = &thread->atomics;
    atomics->section_pc = use->operation != ATOMIC_EXCHANGE || use->tests_zero ? atomics->latest_pc : 0;
    word->streak = word->attempt_pc ? 0 : word->streak;
    word->attempt_pc = atomics->latest_pc;
    word->is_taken_by_subtracting = use->operation == ATOMIC_SUBTRACT;
    atomics->lock = word->number;
    atomics->lock_address = address;
    atomics->field_address = 0;
    atomics->seeks_fields = word->owner_trials < OWNER_TRIALS;
    word->owner_trials += atomics->seeks_fields;
    return await_lock(atomics, word);
}

/* The thread may have been pre-empted since its batch began, while others showed the word to be a lock. */
enum atomic_read scope_of_atomic(struct analysis *analysis, struct analysed_thread *thread,
                                 uint64_t address) {
    struct atomics *atomics = &thread->atomics;
    if (!atomics->was_attempt || atomics->was_weak)
        return atomics->read;
    struct sync_word *word =
        sync_word_in(shadow_entry(&analysis->shadow, thread->identity.space, address)->page, address);
    return word && await_lock(atomics, word) ? READS_STRONG_WRITES : atomics->read;
}

void end_atomic(struct analysed_thread *thread, uint64_t position) {
    struct atomics *atomics = &thread->atomics;
    struct sync_word *word = atomics->attempted;
    if (!word)
        return;
    atomics->attempted = NULL;
    word->users--;
    if (holds(thread, word))
        return;
    atomics->taken_at = position;
    atomics->held[atomics->held_count++] = word;
    arrput(word->holders, thread);
    add_constraint(thread, (struct constraint){position, word->number, .kind = CONSTRAINT_LOCK});
}

/* Brings the word's entry to the front. A new one replaces the last that is even, or else the last. */
static struct balance *balance_at(struct analysed_thread *thread, uint64_t address) {
    struct balance *all = thread->atomics.balances;
    size_t at = 0, spare = BALANCE_LIMIT - 1;
    for (; at < BALANCE_LIMIT && all[at].address != address; at++)
        spare = all[at].count || all[at].has_set ? spare : at;
    struct balance found = at < BALANCE_LIMIT ? all[at] : (struct balance){address};
    for (at = at < BALANCE_LIMIT ? at : spare; at; at--)
        all[at] = all[at - 1];
    all[0] = found;
    return all;
}

enum atomic_read scope_of_load(struct analysed_thread *thread, enum load_kind kind,
                               const struct shadow_page *page, uint64_t address) {
    struct sync_word *word = sync_word_in(page, address);
    if (!word)
        return kind == LOAD_FOR_SWAP ? READS_STRONG_WRITES : READS_ALL_WRITES;
    word->is_polled |= thread->atomics.lock == word->number && thread->atomics.section_pc;
    if (word->lock || (word->is_set_by_holders && thread->atomics.held_count && !is_spinning(thread) &&
                       own_write(thread, page, address) > thread->atomics.taken_at))
        return READS_NOTHING;
    /* A thread may look at a reference count before it drops its own reference. */
    bool has_reference =
        kind == LOAD_FOR_UPDATE && word->is_taken_back && balance_at(thread, address)->count > 0;
    return kind == LOAD_FOR_SWAP || word->is_lock || has_reference ? READS_STRONG_WRITES : READS_ALL_WRITES;
}

/* Returns whether the thread undoes what it did before. */
static bool change_balance(struct balance *balance, enum atomic_operation operation) {
    bool undoes = operation == ATOMIC_ADD ? balance->count < 0 : balance->count > 0;
    balance->count += operation == ATOMIC_ADD ? 1 : -1;
    return undoes;
}

/* Returns whether it is weak. To add what one has subtracted is to release a semaphore or a write lock. */
static bool count(struct sync_word *word, const struct value_use *use, bool undoes) {
    word->attempt_pc = 0;
    if (word->is_lock) { /* it was a write lock, and now has readers */
        word->is_lock = false;
        word->streak = 0;
        return false;
    }
    if (use->tests_zero)
        return false;
    if (use->operation == ATOMIC_SUBTRACT) {
        word->is_counter |= undoes;
        word->is_taken_back |= undoes;
        return undoes;
    }
    if (use->tests_equality || (use->feeds_swap && use->decides))
        return word->is_taken_back && !undoes;
    word->is_counter |= ++word->streak >= COUNTER_STREAK;
    return word->is_counter && !undoes;
}

static bool is_release(const struct analysed_thread *thread, const struct sync_word *word,
                       const struct value_use *use) {
    if (!has_taken(thread, word) || word->is_taken_by_subtracting)
        return false;
    if (use->operation == ATOMIC_EXCHANGE)
        return !use->decides && word->attempt_pc != thread->atomics.latest_pc;
    return use->operation == ATOMIC_CLEAR ||
           (!use->feeds_swap && (use->operation == ATOMIC_ADD || use->operation == ATOMIC_SUBTRACT));
}

/* A compare-and-swap that failed is tried again at once. */
static bool is_retry(const struct analysed_thread *thread, const struct value_use *use, uint64_t address,
                     uint64_t position) {
    const struct atomics *atomics = &thread->atomics;
    return use->feeds_swap && atomics->latest_address == address &&
           thread->spins.stored_at <= atomics->latest_position &&
           position - atomics->latest_position < RETRY_REFERENCES;
}

static bool is_others_lock(struct analysis *analysis, const struct analysed_thread *thread,
                           uint64_t address) {
    const struct sync_word *word =
        sync_word_in(shadow_entry(&analysis->shadow, thread->identity.space, address)->page, address);
    return word && word->is_lock && !has_taken(thread, word);
}

struct meaning {
    bool is_weak, is_attempt;
    enum atomic_read read;
};

static struct meaning meaning_of(bool is_weak, bool is_read) {
    return (struct meaning){is_weak, .read = !is_read  ? READS_NOTHING
                                             : is_weak ? READS_STRONG_WRITES
                                                       : READS_ALL_WRITES};
}

static struct meaning interpret(struct analysis *analysis, struct analysed_thread *thread,
                                const struct value_use *use, uint64_t address, uint64_t position_after) {
    struct shadow *shadow = &analysis->shadow;
    enum atomic_operation operation = use->operation;
    uint32_t space = thread->identity.space;
    bool is_sum = operation == ATOMIC_ADD || operation == ATOMIC_SUBTRACT,
         matters = use->decides || use->escapes;
    bool is_read = matters || (!is_sum && use->feeds_swap);
    struct sync_word *word = is_read ? shadow_sync_word(shadow, space, address)
                                     : sync_word_in(shadow_entry(shadow, space, address)->page, address);
    if (word && word->latest_thread != thread->identity.number)
        start_streak(word, thread->identity.number);
    struct balance *balance = balance_at(thread, address);
    bool had_set = balance->has_set;
    balance->has_set = !is_sum && is_read && operation != ATOMIC_CLEAR;
    balance->count = is_sum ? balance->count : 0;
    if (word && is_release(thread, word, use))
        return meaning_of(release(analysis, thread, word, position_after), is_read);
    if (had_set && operation == ATOMIC_SUBTRACT && !use->feeds_swap)
        return meaning_of(false, is_read);
    bool undoes = is_sum && change_balance(balance, operation);
    bool only_subtracts = operation == ATOMIC_SUBTRACT && !undoes && !use->feeds_swap;
    /* The last reference follows all others, but none need follow one that was not the last. */
    if (matters && only_subtracts && word->is_taken_back)
        return (struct meaning){.is_weak = true, .read = READS_ALL_WRITES};
    if (matters && (operation == ATOMIC_SET || operation == ATOMIC_EXCHANGE || only_subtracts)) {
        struct meaning meaning = meaning_of(attempt(thread, word, address, use), true);
        meaning.is_attempt = true;
        return meaning;
    }
    if (is_sum && is_read)
        return meaning_of(count(word, use, undoes), true);
    if (word && !is_sum) {
        release_lock(thread, word, thread->position);
        start_streak(word, thread->identity.number);
    }
    return meaning_of(is_sum && !(undoes && operation == ATOMIC_ADD), is_read);
}

bool begin_atomic(struct analysis *analysis, struct analysed_thread *thread, struct path_facts *facts,
                  const struct site_facts *site, uint64_t address, uint64_t position_after) {
    struct atomics *atomics = &thread->atomics;
    struct value_use use = *classify_atomic(facts, site);
    uint64_t pc = facts->path->sites[site->site].instruction;
    struct meaning meaning = meaning_of(atomics->was_weak, true);
    end_atomic(thread, thread->position); /* only another tool's trace has two in a batch */
    bool retries = is_retry(thread, &use, address, position_after);
    bool subtracts_again = retries && use.operation == ATOMIC_SUBTRACT && atomics->latest_pc == pc;
    /* The constants of a loop may have been set long before it, or in code that has not been linked to it
     * yet. */
    bool may_attempt = !facts->knows_atomic || (atomics->section_pc && atomics->lock_address == address);
    if (use.operation == ATOMIC_OTHER && use.feeds_swap &&
        (retries ? atomics->was_attempt : may_attempt && is_others_lock(analysis, thread, address)))
        use = (struct value_use){ATOMIC_SET, .decides = true};
    atomics->latest_pc = pc;
    atomics->latest_address = address;
    atomics->latest_position = position_after;
    if (use.operation == ATOMIC_ADD_REAL)
        meaning = (struct meaning){.is_weak = true};
    else if (!subtracts_again)
        meaning = interpret(analysis, thread, &use, address, position_after);
    atomics->was_weak = meaning.is_weak;
    atomics->was_attempt = meaning.is_attempt;
    atomics->read = meaning.read;
    note_write(analysis, thread, (struct bytes){address, site->size}, position_after, meaning.is_weak);
    return meaning.is_attempt;
}
