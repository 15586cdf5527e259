#include "sim/scouts.h"

#include "base/memory.h"
#include "base/threads.h"

#include <stdlib.h>

enum {
    SORTIE_LENGTH = 15 << 17, /* eight full pieces: starting empty then costs a few percent */
    FIRST_REST = 32 << 20,    /* a shorter run would not repay a scout's generating its own code */
    LEAD_SORTIES = 3,         /* a scout that shares its core with the program needs this head start */
    BACKLOG_SORTIES = LEAD_SORTIES + SCOUT_LIMIT,
    BACKLOG_PIECES = 256,
};

void scouts_init(struct scouts *scouts, unsigned limit, const struct geometry *geometry, bool counts_runs) {
    *scouts = (struct scouts){limit < SCOUT_LIMIT ? limit : SCOUT_LIMIT,
                              geometry,
                              counts_runs,
                              SORTIE_LENGTH,
                              FIRST_REST,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_COND_INITIALIZER,
                              PTHREAD_COND_INITIALIZER};
}

static void *serve(void *context) {
    const struct scout_thread *own = context;
    struct scouts *scouts = own->all;
    pthread_setname_np(pthread_self(), "memtick-scout");
    pthread_mutex_lock(&scouts->lock);
    while (!scouts->are_dismissed) {
        struct sortie *sortie = scouts->unclaimed;
        if (!sortie) {
            pthread_cond_wait(&scouts->has_work, &scouts->lock);
            continue;
        }
        scouts->unclaimed = sortie->next;
        pthread_mutex_unlock(&scouts->lock);
        scout_carry_out(own->scout, sortie);
        pthread_mutex_lock(&scouts->lock);
        sortie->is_back = true;
        scouts->busy_count--;
        pthread_cond_signal(&scouts->has_news);
    }
    pthread_mutex_unlock(&scouts->lock);
    return NULL;
}

void scouts_drop_oldest(struct scouts *scouts) {
    struct sortie *sortie = scouts->oldest;
    scouts->oldest = sortie->next;
    sortie->next = scouts->spares;
    scouts->spares = sortie;
}

void scouts_free(struct scouts *scouts) {
    for (struct sortie *sortie; (sortie = scouts->spares); free(sortie)) {
        scouts->spares = sortie->next;
        free(sortie->outcomes);
        arrfree(sortie->passages);
        arrfree(sortie->marks);
        arrfree(sortie->stays);
        arrfree(sortie->values);
        arrfree(sortie->patterns);
        arrfree(sortie->runs);
    }
    for (size_t i = 0; i < arrlenu(scouts->deputies); i++)
        deputy_destroy(scouts->deputies[i]);
    arrfree(scouts->deputies);
}

static struct sortie *blank_sortie(struct scouts *scouts) {
    struct sortie *sortie = scouts->spares;
    if (!sortie) {
        sortie = allocate(1, sizeof *sortie);
        sortie->outcomes = allocate(SORTIE_OUTCOME_LIMIT + PAGE_OUTCOMES, sizeof *sortie->outcomes);
    }
    scouts->spares = sortie->next;
    sortie->next = NULL;
    sortie->is_back = sortie->has_failed = false;
    sortie->outcome_count = 0;
    empty_array(sortie->passages);
    empty_array(sortie->marks);
    empty_array(sortie->stays);
    empty_array(sortie->values);
    empty_array(sortie->patterns);
    empty_array(sortie->runs);
    return sortie;
}

/* If no thread can be started, the others do without it. */
static void hire(struct scouts *scouts, struct memtick_reader *reader) {
    struct scout_thread *hired = &scouts->threads[scouts->count];
    arrput(scouts->deputies, deputy_create(reader));
    *hired = (struct scout_thread){
        scouts, scout_create(arrlast(scouts->deputies), scouts->geometry, scouts->counts_runs)};
    if (start_deaf_thread(&hired->thread, serve, hired) == 0) {
        scouts->count++;
    } else {
        scout_destroy(hired->scout);
        scouts->limit = scouts->count;
    }
}

static uint64_t log_after(const struct queued_piece *piece) {
    return piece->log_before + piece->piece.size;
}

