/*
 * The runtime's locks. A child that shares memory without being a thread shares them too, and can be killed
 * by itself while it holds one. So a lock's word names its owner, and whoever has waited long checks that the
 * owner lives.
 *
 * The name is a page of the owner's stack, since a lock may be taken before the thread has a context.
 */
#include "engine/runtime/runtime.h"

#include <linux/futex.h>
#include <time.h>

enum {
    OWNER_MASK = (1 << 28) - 1,
    HELD = 1 << 28,
    CONTENDED = 1 << 29,
    CAN_BE_DROPPED = 1 << 30,
    PATIENCE_NS = 50 * 1000 * 1000,
};

static uint32_t page_name(const void *address) {
    return (uint32_t)((uint64_t)address / PAGE) & OWNER_MASK;
}

static bool is_orphaned(uint32_t word) {
    uint32_t pid = (uint32_t)SYSCALL(getpid);
    for (const struct thread *thread = __atomic_load_n(&process.threads, __ATOMIC_ACQUIRE); thread;
         thread = thread->next)
        if (((page_name(thread) - word) & OWNER_MASK) <= (STACK_SIZE + SIGNAL_STACK_SIZE) / PAGE)
            return (thread->pid != pid || thread->has_foreign_pid) && is_gone(thread);
    return false;
}

static bool replace(uint32_t *lock, uint32_t word, uint32_t with) {
    return __atomic_compare_exchange_n(lock, &word, with, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static void contend(uint32_t *lock, uint32_t mine) {
    for (;;) {
        uint32_t word = __atomic_load_n(lock, __ATOMIC_RELAXED);
        if (!word && replace(lock, 0, mine | CONTENDED))
            return;
        if (!word || (!(word & CONTENDED) && !replace(lock, word, word | CONTENDED)))
            continue;
        word |= CONTENDED;
        long result =
            SYSCALL(futex, lock, FUTEX_WAIT_PRIVATE, word, &(struct timespec){.tv_nsec = PATIENCE_NS});
        if (result != -ETIMEDOUT || !is_orphaned(word) || __atomic_load_n(lock, __ATOMIC_RELAXED) != word)
            continue;
        if (!(word & CAN_BE_DROPPED))
            give_up(EXIT_OWN_FAILURE,
                    "a process that shares this one's memory was killed while it changed "
                    "memtick's records of that memory, so this one cannot go on; run it again");
        if (replace(lock, word, mine | CONTENDED))
            return;
    }
}

static void take(uint32_t *lock, uint32_t flags) {
    uint32_t mine = page_name(__builtin_frame_address(0)) | HELD | flags;
    if (!replace(lock, 0, mine))
        contend(lock, mine);
}

void acquire(uint32_t *lock) {
    take(lock, 0);
}

void acquire_lightly(uint32_t *lock) {
    take(lock, CAN_BE_DROPPED);
}

void hold_firmly(uint32_t *lock) {
    __atomic_fetch_and(lock, ~(uint32_t)CAN_BE_DROPPED, __ATOMIC_ACQUIRE);
}

void release(uint32_t *lock) {
    if (__atomic_exchange_n(lock, 0, __ATOMIC_RELEASE) & CONTENDED)
        SYSCALL(futex, lock, FUTEX_WAKE_PRIVATE, 1);
}
