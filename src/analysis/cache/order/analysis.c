#include "analysis/cache/order/analysis.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "trace/read/copies.h"

#include <stdlib.h>

enum {
    CHECKPOINT_INTERVAL = 256, /* instructions */
    INSTRUCTIONS_PER_STEP = 4, /* roughly */
    BATCH_COST = 8,            /* against the budget, in steps */
    BIRTH_COST = 1 << 16,      /* so that few threads' writes await simulation at once */
    LONGEST_BACKOFF = 63,      /* batches */
};

struct analysis *analysis_create(struct memtick_reader *reader, bool may_list) {
    struct analysis *analysis = allocate_aligned(1, sizeof *analysis);
    analysis->reader = reader;
    analysis->architecture = architecture_of(0);
    analysis->worker_decoder = worker_decoder_create(reader);
    static const struct memtick_path nothing;
    analysis->no_path = allocate(1, sizeof *analysis->no_path);
    analysis->no_path->path = &nothing;
    analysis->may_list = may_list;
    listing_init(&analysis->listing);
    shadow_init(&analysis->shadow);
    return analysis;
}

static void drop_pieces(struct analysed_thread *thread) {
    for (size_t i = thread->next_piece; i < arrlenu(thread->pieces); i++)
        free(thread->pieces[i]);
    arrfree(thread->pieces);
    thread->next_piece = 0;
    cursor_destroy(thread->cursor);
    thread->cursor = NULL;
    free(thread->loads);
    thread->loads = NULL;
}

void analysis_forget(struct analysis *analysis, struct analysed_thread *thread) {
    shadow_remove_writer(&analysis->shadow, thread->identity.number);
    analysis->threads[thread->identity.number] = NULL;
    analysis->latest = analysis->latest == thread ? NULL : analysis->latest;
    remove_value(analysis->present, thread);
    drop_pieces(thread);
    calls_free(&thread->calls);
    plan_free(&thread->plan);
    free(thread);
}

void analysis_destroy(struct analysis *analysis) {
    for (size_t i = 0; i < arrlenu(analysis->threads); i++)
        if (analysis->threads[i])
            analysis_forget(analysis, analysis->threads[i]);
    for (size_t i = 0; i < arrlenu(analysis->paths); i++)
        free(analysis->paths[i]);
    for (size_t i = 0; i < analysis->records.count; i++)
        free(analysis->records.items[i].subject);
    shadow_free(&analysis->shadow);
    free(analysis->no_path);
    worker_decoder_destroy(analysis->worker_decoder);
    free(analysis->due.items);
    free(analysis->records.items);
    arrfree(analysis->threads);
    arrfree(analysis->present);
    arrfree(analysis->ending);
    arrfree(analysis->paths);
    arrfree(analysis->unmappings);
    free(analysis);
}

/* Within one tick, stores come before loads. */
static uint64_t half_ticks(uint64_t tsc, bool is_end) {
    return tsc < UINT64_MAX / 2 ? 2 * tsc + is_end : UINT64_MAX - 1;
}

/* UINT64_MAX if nothing more of the thread is known. */
static uint64_t next_due(const struct analysed_thread *thread) {
    if (thread->open)
        return half_ticks(thread->open->end_tsc, true);
    if (!thread->has_started)
        return half_ticks(thread->start_tsc, false);
    if (thread->cursor && !cursor_is_done(thread->cursor))
        return half_ticks(cursor_tsc(thread->cursor), false);
    if (thread->next_piece < arrlenu(thread->pieces))
        return half_ticks(queued_piece_start(thread->pieces[thread->next_piece]), false);
    return thread->has_ended || thread->end_tsc == UINT64_MAX ? UINT64_MAX
                                                              : half_ticks(thread->end_tsc, false);
}

static void list_if_due(struct analysis *analysis, struct analysed_thread *thread) {
    if (thread->is_listed || next_due(thread) == UINT64_MAX)
        return;
    thread->is_listed = true;
    priority_queue_add(&analysis->due,
                       (struct queue_entry){next_due(thread), thread->identity.number, thread});
}

static struct analysed_thread *thread_numbered(const struct analysis *analysis, uint32_t number) {
    return number < arrlenu(analysis->threads) ? analysis->threads[number] : NULL;
}

