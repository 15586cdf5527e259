/*
 * Keeps the analysis ahead of the scheduler. The two meet only between rounds, and a stored trace's rounds do
 * not depend on what has been fetched. So the order is the same with a helper thread as without.
 */
#include "analysis/cache/order/scheduler.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "base/threads.h"

#include <stdlib.h>

enum {
    ROUND_STEPS = 1 << 20,       /* longer than the helper may have to wait for a CPU */
    SOLO_INSTRUCTIONS = 1 << 20, /* fewer would not repay suspending the analysis */
};

#define READ_AHEAD_TIME MICROSECONDS(50000)

static void keep_piece(void *context, const struct queued_piece *queued) {
    struct scheduler *scheduler = context;
    if (!scheduler->solo || queued->piece.thread != scheduler->solo->simulated.number)
        arrput(scheduler->rounds.fetched, queued);
}

bool fetch_more(struct scheduler *scheduler) {
    struct rounds *rounds = &scheduler->rounds;
    if (rounds->is_exhausted)
        return false;
    rounds->is_exhausted = !memtick_fetch(scheduler->reader);
    for (const struct memtick_record *record; (record = memtick_record_read(scheduler->reader));) {
        analysis_take_record(rounds->analysis, record);
        take_record(scheduler, record_copy(record));
    }
    for (size_t i = 0; i < arrlenu(rounds->fetched); i++)
        analysis_take_piece(rounds->analysis, rounds->fetched[i]);
    empty_array(rounds->fetched);
    analysis_take_horizon(rounds->analysis, memtick_horizon(scheduler->reader), rounds->is_exhausted);
    return true;
}

static void *help(void *context) {
    struct rounds *rounds = context;
    pthread_setname_np(pthread_self(), "memtick-order");
    pthread_mutex_lock(&rounds->lock);
    while (!rounds->is_stopping) {
        if (!rounds->is_running) {
            pthread_cond_wait(&rounds->changed, &rounds->lock);
            continue;
        }
        pthread_mutex_unlock(&rounds->lock);
        analysis_run(rounds->analysis);
        pthread_mutex_lock(&rounds->lock);
        rounds->is_running = false;
        pthread_cond_signal(&rounds->changed);
    }
    pthread_mutex_unlock(&rounds->lock);
    return NULL;
}

static void read_ahead(struct scheduler *scheduler) {
    const struct analysis *analysis = scheduler->rounds.analysis;
    if (reader_is_live(scheduler->reader)) {
        if (reader_has_news(scheduler->reader))
            fetch_more(scheduler);
        return;
    }
    while (analysis->horizon < analysis->now + READ_AHEAD_TIME && fetch_more(scheduler))
        continue;
}

static void open_round(struct scheduler *scheduler) {
    struct rounds *rounds = &scheduler->rounds;
    rounds->is_open = true;
    rounds->analysis->budget = rounds->size;
    rounds->analysis->is_round_new = true;
    read_ahead(scheduler);
    if (rounds->may_have_helper && !rounds->has_helper)
        rounds->may_have_helper = rounds->has_helper =
            start_background_thread(&rounds->helper, help, rounds) == 0;
    if (!rounds->has_helper)
        return;
    pthread_mutex_lock(&rounds->lock);
    rounds->is_running = true;
    pthread_mutex_unlock(&rounds->lock);
    pthread_cond_signal(&rounds->changed);
}

/* A live round ends early at the horizon, since the program may be waiting for the scheduler. */
static void close_round(struct scheduler *scheduler) {
    struct rounds *rounds = &scheduler->rounds;
    struct analysis *analysis = rounds->analysis;
    pthread_mutex_lock(&rounds->lock);
    while (rounds->is_running)
        pthread_cond_wait(&rounds->changed, &rounds->lock);
    pthread_mutex_unlock(&rounds->lock);
    rounds->is_open = false;
    analysis_run(analysis);
    if (!reader_is_live(scheduler->reader)) {
        while (analysis->budget > 0 && fetch_more(scheduler))
            analysis_run(analysis);
        return;
    }
    if (analysis->budget >= rounds->size && fetch_more(scheduler))
        analysis_run(analysis);
    if (analysis->budget > 0 && analysis->horizon > analysis->now && !rounds->is_exhausted)
        analysis->now = analysis->horizon;
}

static void report_progress(struct scheduler *scheduler) {
    struct analysis *analysis = scheduler->rounds.analysis;
    for (size_t i = 0; i < arrlenu(scheduler->rounds.finished); i++)
        analysis_forget(analysis, analysis->threads[scheduler->rounds.finished[i]]);
    empty_array(scheduler->rounds.finished);
    for (size_t i = 0; i < arrlenu(analysis->present); i++) {
        uint32_t number = analysis->present[i]->identity.number;
        analysis->shadow.writers[number].simulated = scheduler->threads[number]->position;
    }
}