static bool are_resting(struct scouts *scouts, const struct loan *backlog) {
    if (scouts->resting_thread != backlog->thread.number)
        scouts->resting_until = backlog->first->log_before + scouts->rest;
    scouts->resting_thread = backlog->thread.number;
    return backlog->first->log_before < scouts->resting_until;
}

static bool is_in_view(const struct scouts *scouts, const struct loan *backlog,
                       const struct queued_piece *piece) {
    return piece->number - backlog->first->number < BACKLOG_PIECES &&
           piece->log_before - backlog->first->log_before < BACKLOG_SORTIES * scouts->length;
}

bool scouts_want_more(struct scouts *scouts, const struct loan *backlog) {
    return !backlog->first || (!are_resting(scouts, backlog) && is_in_view(scouts, backlog, backlog->last));
}

/* Those that are far enough ahead, and later than all that are lent. */
static size_t list_lendable(const struct scouts *scouts, const struct loan *backlog,
                            const struct queued_piece **pieces) {
    size_t count = 0;
    for (const struct queued_piece *piece = backlog->first; piece && is_in_view(scouts, backlog, piece);
         piece = piece->next)
        if (piece->log_before >= backlog->first->log_before + LEAD_SORTIES * scouts->length &&
            (!scouts->oldest || piece->number > scouts->newest->loan.last->number))
            pieces[count++] = piece;
    return count;
}

static void send_sortie(struct scouts *scouts, struct loan loan, uint64_t window) {
    struct sortie *sortie = blank_sortie(scouts);
    sortie->loan = loan;
    sortie->window = window;
    pthread_mutex_lock(&scouts->lock);
    *(scouts->oldest ? &scouts->newest->next : &scouts->oldest) = sortie;
    scouts->newest = sortie;
    scouts->unclaimed = scouts->unclaimed ?: sortie;
    scouts->busy_count++;
    pthread_mutex_unlock(&scouts->lock);
    pthread_cond_signal(&scouts->has_work);
}

static unsigned count_busy(struct scouts *scouts) {
    pthread_mutex_lock(&scouts->lock);
    unsigned count = scouts->busy_count;
    pthread_mutex_unlock(&scouts->lock);
    return count;
}

void scouts_send(struct scouts *scouts, struct memtick_reader *reader, const struct loan *backlog,
                 uint64_t window) {
    const struct queued_piece *pieces[BACKLOG_PIECES];
    struct loan loans[SCOUT_LIMIT];
    unsigned busy_count = count_busy(scouts), loan_count = 0;
    if (!backlog->first || busy_count == scouts->limit || are_resting(scouts, backlog))
        return;
    for (size_t end = list_lendable(scouts, backlog, pieces), first = end;
         first-- && busy_count + loan_count < scouts->limit;) {
        if (log_after(pieces[end - 1]) - pieces[first]->log_before >= scouts->length) {
            loans[loan_count++] =
                (struct loan){backlog->thread, backlog->entries, pieces[first], pieces[end - 1]};
            end = first;
        }
    }
    while (scouts->count < busy_count + loan_count && scouts->count < scouts->limit)
        hire(scouts, reader);
    for (; loan_count && busy_count < scouts->count; busy_count++)
        send_sortie(scouts, loans[--loan_count], window);
}

void scouts_await(struct scouts *scouts) {
    pthread_mutex_lock(&scouts->lock);
    while (!scouts->oldest->is_back)
        pthread_cond_wait(&scouts->has_news, &scouts->lock);
    pthread_mutex_unlock(&scouts->lock);
}

void scouts_recall(struct scouts *scouts) {
    pthread_mutex_lock(&scouts->lock);
    scouts->are_dismissed = true;
    pthread_mutex_unlock(&scouts->lock);
    pthread_cond_broadcast(&scouts->has_work);
    for (unsigned i = 0; i < scouts->count; i++) {
        pthread_join(scouts->threads[i].thread, NULL);
        scout_destroy(scouts->threads[i].scout);
    }
    while (scouts->oldest)
        scouts_drop_oldest(scouts);
    scouts->unclaimed = NULL;
    scouts->count = scouts->busy_count = scouts->resting_thread = 0;
    scouts->are_dismissed = false;
    scouts->rest *= 2;
}
