/* What system calls mean for the order. Where a call's cause cannot be told, the observed order is kept. */
#include "analysis/cache/order/analysis.h"

#include "base/arrays.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>

#define RETURN_TIME MICROSECONDS(100)    /* a call that need not wait has returned by then */
#define BLOCKING_TIME MICROSECONDS(2000) /* one that may block, and takes longer, did */
#define CALL_ALLOWANCE MICROSECONDS(20000)
#define LONGEST_CHARGE MICROSECONDS(20)

enum {
    CONTROL_BLOCK_SIZE =
        1024,         /* the part of a thread's descriptor, at its thread pointer, that a join reads */
    PIPE_ROOM = 4096, /* a pipe holds at least so many bytes */
    UNREAD_WRITE_LIMIT = 1 << 16,
};

static bool is_among(uint64_t number, const short *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (number == (uint64_t)numbers[i])
            return true;
    return false;
}

static enum call_role plain_role(uint64_t number) {
    static const short sleeps[] = {
        LINUX_nanosleep,   LINUX_clock_nanosleep, LINUX_pause,   LINUX_rt_sigsuspend, LINUX_rt_sigtimedwait,
        LINUX_wait4,       LINUX_waitid,          LINUX_accept,  LINUX_accept4,       LINUX_semop,
        LINUX_semtimedop,  LINUX_msgrcv,          LINUX_flock,   LINUX_futex_waitv,   LINUX_mq_timedreceive,
        LINUX_poll,        LINUX_ppoll,           LINUX_select,  LINUX_pselect6,      LINUX_epoll_wait,
        LINUX_epoll_pwait, LINUX_epoll_pwait2,    LINUX_recvmmsg};
    static const short brief[] = {LINUX_mmap,
                                  LINUX_munmap,
                                  LINUX_mprotect,
                                  LINUX_mremap,
                                  LINUX_madvise,
                                  LINUX_brk,
                                  LINUX_rt_sigprocmask,
                                  LINUX_rt_sigaction,
                                  LINUX_rt_sigreturn,
                                  LINUX_sigaltstack,
                                  LINUX_rseq,
                                  LINUX_set_robust_list,
                                  LINUX_prctl,
                                  LINUX_gettid,
                                  LINUX_getpid,
                                  LINUX_getcpu,
                                  LINUX_clock_gettime,
                                  LINUX_gettimeofday,
                                  LINUX_getrusage,
                                  LINUX_getrandom,
                                  LINUX_tgkill,
                                  LINUX_sched_setaffinity,
                                  LINUX_sched_getaffinity,
                                  LINUX_close,
                                  LINUX_dup2};
    return is_among(number, brief, COUNT_OF(brief))     ? CALL_BRIEF
           : is_among(number, sleeps, COUNT_OF(sleeps)) ? CALL_SLEEPS
                                                        : CALL_MAY_BLOCK;
}

static enum call_role futex_role(uint32_t operation) {
    switch (operation & (uint32_t)FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return CALL_FUTEX_WAIT;
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
        return CALL_SLEEPS;
    default:
        return CALL_FUTEX_WAKE;
    }
}

static enum call_role role_of(const struct calls *calls) {
    const uint64_t *values = calls->values;
    struct descriptor descriptor = descriptor_at(calls->descriptors, values[1]);
    switch (values[0]) {
    case LINUX_futex:
        return futex_role((uint32_t)values[2]);
    case LINUX_read:
    case LINUX_readv:
    case LINUX_recvfrom:
    case LINUX_recvmsg:
        return descriptor.is_file                             ? CALL_MAY_BLOCK
               : descriptor.from && !descriptor.from->is_lost ? CALL_PIPE_READ
                                                              : CALL_SLEEPS;
    case LINUX_write:
    case LINUX_writev:
    case LINUX_sendto:
    case LINUX_sendmsg:
        return descriptor.to && !descriptor.to->is_lost ? CALL_PIPE_WRITE : CALL_MAY_BLOCK;
    case LINUX_clone:
    case LINUX_clone3:
    case LINUX_fork:
    case LINUX_vfork:
        return CALL_CLONE;
    case LINUX_exit:
    case LINUX_exit_group:
        return CALL_EXIT;
    case LINUX_sched_yield:
        return CALL_YIELD;
    case LINUX_fcntl:
        return values[2] == F_SETLKW || values[2] == F_OFD_SETLKW ? CALL_SLEEPS : CALL_BRIEF;
    default:
        return plain_role(values[0]);
    }
}

