/*
 * The parallel order: threads advance in step, as on an ideal machine with a core each.
 *
 * Each thread has a clock that counts its instructions, and the running thread with the lowest clock goes
 * next. A thread that waits leaves the running set, and comes back with the clock of whatever ended its wait.
 * When that cannot be told, it comes back once every other thread has passed the real time at which it went
 * on. So a thread only ever waits for something in its real past, and the order cannot deadlock.
 *
 * actors.c takes in threads and records, wakes.c matches waits to their causes, turns.c says when a thread
 * may run by itself for a while, and parallel.c is the loop. For how others take over parts of such turns,
 * see sortie.h.
 */
#pragma once

#include "sim/calls.h"
#include "sim/order.h"
#include "sim/sortie.h"

/* In ticks of a nominal 3 GHz, so that a trace gives the same order on any machine. */
#define MILLISECONDS(count) (UINT64_C(3000000) * (count))
#define BLOCKING_TIME MILLISECONDS(2)     /* a call that may block, and takes longer, did */
#define WAKING_TIME MILLISECONDS(10)      /* a thread that was perhaps woken has run by then */
#define PREEMPTION_TIME MILLISECONDS(250) /* a thread that was surely runnable has run by then */

#define UNKNOWN_TSC UINT64_MAX

struct process {
    struct memtick_record **records; /* an stb_ds array; those from `next_record` on are still to be sent */
    size_t next_record;
    struct memtick_record *end; /* held back while it has threads */
    uint32_t thread_count;
    struct open_files files;
};

enum actor_state { ACTOR_UNBORN, ACTOR_RUNNING, ACTOR_WAITING };

/* A sortie's event, which may outlast the sortie. */
struct retold_event {
    struct memtick_batch batch;
    struct memtick_event event;
    uint64_t *values; /* an stb_ds array */
};

/* A thread, until it has been simulated to its end. */
struct actor {
    uint32_t number, space, tid, creator;
    uint64_t thread_pointer;
    struct process *process;
    struct memtick_record *start, *end; /* not yet sent; NULL if not yet fetched */
    enum actor_state state;
    uint64_t clock, resumed_clock;
    uint64_t reached_tsc;
    uint64_t stalled_ticks;           /* spent waiting for memtick since then */
    uint64_t drained_tsc;             /* the horizon when its log was found to be used up; or 0 */
    const struct memtick_batch *next; /* read but not simulated; NULL if not yet fetched, or if `is_done` */
    bool is_done, has_exited;

    bool is_in_call;
    enum call_role role;
    uint64_t call_tsc, call_clock, futex;
    uint64_t call_debt; /* ticks spent in calls, less instructions run since */

    uint32_t *children; /* an stb_ds array: the tids of fetched threads, until the calls that made them end */
    uint32_t awaited;   /* the thread whose exit it waits for, or 0 */
    uint64_t joined_until; /* its next batch may go ahead, if it ends at this time */
    uint64_t last_allocation;

    uint64_t log_position;       /* the `log_before` of the latest piece that scouts were told of */
    const struct core *core;     /* NULL until its first steady turn */
    struct retelling *retelling; /* while a sortie stands in for its log; or NULL */
    struct retold_event retold_event;
};

/* A call that may have ended other threads' waits. */
struct wake {
    uint32_t sender;
    uint32_t tokens; /* how many more */
    uint64_t futex;  /* 0 for a write to a channel */
    uint64_t begin_tsc, end_tsc;
};

enum { WAKE_MEMORY = 64 };

struct schedule {
    struct memtick_reader *reader;
    struct encoder *encoder;
    struct direct *direct;             /* or NULL */
    uint64_t calm_since;               /* the latest time at which a thread began to run, or met contention */
    bool has_begun_piece;              /* since scouts were last sent */
    struct memtick_batch sortie_batch; /* stands for the oldest sortie, as an actor's `next` */
    bool is_exhausted;
    uint64_t horizon;
    uint64_t now;
    struct {
        uint32_t key;
        struct process *value;
    } * processes;
    struct actor **running, **waiting; /* stb_ds arrays; the second has the unborn too */
    struct actor **ended;              /* those that have really ended, but not yet here */
    struct actor **retold;             /* those with a retelling */
    struct actor *earliest;            /* of the waiting, by real time; or NULL */
    bool has_unknown_waits, waiting_changed;
    struct wake wakes[WAKE_MEMORY];
    size_t wake_count;
};

