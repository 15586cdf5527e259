/*
 * The runtime lives in the traced process, beside the program, and must leave no mark on it:
 *
 * - no libc, and no vector registers, so the program's stay in the processor throughout;
 * - its own stacks, never the program's, and a context of its own rather than the thread pointer;
 * - no descriptor left open;
 * - the program's memory is touched only through guarded.h;
 * - no handler of the program runs while it is active. Signals wait for dispatch().
 */
#pragma once

#include "abi/session.h"
#include "engine/runtime/stack_ids.h"
#include "engine/runtime/system.h"
#include "engine/runtime/unwind.h"
#include "native/context.h"

#include <signal.h>

enum { STACK_SIZE = 64 << 10, SIGNAL_STACK_SIZE = 32 << 10 }; /* both lie just below the thread */
enum { SIGNALS = 64, WATCH_LIMIT = 64, RECENT_ENTRIES = 128, QUIET_POLL_INTERVAL = 16 << 10 };

struct range {
    uint64_t start, end;
};

static inline struct range widened(struct range hull, uint64_t start, uint64_t end) {
    return (struct range){hull.end ? lesser(hull.start, start) : start, greater(hull.end, end)};
}

struct action {
    uint64_t handler, flags, restorer, mask; /* the kernel's struct sigaction */
};

/* Tasks that share signal handlers. A vfork child shares its parent's memory, but not this. */
struct task_group {
    struct action actions[SIGNALS + 1];
    uint64_t intercepted; /* signals whose kernel handler is the runtime's */
    bool detached;        /* its threads go on natively */
    bool is_exiting;      /* then they stop instead */
};

struct pending_signal {
    siginfo_t info;
    uint64_t mask;      /* to restore after the handler */
    uint64_t call_mask; /* if `interrupts_wait`, that of the call, which the handler's own is added to */
    uint64_t error_code, trap_number, fault_address;
    bool is_fault, interrupts_wait;
};

/* A call of a hooked function. */
struct hook_call {
    struct hook hook;
    uint64_t function, stack_pointer, return_address; /* at entry */
    uint64_t saved[4];                                /* the hook's own, from entry to return */
};

struct log {
    uint8_t *cursor, *start, *end;
    uint32_t sequence;
    uint64_t touched_slots;
    uint32_t pieces;            /* moves on wherever the supervisor may start a new piece */
    uint32_t piece_with_frames; /* the value of `pieces` when a stack was last logged */
    bool is_open;
};

struct found_entry {
    uint64_t pc, generation;
    const struct unit_entry *entry;
    const struct hook *hooks; /* those at pc */
    uint32_t hook_count;
    bool logging, in_sequence, is_stepwise;
};

/* A file of /proc through which one thread names another. */
struct comm_file {
    uint32_t tid;
    int fd;
};

/* Of a process in another PID namespace that shares its parent's memory. */
struct parentage {
    const struct task_group *parent_group;
    uint32_t parent_pid, own_pid; /* as the parent sees them */
};

struct thread {
    /* As far as `stepwise`, native/context.h gives the offsets of these. */
    uint64_t limit, negated_limit, table, parked_cursor, spills[2], spill_scratch;
    uint64_t instructions, second_base, gate_reason;
    void (*gate)(void), (*miss)(void);
    uint64_t registers[REGISTERS];
    uint64_t flags, pc;
    uint8_t *cursor; /* in the log, or in `counter` */
    struct thread *self;
    uint8_t *stack_top;
    const void *resume;
    const uint8_t *stamp_end; /* below it, a failed poll only takes a stamp */
    uint64_t last_stamp;
    log_position *published, position_base;
    uint64_t negated_watch, real_table;
    uint32_t attention; /* the next poll must call dispatch() */
    uint32_t signal_pending;
    uint32_t in_use;
    void (*shadow)(void);
    uint64_t thread_pointer, negated_stack_reach, stack_floor, undefined, stack_shadow, stepwise_table;
    uint8_t stepwise;

    struct thread *next;
    struct task_group *group;
    struct channel *channel;
    uint32_t channel_number, pid, tid;
    uint32_t channel_use; /* the channel's `begun`, once this thread has taken it up */
    bool has_foreign_pid,
        children_get_foreign_pids; /* in a PID namespace, which the supervisor cannot watch */
    struct parentage parentage;
    bool is_freed_by_parent;
    uint64_t clone_flags, clone_mask; /* of the clone that starts it */
    uint64_t first_stack_pointer;
    bool spares_red_zone; /* that of the unit that it has left, if known */
    struct log log;
    bool logging; /* it is inside a window */
    bool in_chosen_function;
    uint64_t counted_instructions; /* of `instructions`, those already added to the session's */