/* ---- Futexes: a wake is a write to the word, and a wait that it ends is a read ---- */

static struct bytes futex_bytes(const struct calls *calls) {
    return (struct bytes){calls->values[1], sizeof(uint32_t)};
}

static void begin_futex(struct analysis *analysis, struct analysed_thread *thread) {
    struct calls *calls = &thread->calls;
    struct sync_word *word = calls->futex =
        shadow_sync_word(&analysis->shadow, thread->identity.space, calls->values[1]);
    word->users++;
    if (calls->role == CALL_FUTEX_WAIT)
        return release_lock(thread, word, thread->position);
    /* The kernel's own wakes leave a deficit. */
    if (!word->wakers++ && word->wakes < 0)
        word->wakes = 0;
    note_write(analysis, thread, futex_bytes(calls), thread->position + 1, word->is_lock);
}

void leave_call(struct analysed_thread *thread) {
    struct calls *calls = &thread->calls;
    if (calls->futex) {
        calls->futex->users--;
        calls->futex->wakers -= calls->role == CALL_FUTEX_WAKE;
    }
    calls->futex = NULL;
    calls->woken_tsc = 0;
    calls->role = CALL_NONE;
}

/* What a thread waited for outside a window is unknown, unless it had only just started. */
void pass_window_edge(const struct analysis *analysis, struct analysed_thread *thread,
                      const struct memtick_event *event) {
    if (event->values[0]) {
        if (thread->instructions || event->tsc - (thread->calls.tsc ?: thread->start_tsc) > BLOCKING_TIME)
            add_fence(analysis, thread);
        return leave_call(thread);
    }
    release_all_locks(thread);
    leave_call(thread);
    thread->calls.role = CALL_SLEEPS;
    thread->calls.values[0] = LINUX_pause;
}

static void end_futex_wait(struct analysis *analysis, struct analysed_thread *thread, int64_t result) {
    struct sync_word *word = thread->calls.futex;
    word->wakes -= result == 0;
    if (result == 0)
        depend_on_writes(analysis, thread, futex_bytes(&thread->calls),
                         word->is_lock ? READS_STRONG_WRITES : READS_ALL_WRITES);
    else if (result != -EAGAIN)
        add_fence(analysis, thread);
}

/* If it woke fewer than it could, any earlier waiter was not asleep yet, and will find the word changed. */
static void end_futex_wake(const struct calls *calls, int64_t woken) {
    calls->futex->wakes += woken;
    if ((calls->values[2] & (uint32_t)FUTEX_CMD_MASK) == FUTEX_WAKE && woken < (int32_t)calls->values[3])
        calls->futex->emptied_tsc = calls->tsc;
}

/* ---- Pipes: a read follows the writes of its bytes ---- */

static struct descriptor descriptor_in(const struct calls *calls) {
    return descriptor_at(calls->descriptors, calls->values[1]);
}

static void lose_track(struct pipe *pipe) {
    pipe->is_lost = true;
    pipe->oldest = 0;
    arrfree(pipe->writes);
}

static void begin_pipe_write(struct analysed_thread *thread) {
    const uint64_t *values = thread->calls.values;
    struct pipe *pipe = descriptor_in(&thread->calls).to;
    compact_queue(pipe->writes, pipe->oldest);
    if ((values[0] != LINUX_write && values[0] != LINUX_sendto) || arrlenu(pipe->writes) > UNREAD_WRITE_LIMIT)
        return lose_track(pipe);
    pipe->written += values[3];
    arrput(pipe->writes, ((struct pipe_write){pipe->written, thread->position + 1, thread->identity.number}));
    if (pipe->written - pipe->read > PIPE_ROOM)
        thread->calls.may_block = true;
}