/* The thread that has long been the only one to do anything, if the others have been simulated; or NULL. */
static struct analysed_thread *find_solo(const struct scheduler *scheduler) {
    const struct analysis *analysis = scheduler->rounds.analysis;
    struct analysed_thread *thread = analysis->latest;
    bool is_first = thread && !thread->position && arrlenu(analysis->present) == 1;
    if (!thread || (thread->instructions_alone < SOLO_INSTRUCTIONS && !is_first) || thread->open ||
        thread->plan.end != thread->position || arrlenu(thread->calls.creations))
        return NULL;
    for (size_t i = 0; i < arrlenu(analysis->present); i++) {
        const struct analysed_thread *other = analysis->present[i];
        const struct scheduled_thread *scheduled = scheduler->threads[other->identity.number];
        if (is_spinning(other) ||
            (other != thread && (!other->plan.is_idle || scheduled->state != THREAD_IDLE ||
                                 scheduled->position < other->plan.end)))
            return NULL;
    }
    return thread;
}

#define move_elements(to, head, from, count)                             \
    do {                                                                 \
        compact_queue(to, head);                                         \
        if (count) {                                                     \
            memcpy(arraddnptr(to, count), from, (count) * sizeof *(to)); \
            arrdeln(from, 0, count);                                     \
        }                                                                \
    } while (0)

static void hand_over(struct scheduler *scheduler, struct analysed_thread *analysed) {
    struct scheduled_thread *thread = scheduler->threads[analysed->identity.number];
    struct plan *from = &analysed->plan, *to = &thread->plan;
    size_t constraints = arrlenu(from->constraints), spins = arrlenu(from->spins),
           checkpoints = arrlenu(from->checkpoints);
    /* Constraints within the open batch stay behind, since more may yet be added before them. */
    while (constraints && from->constraints[constraints - 1].position > analysed->position)
        constraints--;
    next_checkpoint(thread);
    move_elements(to->constraints, thread->next_constraint, from->constraints, constraints);
    move_elements(to->spins, thread->next_spin, from->spins, spins);
    move_elements(to->checkpoints, thread->next_checkpoint, from->checkpoints, checkpoints);
    to->end = from->end;
    to->is_idle = from->is_idle;
    thread->attention = 0;
    if (thread->state == THREAD_IDLE && (!to->is_idle || to->end > thread->position || constraints))
        make_ready(scheduler, thread, scheduler->now);
}

bool plan_further(struct scheduler *scheduler) {
    struct rounds *rounds = &scheduler->rounds;
    struct analysis *analysis = rounds->analysis;
    if (!rounds->is_open)
        analysis->budget = rounds->size;
    close_round(scheduler);
    rounds->size = ROUND_STEPS;
    report_progress(scheduler);
    for (size_t i = 0; i < arrlenu(analysis->present); i++)
        analysis_conclude_plan(analysis, analysis->present[i]);
    struct analysed_thread *solo = find_solo(scheduler);
    if (solo) {
        analysis_suspend(analysis, solo);
        scheduler->solo = scheduler->threads[solo->identity.number];
    }
    for (size_t i = 0; i < arrlenu(analysis->present); i++)
        hand_over(scheduler, analysis->present[i]);
    bool has_threads = arrlenu(analysis->present), is_over = analysis_has_finished(analysis);
    if (!solo && !is_over)
        open_round(scheduler);
    return has_threads || !is_over;
}

void planning_begin(struct scheduler *scheduler) {
    /* The first round takes only the first thread's start. */
    scheduler->rounds = (struct rounds){analysis_create(scheduler->reader, scheduler->runner->allows_fusing),
                                        .size = 1, .may_have_helper = scheduler->pool->limit,
                                        .lock = PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    reader_listen(scheduler->reader, keep_piece, scheduler);
}

void planning_end(struct scheduler *scheduler) {
    struct rounds *rounds = &scheduler->rounds;
    reader_listen(scheduler->reader, NULL, NULL);
    pthread_mutex_lock(&rounds->lock);
    rounds->is_stopping = true;
    pthread_mutex_unlock(&rounds->lock);
    pthread_cond_signal(&rounds->changed);
    if (rounds->has_helper)
        pthread_join(rounds->helper, NULL);
    analysis_destroy(rounds->analysis);
    arrfree(rounds->fetched);
    arrfree(rounds->finished);
}
