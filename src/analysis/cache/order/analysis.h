/*
 * The analysis reads all threads' logs in the observed order, ahead of the scheduler, and finds what the
 * program's own synchronisation kept apart. It has decoders of its own, so it can run on another core.
 *
 * Only a batch's first and last times are known. So its stores count from its beginning, and its loads at its
 * end: a load is then never taken to precede a store that it may have read.
 *
 *   analysis.c  merges the threads        stores.c  notes writes         atomics.c  locks and counters
 *   calls.c     system calls              loads.c   waits for them       spins.c    wait loops
 *   shadow.c    who wrote what            paths.c   what the code does   listing.c  plain work
 */
#pragma once

#include "analysis/cache/encoder.h"
#include "analysis/cache/order/descriptors.h"
#include "analysis/cache/order/listing.h"
#include "analysis/cache/order/paths.h"
#include "analysis/cache/order/plan.h"
#include "analysis/cache/order/shadow.h"
#include "base/priority_queue.h"
#include "trace/read/worker_decoder.h"

/* In ticks of a nominal 3 GHz, so that a trace gives the same order on any machine. */
#define MICROSECONDS(count) (UINT64_C(3000) * (count))
#define LOCK_TIME MICROSECONDS(10000)        /* a short critical section has ended by then */
#define PREEMPTION_TIME MICROSECONDS(500000) /* a thread that could run has run by then */

/* ---- A thread's state, by the file that keeps it ---- */

enum { SEEN_LIMIT = 32 };

/* The thread has waited for another to get so far. */
struct seen {
    uint32_t thread;
    uint64_t position;
};

enum { HELD_LIMIT = 16, BALANCE_LIMIT = 16 };

enum atomic_read { READS_NOTHING, READS_STRONG_WRITES, READS_ALL_WRITES };

struct atomics {
    struct sync_word *held[HELD_LIMIT];
    size_t held_count;
    /* How often it has added to a counter, less how often it has subtracted. */
    struct balance {
        uint64_t address;
        int64_t count;
        bool has_set; /* it has set the word, so its next addition only releases that */
    } balances[BALANCE_LIMIT];
    /* Of its latest atomic instruction. */
    uint64_t latest_pc, latest_address, latest_position;
    bool was_weak, was_attempt;
    enum atomic_read read;
    struct sync_word *attempted;    /* the lock; or NULL */
    uint64_t taken_at, released_at; /* the positions at which it last took and released a lock */
    uint64_t section_pc;            /* of its latest attempt, until it has released `lock`; or 0 */
    /* For finding a lock's own fields. */
    bool seeks_fields;
    uint64_t lock, lock_address, field_address, field_position;
};

enum { RECENT_STEP_LIMIT = 64, POLLED_LIMIT = 64 };

/* Wait loops are looked for only for so many positions after code that may be part of one, and once in a
 * while besides. */
enum { WATCHED_REFERENCES = 1 << 10, UNWATCHED_REFERENCES = 1 << 15 };

struct spins {
    uint64_t watch_end;
    uint64_t busy_at;        /* no round of a wait loop begins before this position */
    uint64_t stored_at;      /* the position after the latest step that wrote outside the stack */
    uint64_t stack_store_at; /* the position after the latest step that wrote to the stack */
    uint64_t pauses;         /* so far; a yield counts as many */
    bool has_ended;          /* something that it polls has changed, and it has not run since */
    uint64_t began_tsc;
    uint64_t second_round_end; /* by which all that it polls is known */
    uint64_t last_end;         /* of the latest spin */
    struct recent_step {
        const struct path_facts *facts;
        uint64_t address_sum, position, pauses;
    } recent[RECENT_STEP_LIMIT];
    uint64_t polled[POLLED_LIMIT]; /* addresses, or 0 */
};

enum call_role {
    CALL_NONE,
    CALL_BRIEF,     /* never sleeps: if it took long, its thread was pre-empted */
    CALL_MAY_BLOCK, /* it is taken to have slept if it took long */
    CALL_SLEEPS,    /* it depends on something that cannot be traced to a thread */
    CALL_YIELD,
    CALL_FUTEX_WAIT,
    CALL_FUTEX_WAKE,
    CALL_PIPE_READ,
    CALL_PIPE_WRITE,
    CALL_CLONE,
    CALL_EXIT,
};

/* A call to make a thread or process that has not been seen to start yet. */
struct creation {
    uint64_t position, tsc;
    uint32_t tid; /* 0 until the call has returned */
    struct descriptors *descriptors;
};

struct calls {
    enum call_role role; /* of the call that the thread is in */
    bool may_block, awaits_exec;
    uint64_t values[7], tsc;
    uint64_t woken_tsc;         /* when its wait was first seen to have been ended; or 0 */
    struct sync_word *futex;    /* of that call; or NULL */
    struct creation *creations; /* an stb_ds array */
    struct descriptors *descriptors;
    uint64_t changed_files_at; /* the position after its latest call that may have changed a file */
    uint64_t uncharged_ticks, instructions; /* ticks spent in calls, less instructions run since; and its
                                               instruction count at the last call */
};