static void end_pipe_read(const struct analysis *analysis, struct analysed_thread *thread, int64_t result) {
    struct pipe *pipe = descriptor_in(&thread->calls).from;
    if (result == -EAGAIN)
        return;
    if (pipe && result > 0 && pipe->written - pipe->read < (uint64_t)result)
        lose_track(pipe);
    if (!pipe || pipe->is_lost || result <= 0)
        return add_fence(analysis, thread);
    pipe->read += (uint64_t)result;
    for (bool needs_more = true; needs_more && pipe->oldest < arrlenu(pipe->writes);) {
        const struct pipe_write *write = &pipe->writes[pipe->oldest];
        add_wait(analysis, thread, thread->position, write->thread, write->position);
        needs_more = write->end < pipe->read;
        pipe->oldest += write->end <= pipe->read;
    }
}

/* ---- Files, FIFOs and the kernel's other objects, which are not told apart ---- */

static bool only_writes(uint64_t number) {
    static const short writes[] = {LINUX_write,    LINUX_writev, LINUX_pwrite64, LINUX_pwritev,
                                   LINUX_pwritev2, LINUX_sendto, LINUX_sendmsg};
    return is_among(number, writes, COUNT_OF(writes));
}

/* Whoever reads from any other kind of descriptor keeps the observed order anyway. */
static bool may_change_files(const struct calls *calls) {
    static const short looks[] = {
        LINUX_read,      LINUX_readv,      LINUX_pread64,  LINUX_preadv,     LINUX_preadv2,   LINUX_lseek,
        LINUX_stat,      LINUX_lstat,      LINUX_fstat,    LINUX_newfstatat, LINUX_statx,     LINUX_access,
        LINUX_faccessat, LINUX_faccessat2, LINUX_readlink, LINUX_readlinkat, LINUX_getdents64};
    const uint64_t *values = calls->values;
    if (values[0] == LINUX_open || values[0] == LINUX_openat)
        return values[values[0] == LINUX_open ? 2 : 3] & (O_CREAT | O_TRUNC);
    return only_writes(values[0]) ? descriptor_in(calls).is_file
                                  : !is_among(values[0], looks, COUNT_OF(looks));
}

static void follow_file_changes(const struct analysis *analysis, struct analysed_thread *thread) {
    for (size_t i = 0; i < arrlenu(analysis->present); i++) {
        const struct analysed_thread *other = analysis->present[i];
        add_wait(analysis, thread, thread->position, other->identity.number, other->calls.changed_files_at);
    }
}

/* ---- Addresses that one thread unmapped and another was given ---- */

static void follow_mappings(struct analysis *analysis, struct analysed_thread *thread, uint64_t start,
                            uint64_t size, bool unmaps) {
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(analysis->unmappings); i++) {
        struct unmapping old = analysis->unmappings[i];
        if (!unmaps && old.space == thread->identity.space && old.start < start + size && start < old.end)
            add_wait(analysis, thread, thread->position, old.thread, old.position);
        if (old.position > analysis->shadow.writers[old.thread].simulated)
            analysis->unmappings[kept++] = old;
    }
    arrsetlen(analysis->unmappings, kept);
    if (unmaps && arrlenu(analysis->present) > 1)
        arrput(analysis->unmappings, ((struct unmapping){thread->identity.space, thread->identity.number,
                                                         start, start + size, thread->position}));
}

/* ---- Threads' lives ---- */

static void drop_creation(struct calls *calls, size_t index) {
    descriptors_drop(calls->creations[index].descriptors);
    arrdel(calls->creations, index);
}

static void end_clone(const struct analysis *analysis, struct analysed_thread *thread, int64_t result) {
    struct calls *calls = &thread->calls;
    size_t count = arrlenu(calls->creations);
    if (count && !calls->creations[count - 1].tid) {
        calls->creations[count - 1].tid = (uint32_t)result;
        if (result <= 0)
            drop_creation(calls, count - 1);
    }
    if (calls->awaits_exec)
        add_fence(analysis, thread);
    calls->awaits_exec = false;
}

/* A thread is announced when it first runs, which may be after its younger siblings. Returns the count of
 * creations if none is its own. */
static size_t creation_of(const struct calls *calls, uint32_t tid) {
    size_t index = 0;
    while (index < arrlenu(calls->creations) && calls->creations[index].tid &&
           calls->creations[index].tid != tid)
        index++;
    return index;
}