void analysis_take_record(struct analysis *analysis, const struct memtick_record *record) {
    struct analysed_thread *thread = thread_numbered(analysis, record->thread);
    if (record->kind == MEMTICK_THREAD_START) {
        thread = allocate(1, sizeof *thread);
        thread->identity = (struct memtick_thread){record->thread, record->space, record->pid, record->tid};
        thread->creator = record->parent;
        thread->continues = record->continues;
        thread->thread_pointer = record->thread_pointer;
        thread->start_tsc = record->tsc;
        thread->end_tsc = UINT64_MAX;
        thread->latest_path = analysis->no_path;
        extend_to(analysis->threads, record->thread);
        extend_to(analysis->shadow.writers, record->thread);
        analysis->threads[record->thread] = thread;
        list_if_due(analysis, thread);
    } else if (record->kind == MEMTICK_THREAD_END && thread) {
        thread->end_tsc = record->tsc < UINT64_MAX ? record->tsc : UINT64_MAX - 1;
        arrput(analysis->ending, thread);
    } else if (record->kind == MEMTICK_RUN) {
        analysis->run_flags = record->flags;
        analysis->architecture = architecture_of(record->machine);
    } else if (record->kind == MEMTICK_SPACE_START || record->kind == MEMTICK_SPACE_END) {
        priority_queue_add(&analysis->records, (struct queue_entry){half_ticks(record->tsc, false),
                                                                    record->space, record_copy(record)});
    }
}

void analysis_take_piece(struct analysis *analysis, const struct queued_piece *piece) {
    struct analysed_thread *thread = thread_numbered(analysis, piece->piece.thread);
    struct queued_piece *copy = reallocate(NULL, 1, sizeof *copy);
    *copy = *piece;
    if (!thread->cursor) {
        struct piece_range piece_range = lane_backlog(analysis->reader, thread->identity.number);
        thread->cursor = cursor_create(analysis->worker_decoder, &piece_range);
    }
    compact_queue(thread->pieces, thread->next_piece);
    arrput(thread->pieces, copy);
    list_if_due(analysis, thread);
}

void analysis_take_horizon(struct analysis *analysis, uint64_t tsc, bool is_last) {
    analysis->horizon = is_last || tsc < UINT64_MAX ? tsc : UINT64_MAX - 1;
    /* Threads' ends are scheduled only now, because a fetch gives records before pieces. */
    while (arrlenu(analysis->ending))
        list_if_due(analysis, arrpop(analysis->ending));
    /* In a trace that was cut short, threads have no ends. */
    for (size_t i = 0; is_last && i < arrlenu(analysis->threads); i++) {
        if (analysis->threads[i] && analysis->threads[i]->end_tsc == UINT64_MAX) {
            analysis->threads[i]->end_tsc--;
            list_if_due(analysis, analysis->threads[i]);
        }
    }
}

void add_constraint(struct analysed_thread *thread, struct constraint constraint) {
    struct constraint *last = arrlenu(thread->plan.constraints) ? &arrlast(thread->plan.constraints) : NULL;
    if (last && merge_waits(last, &constraint))
        return;
    struct constraint *at = arraddnptr(thread->plan.constraints, 1);
    for (; at > thread->plan.constraints && at[-1].position > constraint.position; at--)
        at[0] = at[-1];
    *at = constraint;
}

void add_wait(const struct analysis *analysis, struct analysed_thread *thread, uint64_t position,
              uint32_t other, uint64_t other_position) {
    if (other != thread->identity.number && other_position > analysis->shadow.writers[other].simulated)
        add_constraint(thread, (struct constraint){position, other_position, other, CONSTRAINT_WAIT});
}

void add_fence(const struct analysis *analysis, struct analysed_thread *thread) {
    for (size_t i = 0; i < arrlenu(analysis->present); i++) {
        const struct analysed_thread *other = analysis->present[i];
        add_wait(analysis, thread, thread->position, other->identity.number, other->position);
    }
}

