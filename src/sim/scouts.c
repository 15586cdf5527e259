#include "sim/scouts.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "base/threads.h"

#include <stdlib.h>

enum {
    SORTIE_LENGTH = 15 << 17, /* eight full pieces: starting empty then costs a few percent */
    FIRST_REST = 32 << 20,    /* a shorter run would not repay a scout's generating its own code */
    LEAD_SORTIES = 3,         /* a scout that shares its core with the program needs this head start */
    BACKLOG_SORTIES = LEAD_SORTIES + SCOUT_LIMIT,
    BACKLOG_PIECES = 256,
    LONGEST_REST_SORTIES = 128,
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
        for (size_t i = 0; i < arrlenu(sortie->patterns); i++)
            arrput(sortie->glossary->news, sortie->patterns[i]);
        sortie->is_back = true;
        scouts->busy_count--;
        pthread_cond_signal(&scouts->has_news);
    }
    pthread_mutex_unlock(&scouts->lock);
    return NULL;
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
    for (unsigned i = 0; i < scouts->count; i++)
        deputy_destroy(scouts->threads[i].deputy);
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
    sortie->is_called_off = false;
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
    struct deputy *deputy = deputy_create(reader);
    *hired =
        (struct scout_thread){scouts, scout_create(deputy, scouts->geometry, scouts->counts_runs), deputy};
    if (start_deaf_thread(&hired->thread, serve, hired) == 0) {
        scouts->count++;
    } else {
        scout_destroy(hired->scout);
        deputy_destroy(deputy);
        scouts->limit = scouts->count;
    }
}

static uint64_t log_after(const struct queued_piece *piece) {
    return piece->log_before + piece->piece.size;
}

static bool is_in_view(const struct scouts *scouts, const struct prospect *prospect,
                       const struct queued_piece *piece) {
    return piece->log_before - prospect->position < BACKLOG_SORTIES * scouts->length;
}

bool scouts_want_more(const struct scouts *scouts, const struct prospect *prospect) {
    return prospect->position >= scouts->first_rest &&
           (!prospect->backlog.last || is_in_view(scouts, prospect, prospect->backlog.last));
}

/* Those that are far enough ahead, and later than all of the thread's that are lent. */
static size_t list_lendable(const struct scouts *scouts, const struct prospect *prospect,
                            const struct queued_piece **pieces) {
    uint64_t nearest = prospect->position + LEAD_SORTIES * scouts->length;
    for (const struct sortie *sortie = scouts->oldest; sortie; sortie = sortie->next)
        if (sortie->loan.thread.number == prospect->backlog.thread.number &&
            log_after(sortie->loan.last) > nearest)
            nearest = log_after(sortie->loan.last);
    size_t count = 0, seen = 0;
    for (const struct queued_piece *piece = prospect->backlog.first;
         piece && seen++ < BACKLOG_PIECES && is_in_view(scouts, prospect, piece); piece = piece->next)
        if (piece->log_before >= nearest)
            pieces[count++] = piece;
    return count;
}

static void send_sortie(struct scouts *scouts, struct loan loan, const struct prospect *prospect) {
    struct sortie *sortie = blank_sortie(scouts), **end = &scouts->oldest;
    scouts->sent_count++;
    sortie->loan = loan;
    sortie->window = prospect->window;
    while (*end)
        end = &(*end)->next;
    pthread_mutex_lock(&scouts->lock);
    *end = sortie;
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

void scouts_send(struct scouts *scouts, struct memtick_reader *reader, const struct prospect *prospect) {
    const struct queued_piece *pieces[BACKLOG_PIECES];
    struct loan loans[SCOUT_LIMIT];
    unsigned busy_count = count_busy(scouts), loan_count = 0;
    if (scouts->rest_left || !prospect->backlog.first || prospect->position < scouts->first_rest)
        return;
    size_t share = scouts->limit - busy_count;
    for (size_t end = list_lendable(scouts, prospect, pieces), first = end; first-- && loan_count < share;) {
        if (log_after(pieces[end - 1]) - pieces[first]->log_before >= scouts->length) {
            loans[loan_count++] = (struct loan){prospect->backlog.thread, prospect->backlog.entries,
                                                pieces[first], pieces[end - 1]};
            end = first;
        }
    }
    while (scouts->count < busy_count + loan_count && scouts->count < scouts->limit)
        hire(scouts, reader);
    for (; loan_count && busy_count < scouts->count; busy_count++)
        send_sortie(scouts, loans[--loan_count], prospect);
}

struct sortie *scouts_find(const struct scouts *scouts, const struct queued_piece *first) {
    struct sortie *sortie = scouts->oldest;
    while (sortie && sortie->loan.first != first)
        sortie = sortie->next;
    return sortie;
}

void scouts_await(struct scouts *scouts, struct sortie *sortie, struct encoder *encoder) {
    pthread_mutex_lock(&scouts->lock);
    while (!sortie->is_back)
        pthread_cond_wait(&scouts->has_news, &scouts->lock);
    struct glossary *glossary = sortie->glossary;
    struct path_definition *news = glossary->news;
    glossary->news = NULL;
    pthread_mutex_unlock(&scouts->lock);
    for (size_t i = 0; i < arrlenu(news); i++) {
        struct pattern *pattern = encoder_adopt(encoder, &news[i]);
        arrput(glossary->patterns, pattern);
        for (uint32_t site = pattern->first_site; site < encoder->site_count; site++)
            arrput(glossary->sites, site);
    }
    arrfree(news);
}

void scouts_drop(struct scouts *scouts, struct sortie *sortie, bool was_played) {
    struct sortie **link = &scouts->oldest;
    while (*link != sortie)
        link = &(*link)->next;
    pthread_mutex_lock(&scouts->lock);
    *link = sortie->next;
    pthread_mutex_unlock(&scouts->lock);
    sortie->next = scouts->spares;
    scouts->spares = sortie;
    if (was_played) {
        scouts->played_count++;
        scouts->next_rest /= 2;
    } else {
        scouts->rest_left = scouts->next_rest;
        if (scouts->next_rest < LONGEST_REST_SORTIES * scouts->length)
            scouts->next_rest += scouts->next_rest ?: scouts->length;
    }
}

void scouts_recall(struct scouts *scouts, struct encoder *encoder) {
    for (struct sortie *sortie = scouts->oldest; sortie; sortie = sortie->next)
        sortie->is_called_off = true;
    while (scouts->oldest) {
        scouts_await(scouts, scouts->oldest, encoder);
        scouts_drop(scouts, scouts->oldest, false);
    }
}

void scouts_dismiss(struct scouts *scouts) {
    pthread_mutex_lock(&scouts->lock);
    scouts->are_dismissed = true;
    pthread_mutex_unlock(&scouts->lock);
    pthread_cond_broadcast(&scouts->has_work);
    for (unsigned i = 0; i < scouts->count; i++) {
        pthread_join(scouts->threads[i].thread, NULL);
        scout_destroy(scouts->threads[i].scout);
    }
}