/* ---- actors.c ---- */

/* Takes in more of the run. False if there is no more. */
bool schedule_fetch(struct schedule *schedule);

/* Sets `next` or `is_done`, if either can be told yet. */
void actor_look_ahead(struct schedule *schedule, struct actor *actor);

/* The same, unless the direct way is open and the thread comes to code first. It then stops short, tells
 * where, and returns true. */
bool actor_look_for_code(struct schedule *schedule, struct actor *actor, struct tap_view *view);

/* The real time of what the thread does next, or UNKNOWN_TSC. */
uint64_t actor_next_tsc(const struct actor *actor);

void actor_wait(struct schedule *schedule, struct actor *actor);
void actor_resume(struct schedule *schedule, struct actor *actor);
void actor_finish(struct schedule *schedule, struct actor *actor);
void remove_actor(struct actor **list, const struct actor *actor);

void send_records_until(struct schedule *schedule, struct process *process, uint64_t tsc);
void schedule_free(struct schedule *schedule);

/* ---- parallel.c ---- */

void take_event(struct schedule *schedule, struct actor *actor, const struct memtick_event *event);

/* ---- scouting.c: these need the direct way ---- */

/* Whether the program has never had two threads or processes at once. */
bool is_lone_run(const struct schedule *schedule);

/* The second is for after each steady turn, with its piece's `log_before`. */
void scout_for_lone_thread(struct schedule *schedule);
void scout_among_threads(struct schedule *schedule, struct actor *actor, uint64_t log_position);

/* Before the thread's next batch is read. If a sortie begins here, it becomes `next`, for take_sortie, or
 * else the actor's retelling. */
bool meets_sortie(struct schedule *schedule, struct actor *actor);

/* ---- debrief.c ---- */

void take_sortie(struct schedule *schedule, struct actor *actor);

/* What both ways of playing a sortie share. The second is for one that has been played whole. */
void splice_turn(struct direct *direct, struct actor *actor, struct splice *splice,
                 const struct sortie *sortie, const struct passage *turn);
void finish_sortie(struct schedule *schedule, struct sortie *sortie);

/* ---- retelling.c ---- */

void begin_retelling(struct schedule *schedule, struct actor *actor, struct sortie *sortie);

/* As tap_peek. If it gives false, an event is next. */
bool retelling_peek(const struct retelling *retelling, struct tap_view *view);

/* These end the retelling if they take its last passage. The second does nothing, and gives false, if the
 * turn would not go as it did for the scout. */
const struct memtick_batch *retell_event(struct schedule *schedule, struct actor *actor);
bool retell_turn(struct schedule *schedule, struct actor *actor, struct core *core);

/* Leaves the thread's core and log as they would be without scouts. All must be broken off before any code
 * runs other than in a steady turn. */
void break_off_retelling(struct schedule *schedule, struct actor *actor);
void break_off_all_retellings(struct schedule *schedule);

/* ---- turns.c ---- */

/* The time from which a record, or another thread's end, may have to go before a batch; or UINT64_MAX. */
uint64_t next_news_tsc(const struct schedule *schedule, const struct actor *actor);

/* Whether several cores have been used, and all has been calm for so long that turns are steady. */
bool is_steady(const struct schedule *schedule);

const struct strand *make_way_for(const struct schedule *schedule, const struct actor *actor);

/* Lets the hindmost thread run on in the direct way, if nothing that it could miss is due. */
bool take_direct_turn(struct schedule *schedule, struct actor *actor);

/* ---- wakes.c ---- */

void on_call(struct schedule *schedule, struct actor *actor, const struct memtick_event *event);
void on_call_end(struct schedule *schedule, struct actor *actor, const struct memtick_event *event);
void on_exit_reached(struct schedule *schedule, struct actor *actor);

/* A thread that has really ended, and must end here too before the actor's next batch; or NULL. */
const struct actor *predecessor_of(const struct schedule *schedule, const struct actor *actor);