void analysis_take_event(struct analysis *analysis, struct analysed_thread *thread,
                         const struct memtick_event *event) {
    if (event->kind == MEMTICK_EVENT_SYSCALL)
        begin_call(analysis, thread, event);
    else if (event->kind == MEMTICK_EVENT_SYSCALL_END)
        end_call(analysis, thread, event);
    else if (event->kind == MEMTICK_EVENT_SIGNAL)
        add_fence(analysis, thread);
    else if (event->kind == MEMTICK_EVENT_WINDOW)
        pass_window_edge(analysis, thread, event);
    else
        shared_maps_take_event(&analysis->shadow.maps, thread->identity.space, event);
    thread->position++;
    bool is_part_of_waiting = event->kind == MEMTICK_EVENT_STALL || event->kind == MEMTICK_EVENT_SYSCALL ||
                              event->kind == MEMTICK_EVENT_SYSCALL_END;
    thread->spins.busy_at = is_part_of_waiting ? thread->spins.busy_at : thread->position;
}

static void give_up_listing(struct analysed_thread *thread) {
    cursor_rewind(thread->cursor);
    thread->loads_end = NULL;
    thread->batches_until_listing = thread->listing_backoff;
    thread->listing_backoff = (2 * thread->listing_backoff + 1) & LONGEST_BACKOFF;
}

/* Returns whether it has opened the next batch. */
static bool try_listing(struct analysis *analysis, struct analysed_thread *thread) {
    struct listing *listing = &analysis->listing;
    struct plugin_view view;
    if (!analysis->may_list || thread->position < thread->spins.watch_end || thread->atomics.seeks_fields ||
        !cursor_peek(thread->cursor, &view))
        return false;
    if (thread->batches_until_listing) {
        thread->batches_until_listing--;
        return false;
    }
    thread->loads =
        thread->loads ?: reallocate(NULL, LISTED_LOAD_LIMIT + LISTED_LOAD_PADDING, sizeof *thread->loads);
    cursor_mark(thread->cursor);
    const struct memtick_batch *batch = list_batch(listing, thread->cursor, thread->position, thread->loads);
    thread->loads_end = listing->next_load;
    memset(thread->loads_end, 0, LISTED_LOAD_PADDING * sizeof *thread->loads);
    if (worker_decoder_met_damage(analysis->worker_decoder) || !listing->is_whole ||
        !batch->instruction_count || !note_listed_stores(analysis, thread)) {
        give_up_listing(thread);
        return false;
    }
    leave_call(thread);
    thread->open = batch;
    return true;
}

static void close_batch(struct analysis *analysis, struct analysed_thread *thread) {
    if (!thread->loads_end) {
        check_loads(analysis, thread);
    } else if (check_listed_loads(analysis, thread)) {
        thread->loads_end = NULL;
        thread->listing_backoff /= 2;
    } else {
        give_up_listing(thread);
        thread->unchecked = steps_of(thread->open = cursor_read(thread->cursor, NULL));
        check_loads(analysis, thread);
    }
    thread->position = thread->open_end;
    thread->instructions += thread->open->instruction_count;
    thread->instructions_alone += thread->open->instruction_count;
    analysis->budget -=
        (int64_t)(thread->open->instruction_count ? thread->open->instruction_count / INSTRUCTIONS_PER_STEP
                                                  : thread->open->step_count) +
        BATCH_COST;
    thread->open = NULL;
    thread->spins.has_ended = false;
    if (thread->instructions - thread->checkpoint_instructions >= CHECKPOINT_INTERVAL) {
        arrput(thread->plan.checkpoints, ((struct checkpoint){thread->position, thread->instructions}));
        thread->checkpoint_instructions = thread->instructions;
    }
}

static void read_batch(struct analysis *analysis, struct analysed_thread *thread) {
    if (try_listing(analysis, thread))
        return;
    const struct memtick_batch *batch = cursor_read(thread->cursor, NULL);
    if (batch->event) {
        analysis_take_event(analysis, thread, batch->event);
        analysis->budget -= BATCH_COST;
    } else if (batch->step_count) {
        leave_call(thread);
        thread->open = batch;
        note_stores(analysis, thread);
    }
}

static void start_piece(struct analysed_thread *thread) {
    struct queued_piece *copy = thread->pieces[thread->next_piece++];
    cursor_start(thread->cursor, copy);
    free(copy);
}