    struct pending_signal signal;
    uint64_t handler_tsc;                 /* when it last entered or left one */
    uint64_t blocked_faults, held_faults; /* by the program; of those, by the kernel too */
    stack_t signal_stack;                 /* the program's */
    bool awaits_core;                     /* another thread is about to dump one */
    bool is_stepping, wants_single_step, owes_alignment_check;
    uint64_t stepped_pc;
    uint64_t
        displaced_before_fault; /* the context's value of the cursor's register, which may be the program's */

    uint64_t rseq_area;
    uint32_t rseq_signature;
    uint32_t held_sequence_lock; /* the session's `sequence_lock`, while it is this thread's; else 0 */
    uint64_t known_descriptor;   /* of the last sequence that it was seen to enter */
    struct range sequence;       /* from the store that entered one to its end, or empty */
    uint64_t sequence_start, sequence_abort;

    uint32_t watch_count;
    struct hook_call watches[WATCH_LIMIT];
    struct found_entry recent[RECENT_ENTRIES];
    uint64_t cache_epoch;              /* of the anonymous code that it may be running; 0 in the runtime */
    uint64_t default_heap, first_heap; /* mimalloc's; the first is 0 while it is the second */
    uint64_t last_opened_path;
    struct range room; /* kept free below a library that is being mapped */

    /* The rest survives the struct's reuse. */
    struct pages exec_arguments;
    struct rule_cache rules;
    struct call_stack call_stack;
    struct stack_ids stack_ids;
    struct check_thread *check;
    struct task_group own_group;
    uint8_t counter[QUIET_POLL_INTERVAL + 4096]; /* the cursor of quiet code wanders here */
    struct comm_file comm_file;
};

struct process {
    struct session *session;
    int32_t session_id;
    uint32_t lock; /* for the thread list, and all that describes code */
    struct thread *threads;
    uint64_t generation;    /* moves on whenever a translation is withdrawn */
    uint64_t unloads;       /* of modules */
    uint64_t missing_table; /* set once there is code whose entries do not poll */
    uint32_t bound_entries;
    struct range interpreter;
    bool was_attached;       /* by a rewritten file, so the runtime is not its executable */
    bool has_native_threads; /* that were running by then */
    bool shares_memory;      /* or has done, with any other process */
    bool is_adopting;        /* modules may have been mapped with no room beside them */
    char program_path[PATH_LIMIT];
};

extern struct process process;

static inline struct thread *current_thread(void) {
    struct thread *thread;
    LOAD_FROM_CONTEXT(thread, THREAD_SELF);
    return thread;
}

/* Makes the thread's next poll call dispatch(). Safe from signal handlers and other threads. */
static inline void call_attention(struct thread *thread) {
    __atomic_store_n(&thread->attention, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&thread->limit, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&thread->negated_limit, 0, __ATOMIC_RELAXED);
    struct channel *channel = __atomic_load_n(&thread->channel, __ATOMIC_RELAXED);
    if (channel) /* harmless even if it has just passed to another thread */
        __atomic_store_n(channel->quiet_cursor, 0, __ATOMIC_RELAXED);
    if (process.missing_table) {
        __atomic_store_n(&thread->negated_watch, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&thread->table, process.missing_table, __ATOMIC_RELAXED);
    }
}

/* threads.c */
struct thread *allocate_thread(void);      /* NULL without memory */
void adopt_thread(struct thread *thread);  /* makes it the calling task's */
bool is_gone(const struct thread *thread); /* even if it was killed, once the supervisor has noticed */
void call_all_threads(void);

/* dispatch.c. Each returns the code to go on at. */
const void *dispatch(struct thread *thread);
const void *on_gate(struct thread *thread, const struct unit_header *unit);
const void *on_miss(struct thread *thread);
void leave_translated_code(struct thread *thread);

/* The architecture's assembly. */
void gate_routine(void);
void miss_routine(void);
void shadow_routine(void);
void watch_routine(void);
void fault_routine(void);
_Noreturn void start_thread(struct thread *thread);