struct analysed_thread {
    struct memtick_thread identity;
    uint32_t creator;
    bool continues;
    bool has_siblings; /* another thread has run in its space */
    uint64_t thread_pointer, start_tsc;
    uint64_t end_tsc; /* UINT64_MAX until the end has been fetched */
    bool has_started, has_ended, is_listed;
    struct cursor *cursor;
    struct queued_piece **pieces; /* an stb_ds array of copies; those from `next_piece` on are unread */
    size_t next_piece;

    const struct memtick_batch *open; /* its stores have been noted, but not its loads; or NULL */
    uint64_t position, instructions;  /* at the start of the open batch */
    struct steps unchecked;           /* those of its steps whose loads matter */
    uint64_t *loads, *loads_end;      /* if it was listed, the second is not NULL */
    uint32_t listing_backoff, batches_until_listing;
    uint64_t open_end;     /* the position after the open batch */
    uint64_t silent_since; /* since then it has logged nothing, while the scheduler waited for it */
    uint64_t checkpoint_instructions; /* at the latest checkpoint */
    uint64_t instructions_alone;      /* since any other thread did something */
    struct plan plan;                 /* the part that the scheduler has not taken yet */

    struct path_facts *latest_path;
    uint64_t stack_pointer;
    struct seen seen[SEEN_LIMIT];
    struct atomics atomics;
    struct calls calls;
    struct spins spins;
};

struct unmapping {
    uint32_t space, thread;
    uint64_t start, end, position;
};

enum { CLEAN_LIMIT = 256 };

/* Where the batch whose loads are being checked has found nothing to wait for. */
struct clean_places {
    uint64_t tag; /* tells this batch's entries from older ones */
    uint64_t addresses[CLEAN_LIMIT], pages[CLEAN_LIMIT];
};

struct analysis {
    struct memtick_reader *reader;
    struct worker_decoder *worker_decoder;
    struct analysed_thread *
        *threads; /* an stb_ds array, by number; NULL unless the thread is still being analysed */
    struct analysed_thread **present; /* an stb_ds array: started, and not yet simulated to the end */
    struct priority_queue due;        /* threads by the time of what they do next, in half ticks */
    struct priority_queue records;    /* of spaces' starts and ends, from malloc */
    uint32_t run_flags;
    const struct architecture *architecture;
    uint64_t horizon, now;
    bool is_round_new;
    int64_t budget;                  /* how much more work this round may take */
    struct analysed_thread *latest;  /* the last thread that did something; or NULL */
    struct path_facts **paths;       /* stb_ds arrays */
    struct analysed_thread **ending; /* during a fetch */
    struct unmapping *unmappings;
    struct path_facts *no_path; /* what each thread has run before its first step */
    struct clean_places clean;
    struct shadow shadow;
    bool may_list;
    struct listing listing;
};

/* ---- analysis.c ---- */

struct analysis *analysis_create(struct memtick_reader *reader, bool may_list);
void analysis_destroy(struct analysis *analysis);

/* These take what has been fetched. The records come first, then the pieces, then the horizon. */
void analysis_take_record(struct analysis *analysis, const struct memtick_record *record);
void analysis_take_piece(struct analysis *analysis, const struct queued_piece *piece);
void analysis_take_horizon(struct analysis *analysis, uint64_t tsc, bool is_last);

/* Goes on until the budget is spent, or else up to the horizon. */
void analysis_run(struct analysis *analysis);

/* The time of the next thing that it knows to be due, or UINT64_MAX. */
uint64_t analysis_next_tsc(const struct analysis *analysis);

/* Whether the whole run has been analysed. */
static inline bool analysis_has_finished(const struct analysis *analysis) {
    return analysis->horizon == UINT64_MAX && !analysis->due.count;
}

/* Sets the end of the thread's plan, and whether it is idle there. */
void analysis_conclude_plan(struct analysis *analysis, struct analysed_thread *thread);

/* Frees a thread that has been simulated to its end. */
void analysis_forget(struct analysis *analysis, struct analysed_thread *thread);

/* While only one thread does anything, the scheduler reads its log alone, and passes on only its events. The
 * second call goes on from where the thread's own lane has got to. */
void analysis_suspend(struct analysis *analysis, struct analysed_thread *thread);
void analysis_resume(struct analysis *analysis, struct analysed_thread *thread);
void analysis_take_event(struct analysis *analysis, struct analysed_thread *thread,
                         const struct memtick_event *event);

void add_constraint(struct analysed_thread *thread, struct constraint constraint);

/* Makes the thread wait, at a position of its own, until another has reached one. */
void add_wait(const struct analysis *analysis, struct analysed_thread *thread, uint64_t position,
              uint32_t other, uint64_t other_position);

/* Keeps the observed order here: the thread goes on after all that others have done so far. */
void add_fence(const struct analysis *analysis, struct analysed_thread *thread);

/* ---- stores.c and loads.c ---- */

/* For the open batch. The first sets `open_end`. */
void note_stores(struct analysis *analysis, struct analysed_thread *thread);
void check_loads(struct analysis *analysis, struct analysed_thread *thread);