static void advance(struct analysis *analysis, struct analysed_thread *thread) {
    if (analysis->latest != thread)
        thread->instructions_alone = 0;
    analysis->latest = thread;
    thread->silent_since = analysis->now;
    if (thread->open) {
        close_batch(analysis, thread);
    } else if (!thread->has_started) {
        thread->has_started = true;
        arrput(analysis->present, thread);
        shadow_add_writer(&analysis->shadow, thread->identity.number, thread->identity.space);
        note_thread_start(analysis, thread);
        analysis->budget -= BIRTH_COST;
    } else if (thread->cursor && !cursor_is_done(thread->cursor)) {
        read_batch(analysis, thread);
    } else if (thread->next_piece < arrlenu(thread->pieces)) {
        start_piece(thread);
    } else {
        note_exit(analysis, thread);
        drop_pieces(thread);
        thread->has_ended = true;
        analysis->budget -= BATCH_COST;
    }
}

uint64_t analysis_next_tsc(const struct analysis *analysis) {
    return analysis->due.count ? priority_queue_first_tsc(&analysis->due) / 2 : UINT64_MAX;
}

static void take_space_records(struct analysis *analysis, uint64_t due) {
    while (priority_queue_first_tsc(&analysis->records) <= due) {
        struct memtick_record *record = analysis->records.items[0].subject;
        priority_queue_remove_first(&analysis->records);
        shared_maps_take_record(&analysis->shadow.maps, record);
        free(record);
    }
}

void analysis_run(struct analysis *analysis) {
    if (analysis->is_round_new)
        shadow_tidy(&analysis->shadow);
    analysis->is_round_new = false;
    uint64_t horizon = analysis->horizon == UINT64_MAX ? UINT64_MAX : half_ticks(analysis->horizon, false);
    for (uint64_t due; analysis->budget > 0 && (due = priority_queue_first_tsc(&analysis->due)) < horizon;) {
        struct analysed_thread *thread = analysis->due.items[0].subject;
        analysis->now = due / 2 > analysis->now ? due / 2 : analysis->now;
        take_space_records(analysis, due);
        advance(analysis, thread);
        due = next_due(thread);
        thread->is_listed = due != UINT64_MAX;
        if (thread->is_listed)
            priority_queue_postpone_first(&analysis->due, due);
        else
            priority_queue_remove_first(&analysis->due);
    }
}

void analysis_conclude_plan(struct analysis *analysis, struct analysed_thread *thread) {
    struct plan *plan = &thread->plan;
    uint64_t creation = first_creation(analysis, thread);
    bool spins = is_spinning(thread);
    /* Until its log has been simulated, it may be waiting for memtick. */
    if (analysis->shadow.writers[thread->identity.number].simulated < plan->end &&
        thread->calls.role == CALL_NONE)
        thread->silent_since = analysis->now;
    uint64_t end = creation != UINT64_MAX ? creation
                   : thread->has_ended    ? UINT64_MAX
                   : spins                ? thread->spins.last_end
                                          : thread->position;
    plan->end = end > plan->end ? end : plan->end;
    plan->is_idle =
        creation == UINT64_MAX && (is_asleep(analysis, thread) || (spins && will_spin_on(analysis, thread)));
}

void analysis_suspend(struct analysis *analysis, struct analysed_thread *thread) {
    struct priority_queue others = {0};
    for (size_t i = 0; i < analysis->due.count; i++)
        if (analysis->due.items[i].subject != thread)
            priority_queue_add(&others, analysis->due.items[i]);
    free(analysis->due.items);
    analysis->due = others;
    thread->plan.is_idle = false;
    thread->is_listed = true; /* so that nothing lists it */
    drop_pieces(thread);
    release_all_locks(thread);
}

void analysis_resume(struct analysis *analysis, struct analysed_thread *thread) {
    size_t unread;
    uint32_t number = thread->identity.number;
    const struct queued_piece *current = lane_current_piece(analysis->reader, number, &unread);
    if (current) {
        analysis_take_piece(analysis, current);
        start_piece(thread);
        while (cursor_unread(thread->cursor) > unread)
            cursor_read(thread->cursor, NULL);
    }
    for (const struct queued_piece *piece = lane_backlog(analysis->reader, number).first; piece;
         piece = piece->next)
        analysis_take_piece(analysis, piece);
    thread->spins.busy_at = thread->plan.end = thread->position;
    thread->instructions_alone = 0;
    thread->latest_path = analysis->no_path;
    thread->is_listed = false;
    list_if_due(analysis, thread);
}
