#include "engine/runtime/sequences.h"

#include "engine/runtime/channel.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"

#include <linux/rseq.h>

/* How far after the store a sequence may start. */
enum { LONGEST_LEAD = 64 };

static uint32_t sequence_lock;

long emulate_rseq(struct thread *thread, struct syscall *call) {
    long result = pass_on(thread, call);
    if (result == 0) {
        thread->rseq_area = call->arguments[2] & RSEQ_FLAG_UNREGISTER ? 0 : call->arguments[0];
        thread->rseq_signature = (uint32_t)call->arguments[3];
    }
    return result;
}

enum { FIRST_AREA_SIZE = 32, LARGEST_AREA_SIZE = 64, USUAL_SIGNATURE = 0x53053053 };

/* The kernel does not say where an area is, but answers EBUSY when the same one is registered again, with the
 * same size. The C library's lies near the thread pointer. Returns 0 if none is found. */
static uint64_t rseq_area_of_size(const struct thread *thread, unsigned size) {
    enum { FURTHEST = 16 << 10 };
    for (uint64_t step = 0; step < FURTHEST; step += FIRST_AREA_SIZE) {
        const uint64_t areas[] = {thread->thread_pointer + step, thread->thread_pointer - step};
        for (size_t i = 0; i < COUNT_OF(areas); i++)
            if (SYSCALL(rseq, areas[i], size, 0, USUAL_SIGNATURE) == -EBUSY)
                return areas[i];
    }
    return 0;
}

void find_rseq_area(struct thread *thread) {
    static struct rseq probe;
    long result = SYSCALL(rseq, &probe, FIRST_AREA_SIZE, 0, USUAL_SIGNATURE);
    if (result == 0)
        SYSCALL(rseq, &probe, FIRST_AREA_SIZE, RSEQ_FLAG_UNREGISTER, USUAL_SIGNATURE);
    for (unsigned size = FIRST_AREA_SIZE;
         result == -EINVAL && !thread->rseq_area && size <= LARGEST_AREA_SIZE; size++)
        thread->rseq_area = rseq_area_of_size(thread, size);
    thread->rseq_signature = USUAL_SIGNATURE;
    thread->known_descriptor = thread->rseq_area ? ((const struct rseq *)thread->rseq_area)->rseq_cs : 0;
}

/* Its caller may count on no earlier sequence being under way. */
long emulate_membarrier(struct thread *thread, struct syscall *call) {
    acquire(&sequence_lock);
    release(&sequence_lock);
    return pass_on(thread, call);
}

static uint64_t named_descriptor(const struct thread *thread) {
    uint64_t address = 0;
    read_word(thread->rseq_area + offsetof(struct rseq, rseq_cs), &address);
    return address;
}

void report_unseen_sequence(struct thread *thread) {
    static bool has_reported;
    uint64_t named = has_reported ? 0 : named_descriptor(thread);
    struct rseq_cs descriptor;
    if (named && named != thread->known_descriptor && read_program(&descriptor, named, sizeof descriptor)) {
        has_reported = true;
        report_gap(thread, GAP_UNSEEN_SEQUENCE, descriptor.start_ip);
    }
}

/* No lock between processes can be waited for without end, since its owner may have been killed or stopped.
 */
static void take_shared_turn(struct thread *thread) {
    const uint64_t patience = UINT64_C(1) << 33; /* in ticks: a few seconds */
    uint32_t *turn = &process.session->sequence_lock, waited_for = 0;
    for (uint64_t since = 0;; SYSCALL(sched_yield)) {
        uint32_t seen = __atomic_load_n(turn, __ATOMIC_RELAXED);
        bool is_held = seen % 2;
        since = is_held && seen != waited_for ? read_clock() : since;
        waited_for = seen;
        uint32_t mine = seen + 1 + is_held;
        if ((is_held && read_clock() - since < patience) ||
            !__atomic_compare_exchange_n(turn, &seen, mine, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            continue;
        thread->held_sequence_lock = mine;
        if (is_held)
            report_gap(thread, GAP_STUCK_SEQUENCE, thread->pc);
        return;
    }
}

static void end_shared_turn(struct thread *thread) {
    uint32_t mine = thread->held_sequence_lock;
    __atomic_compare_exchange_n(&process.session->sequence_lock, &mine, mine + 1, false, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
    thread->held_sequence_lock = 0;
}

static bool describes_next_code(const struct thread *thread, uint64_t address, struct rseq_cs *descriptor) {
    uint32_t signature;
    return address && address % sizeof *descriptor == 0 &&
           read_program(descriptor, address, sizeof *descriptor) &&
           descriptor->start_ip - thread->pc < LONGEST_LEAD &&
           read_program(&signature, descriptor->abort_ip - sizeof signature, sizeof signature) &&
           signature == thread->rseq_signature;
}

/* The kernel clears the field whenever it pre-empts the thread, so the store's possible sources are tried
 * too. */
static bool find_descriptor(const struct thread *thread, struct rseq_cs *descriptor) {
    uint64_t stored = named_descriptor(thread);
    uint32_t constant = 0;
    if (stored)
        return describes_next_code(thread, stored, descriptor);
    for (size_t i = 0; i < REGISTERS; i++)
        if (thread->registers[i] >= PAGE && describes_next_code(thread, thread->registers[i], descriptor))
            return true;
    return read_program(&constant, thread->pc - sizeof constant, sizeof constant) &&
           describes_next_code(thread, constant, descriptor);
}

void enter_sequence(struct thread *thread) {
    struct rseq_cs descriptor;
    if (!thread->rseq_area || follow_sequence(thread) || !find_descriptor(thread, &descriptor))
        return;
    thread->known_descriptor = named_descriptor(thread);
    acquire(&sequence_lock);
    if (process.shares_memory)
        take_shared_turn(thread);
    thread->sequence = (struct range){thread->pc, descriptor.start_ip + descriptor.post_commit_offset};
    thread->sequence_start = descriptor.start_ip;
    thread->sequence_abort = descriptor.abort_ip;
}

bool follow_sequence(struct thread *thread) {
    if (!thread->sequence.end)
        return false;
    bool is_inside = thread->pc >= thread->sequence.start && thread->pc < thread->sequence.end;
    bool has_started = thread->pc >= thread->sequence_start;
    bool is_interrupted = thread->signal_pending && (has_started || thread->signal.is_fault);
    if (is_inside && !is_interrupted)
        return true;
    if (is_inside && has_started)
        thread->pc = thread->sequence_abort;
    thread->sequence = (struct range){0};
    if (thread->held_sequence_lock)
        end_shared_turn(thread);
    release(&sequence_lock);
    return false;
}

void reset_sequences_after_fork(void) {
    sequence_lock = 0;
}