/* The same for one that has just been listed. Each does nothing, and gives false, if it needs the steps. */
bool note_listed_stores(struct analysis *analysis, struct analysed_thread *thread);
bool check_listed_loads(struct analysis *analysis, struct analysed_thread *thread);

static inline uint64_t left_in_page(struct bytes bytes) {
    uint64_t room = SHADOW_PAGE_SIZE - bytes.address % SHADOW_PAGE_SIZE;
    return bytes.size < room ? bytes.size : room;
}

/* All that an operand of the first step covers. */
static inline struct bytes bytes_of(const struct steps *steps, const struct site_facts *operand) {
    const struct memtick_path *path = steps->next->path;
    uint64_t address = steps->addresses[operand->site];
    if (!path->repeats)
        return (struct bytes){address, operand->size};
    uint64_t count = steps->addresses[path->site_count];
    bool descends = (int64_t)steps->addresses[path->site_count + 1] < 0;
    return (struct bytes){descends ? address - (count - 1) * operand->size : address, count * operand->size};
}

static inline uint64_t references_of(const struct steps *steps) {
    struct work work = step_work(steps);
    return work_references(&work);
}

/* `position` is the one after the write. */
void note_write(struct analysis *analysis, struct analysed_thread *thread, struct bytes bytes,
                uint64_t position, bool is_weak);

/* Makes the thread wait, at its position, for other threads' writes. */
void depend_on_writes(struct analysis *analysis, struct analysed_thread *thread, struct bytes bytes,
                      enum atomic_read scope);

/* Whether another thread has written there since this one last depended on that. */
bool has_unseen_write(struct analysis *analysis, const struct analysed_thread *thread, uint64_t address);

/* ---- atomics.c ---- */

/* At the start of the open batch. Returns whether the instruction may be a round of a wait for a lock. */
bool begin_atomic(struct analysis *analysis, struct analysed_thread *thread, struct path_facts *facts,
                  const struct site_facts *operand, uint64_t address, uint64_t position_after);

/* At the end of the open batch: which writes the instruction must wait for. */
enum atomic_read scope_of_atomic(struct analysis *analysis, struct analysed_thread *thread, uint64_t address);

/* Call this after the instruction's read has been checked. */
void end_atomic(struct analysed_thread *thread, uint64_t position);

/* For a plain store. Returns whether it is weak. */
bool overwrite_sync_word(struct analysis *analysis, struct analysed_thread *thread, struct sync_word *word,
                         uint64_t position_after);

/* Which writes a plain load that is not neutral must wait for. */
enum atomic_read scope_of_load(struct analysed_thread *thread, enum load_kind kind,
                               const struct shadow_page *page, uint64_t address);

/* For the first batch of a critical section, while `seeks_fields` is set. */
void look_for_lock_fields(struct analysis *analysis, struct analysed_thread *thread);

/* Does nothing unless the thread holds the lock. */
void release_lock(struct analysed_thread *thread, struct sync_word *word, uint64_t position);
void release_all_locks(struct analysed_thread *thread);

/* ---- spins.c ---- */

/* For a step that wrote nothing outside its stack. */
void watch_for_spin(struct analysed_thread *thread, struct path_facts *facts, const uint64_t *addresses,
                    uint64_t position);

/* If the batch is nothing but more rounds of a wait loop of one step, takes it whole and returns true. Such a
 * loop runs faster than it could be watched. */
bool extend_spin(struct analysed_thread *thread, const struct memtick_batch *batch);

static inline bool is_near_stack(uint64_t stack_pointer, uint64_t address) {
    enum { REACH = 4096 };
    return address - stack_pointer + REACH < UINT64_C(2) * REACH;
}

/* Whether these loads, the last of a batch, repeat as those of a wait loop would. */
bool may_end_in_spin(const uint64_t *loads, const uint64_t *end);

void note_yield(struct analysed_thread *thread);
bool is_spinning(const struct analysed_thread *thread);

/* Whether the others should go on without a thread that is spinning. */
bool will_spin_on(struct analysis *analysis, struct analysed_thread *thread);

/* ---- calls.c ---- */

/* The event is at the thread's position. */
void begin_call(struct analysis *analysis, struct analysed_thread *thread, const struct memtick_event *event);
void end_call(struct analysis *analysis, struct analysed_thread *thread, const struct memtick_event *event);

/* A thread that runs code is in no call, whatever was logged. */
void leave_call(struct analysed_thread *thread);

void pass_window_edge(const struct analysis *analysis, struct analysed_thread *thread,
                      const struct memtick_event *event);

void note_thread_start(struct analysis *analysis, struct analysed_thread *thread);
void note_exit(struct analysis *analysis, struct analysed_thread *thread);

/* Whether the others should go on without a thread that is silent. */
bool is_asleep(const struct analysis *analysis, struct analysed_thread *thread);

/* The position of the first call whose child is still expected, or UINT64_MAX. */
uint64_t first_creation(const struct analysis *analysis, struct analysed_thread *thread);

void calls_free(struct calls *calls);
