/*
 * Finds wait loops. A round of one stores nothing outside its stack, and loads only what the round before
 * did. It also shows that it is waiting: it pauses or yields, or else it has no state that could ever end it.
 */
#include "analysis/cache/order/analysis.h"

#include <stb_ds.h>
#include <string.h>

enum {
    /* A longer round than this does something besides. */
    ROUND_REFERENCES = 512,
    REFERENCES_PER_PAUSE = 32,
    YIELD_PAUSES = 16,
    /* A thread that has gone so far since its last round is not spinning any more. */
    LONGEST_ROUND = 1 << 14,
};

/* A flag on its own stack counts only if the loop has no variables there. */
static bool polls_anything(const struct analysed_thread *thread, struct path_facts *facts,
                           const uint64_t *addresses, uint64_t since) {
    for (const struct site_facts *load = loads_of(facts); load < loads_of(facts) + facts->load_count; load++)
        if (!is_near_stack(thread->stack_pointer, addresses[load->site]) ||
            thread->spins.stack_store_at <= since)
            return true;
    return false;
}

static void add_spin(struct analysed_thread *thread, struct spin spin) {
    struct spin *last = arrlenu(thread->plan.spins) ? &arrlast(thread->plan.spins) : NULL;
    if (last && spin.from <= last->to)
        last->to = spin.to;
    else
        arrput(thread->plan.spins, spin);
    thread->spins.last_end = spin.to;
}

static uint64_t latest_work(const struct spins *spins) {
    return spins->busy_at > spins->stored_at ? spins->busy_at : spins->stored_at;
}

static void add_round(struct analysed_thread *thread, struct path_facts *facts, const uint64_t *addresses,
                      struct spin round) {
    struct spins *spins = &thread->spins;
    if (spins->last_end <= latest_work(spins)) {
        memset(spins->polled, 0, sizeof spins->polled);
        spins->began_tsc = thread->silent_since;
        spins->second_round_end = 2 * round.to - round.from;
    }
    for (const struct site_facts *load = loads_of(facts); load < loads_of(facts) + facts->load_count; load++)
        spins->polled[(facts->path->first_site + load->site) % POLLED_LIMIT] = addresses[load->site];
    mark_as_waiting(facts);
    add_spin(thread, round);
}

static uint64_t sum_of_loads(struct path_facts *facts, const uint64_t *addresses) {
    uint64_t sum = 0;
    for (const struct site_facts *load = loads_of(facts); load < loads_of(facts) + facts->load_count; load++)
        sum += addresses[load->site];
    return sum;
}

bool extend_spin(struct analysed_thread *thread, const struct memtick_batch *batch) {
    struct path_facts *facts = thread->latest_path;
    struct recent_step *recent = &thread->spins.recent[facts->path->number % RECENT_STEP_LIMIT];
    size_t width = facts->address_count, count = batch->step_count;
    if (thread->spins.last_end + facts->references != thread->position || batch->steps->path != facts->path ||
        !is_spinning(thread) || !facts->is_plain || facts->store_count || recent->facts != facts ||
        recent->address_sum != sum_of_loads(facts, batch->addresses) ||
        !(facts->pauses || begins_stateless_loop(facts, facts->references)) ||
        memcmp(batch->steps, batch->steps + 1, (count - 1) * sizeof *batch->steps) != 0 ||
        memcmp(batch->addresses, batch->addresses + width, (count - 1) * width * sizeof *batch->addresses) !=
            0)
        return false;
    recent->position = thread->position + (count - 1) * facts->references;
    add_spin(thread, (struct spin){thread->spins.last_end, recent->position});
    return true;
}

void watch_for_spin(struct analysed_thread *thread, struct path_facts *facts, const uint64_t *addresses,
                    uint64_t position) {
    struct spins *spins = &thread->spins;
    spins->pauses += facts->pauses;
    spins->stack_store_at = facts->store_count && facts->is_plain ? position + 1 : spins->stack_store_at;
    if (!facts->load_count)
        return;
    struct recent_step *recent = &spins->recent[facts->path->number % RECENT_STEP_LIMIT], before = *recent;
    uint64_t sum = sum_of_loads(facts, addresses);
    *recent = (struct recent_step){facts, sum, position, spins->pauses};
    if (before.facts != facts || before.address_sum != sum) {
        spins->busy_at = position;
        return;
    }
    uint64_t length = position - before.position, pauses = spins->pauses - before.pauses;
    if (before.position >= latest_work(spins) && polls_anything(thread, facts, addresses, before.position) &&
        (pauses ? length <= ROUND_REFERENCES + pauses * REFERENCES_PER_PAUSE
                : begins_stateless_loop(facts, length)))
        add_round(thread, facts, addresses, (struct spin){before.position, position});
}

bool may_end_in_spin(const uint64_t *loads, const uint64_t *end) {
    enum { LONGEST_PERIOD = 8, REPEATED = 32 };
    for (ptrdiff_t period = 1; end - loads >= REPEATED + LONGEST_PERIOD && period <= LONGEST_PERIOD; period++)
        if (end[-1] == end[-1 - period] &&
            memcmp(end - REPEATED, end - REPEATED - period, REPEATED * sizeof *end) == 0)
            return true;
    return false;
}

void note_yield(struct analysed_thread *thread) {
    thread->spins.pauses += YIELD_PAUSES;
    thread->spins.watch_end = thread->position + WATCHED_REFERENCES;
}

bool is_spinning(const struct analysed_thread *thread) {
    const struct spins *spins = &thread->spins;
    return latest_work(spins) < spins->last_end && spins->last_end + LONGEST_ROUND > thread->position;
}

static bool is_lock_at(struct analysis *analysis, const struct analysed_thread *thread, uint64_t address) {
    const struct sync_word *word =
        sync_word_in(shadow_entry(&analysis->shadow, thread->identity.space, address)->page, address);
    return word && word->is_lock;
}

/* One that waits for a lock may get it much sooner in the model, where no holder is pre-empted. */
bool will_spin_on(struct analysis *analysis, struct analysed_thread *thread) {
    struct spins *spins = &thread->spins;
    bool is_recent = analysis->now - spins->began_tsc < LOCK_TIME;
    if (is_recent && spins->last_end < spins->second_round_end)
        return false;
    for (size_t i = 0; i < POLLED_LIMIT && !spins->has_ended; i++) {
        if (spins->polled[i] && is_recent && is_lock_at(analysis, thread, spins->polled[i]))
            return false;
        spins->has_ended = spins->polled[i] && has_unseen_write(analysis, thread, spins->polled[i]);
    }
    return !spins->has_ended;
}