void note_thread_start(struct analysis *analysis, struct analysed_thread *thread) {
    struct analysed_thread *creator =
        thread->creator < arrlenu(analysis->threads) ? analysis->threads[thread->creator] : NULL;
    if (!creator || !creator->has_started || creator == thread) {
        thread->calls.descriptors = descriptors_create(NULL);
        for (size_t i = 0; i < arrlenu(analysis->present); i++)
            if (analysis->present[i] != thread &&
                analysis->present[i]->identity.space == thread->identity.space)
                thread->has_siblings = analysis->present[i]->has_siblings = true;
        /* Another tool's text says nothing of who made whom, and its threads start together. */
        if (!(analysis->run_flags & MEMTICK_RUN_IMPORTED))
            add_fence(analysis, thread);
        return;
    }
    struct calls *calls = &creator->calls;
    size_t index = thread->continues ? arrlenu(calls->creations) : creation_of(calls, thread->identity.tid);
    const struct creation *creation = index < arrlenu(calls->creations) ? &calls->creations[index] : NULL;
    bool is_process = thread->identity.pid != creator->identity.pid;
    thread->calls.descriptors = is_process && creation ? creation->descriptors : calls->descriptors;
    thread->calls.descriptors->users++;
    add_wait(analysis, thread, 0, thread->creator, creation ? creation->position : creator->position);
    thread->has_siblings = thread->identity.space == creator->identity.space;
    creator->has_siblings |= thread->has_siblings;
    calls->awaits_exec |= is_process && thread->identity.space == creator->identity.space;
    if (creation)
        drop_creation(calls, index);
}

uint64_t first_creation(const struct analysis *analysis, struct analysed_thread *thread) {
    struct calls *calls = &thread->calls;
    while (arrlenu(calls->creations) &&
           (analysis->now - calls->creations[0].tsc > PREEMPTION_TIME || analysis_has_finished(analysis)))
        drop_creation(calls, 0);
    return arrlenu(calls->creations) ? calls->creations[0].position : UINT64_MAX;
}

/* The kernel clears the thread's ID in its descriptor, and wakes whoever waits there. */
void note_exit(struct analysis *analysis, struct analysed_thread *thread) {
    release_all_locks(thread);
    leave_call(thread);
    thread->calls.role = CALL_EXIT;
    if (!thread->thread_pointer || !thread->position)
        return;
    struct bytes block = {thread->thread_pointer, CONTROL_BLOCK_SIZE};
    note_write(analysis, thread, block, thread->position, false);
    for (uint64_t offset = 0; offset < block.size; offset += sizeof(uint32_t)) {
        uint64_t address = block.address + offset;
        struct sync_word *word =
            sync_word_in(shadow_entry(&analysis->shadow, thread->identity.space, address)->page, address);
        if (word && word->users)
            word->wakes = 1;
    }
    thread->thread_pointer = 0;
}

/* ---- All calls ---- */

void begin_call(struct analysis *analysis, struct analysed_thread *thread,
                const struct memtick_event *event) {
    struct calls *calls = &thread->calls;
    uint64_t worked = thread->instructions - calls->instructions;
    leave_call(thread);
    memcpy(calls->values, event->values, sizeof calls->values);
    calls->values[0] = system_call_of(analysis->architecture, event->values[0]);
    calls->uncharged_ticks -= calls->uncharged_ticks < worked ? calls->uncharged_ticks : worked;
    calls->instructions = thread->instructions;
    calls->tsc = event->tsc;
    calls->role = role_of(calls);
    calls->may_block = calls->role == CALL_MAY_BLOCK;
    if (calls->role == CALL_YIELD)
        note_yield(thread);
    else
        thread->spins.busy_at = thread->position + 1;
    if (calls->role == CALL_MAY_BLOCK && may_change_files(calls))
        calls->changed_files_at = thread->position + 1;
    else if (calls->role == CALL_FUTEX_WAIT || calls->role == CALL_FUTEX_WAKE)
        begin_futex(analysis, thread);
    else if (calls->role == CALL_PIPE_WRITE)
        begin_pipe_write(thread);
    else if (calls->role == CALL_CLONE)
        arrput(calls->creations, ((struct creation){thread->position + 1, analysis->now, 0,
                                                    descriptors_create(calls->descriptors)}));
    else if (calls->role == CALL_EXIT)
        note_exit(analysis, thread);
    else if (calls->values[0] == LINUX_munmap || calls->values[0] == LINUX_mremap)
        follow_mappings(analysis, thread, calls->values[1], calls->values[2], true);
}

/* Calls take no time. But a thread that does little else would then hold back one that computes, without end.
 * So past an allowance it is charged an instruction a tick. */
static void charge_for_call(struct analysed_thread *thread, uint64_t ticks) {
    ticks = ticks < LONGEST_CHARGE ? ticks : LONGEST_CHARGE;
    if (thread->calls.uncharged_ticks < CALL_ALLOWANCE)
        thread->calls.uncharged_ticks += ticks;
    else
        add_constraint(thread, (struct constraint){thread->position, ticks, .kind = CONSTRAINT_DELAY});
}

void end_call(struct analysis *analysis, struct analysed_thread *thread, const struct memtick_event *event) {
    struct calls *calls = &thread->calls;
    int64_t result = (int64_t)event->values[1];
    enum call_role role = calls->role;
    struct pipe *target = role == CALL_PIPE_WRITE ? descriptor_in(calls).to : NULL;
    if (role == CALL_FUTEX_WAIT)
        end_futex_wait(analysis, thread, result);
    else if (role == CALL_FUTEX_WAKE && result >= 0 && result <= INT32_MAX)
        end_futex_wake(calls, result);
    else if (role == CALL_PIPE_READ)
        end_pipe_read(analysis, thread, result);
    else if (role == CALL_CLONE)
        end_clone(analysis, thread, result);
    else if (role == CALL_SLEEPS || (role && calls->may_block && event->tsc - calls->tsc > BLOCKING_TIME))
        add_fence(analysis, thread);
    else if (role == CALL_BRIEF || role == CALL_MAY_BLOCK)
        charge_for_call(thread, event->tsc - calls->tsc);
    if (role == CALL_MAY_BLOCK && !only_writes(calls->values[0]))
        follow_file_changes(analysis, thread);
    if (target && (uint64_t)result != calls->values[3])
        lose_track(target);
    if (role && result > 0 && (calls->values[0] == LINUX_mmap || calls->values[0] == LINUX_mremap))
        follow_mappings(analysis, thread, (uint64_t)result,
                        calls->values[calls->values[0] == LINUX_mmap ? 2 : 3], false);
    if (role)
        descriptors_follow(calls->descriptors, calls->values, result);
    leave_call(thread);
}

/* Which of a futex's waiters was woken is not known until one returns. */
static bool may_be_woken(const struct calls *calls) {
    if (calls->role == CALL_FUTEX_WAIT)
        return calls->futex->wakes > 0 || calls->futex->emptied_tsc > calls->tsc;
    const struct pipe *pipe = calls->role == CALL_PIPE_READ ? descriptor_in(calls).from : NULL;
    return pipe && !pipe->is_lost && pipe->written > pipe->read;
}

static uint64_t patience_with(const struct calls *calls) {
    switch (calls->role) {
    case CALL_SLEEPS:
    case CALL_EXIT:
        return 0;
    case CALL_FUTEX_WAIT:
        return calls->futex->is_lock ? LOCK_TIME : RETURN_TIME;
    case CALL_PIPE_READ:
        return RETURN_TIME;
    case CALL_CLONE:
        return calls->awaits_exec ? 0 : PREEMPTION_TIME;
    default:
        return calls->role && calls->may_block ? BLOCKING_TIME : PREEMPTION_TIME;
    }
}

bool is_asleep(const struct analysis *analysis, struct analysed_thread *thread) {
    struct calls *calls = &thread->calls;
    calls->woken_tsc = may_be_woken(calls) ? calls->woken_tsc ?: analysis->now : 0;
    if (!calls->woken_tsc)
        return analysis->now - thread->silent_since >= patience_with(calls);
    if (analysis->now - calls->woken_tsc < PREEMPTION_TIME)
        return false;
    if (calls->futex) {
        calls->futex->wakes = 0;
        calls->futex->emptied_tsc = 0;
    }
    return true;
}

void calls_free(struct calls *calls) {
    while (arrlenu(calls->creations))
        drop_creation(calls, 0);
    arrfree(calls->creations);
    descriptors_drop(calls->descriptors);
}
