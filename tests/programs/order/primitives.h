/*
 * Ways in which workers keep apart, or only seem to. A generated program joins them into phases.
 * All state is in one block, so that the workers can be processes too.
 */
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKER_LIMIT = 4, PHASE_LIMIT = 32, RING_SIZE = 4 };

#define OWN_LINE _Alignas(64)
#define UNUSED __attribute__((unused))

struct mailbox {
    OWN_LINE sem_t semaphore;
    OWN_LINE atomic_long posted;
    OWN_LINE volatile unsigned head;
    OWN_LINE volatile unsigned tail;
    OWN_LINE volatile long ring[RING_SIZE];
    OWN_LINE _Atomic(void *) letter;
    OWN_LINE pthread_spinlock_t own_lock;
    int pipe[2], sockets[2], event, fifo;
};

struct phase {
    OWN_LINE volatile long words[WORKER_LIMIT]; /* the line that is watched */
    OWN_LINE pthread_mutex_t mutex;
    OWN_LINE pthread_mutex_t recursive;
    OWN_LINE pthread_rwlock_t rwlock;
    OWN_LINE pthread_cond_t condition;
    OWN_LINE pthread_barrier_t barrier;
    OWN_LINE pthread_spinlock_t spinlock;
    OWN_LINE sem_t semaphore;
    OWN_LINE atomic_int word;
    OWN_LINE atomic_int second_word;
    OWN_LINE atomic_long count;
    OWN_LINE _Atomic double sum;
    OWN_LINE volatile int turn;
    OWN_LINE volatile long racy_count;
    OWN_LINE int file;
    struct mailbox boxes[WORKER_LIMIT];
};

static struct {
    pthread_barrier_t barrier;
    struct phase phases[PHASE_LIMIT];
} * shared;
static int workers;

static inline void relax(void) {
    __builtin_ia32_pause();
}

static inline void need(bool holds) {
    if (!holds)
        abort();
}

/* ---- Locks, and things that are used like them ---- */

#define LOCK(name, entering, leaving)                                 \
    static inline void enter_##name(struct phase *p, int me UNUSED) { \
        entering;                                                     \
    }                                                                 \
    static inline void leave_##name(struct phase *p, int me UNUSED) { \
        leaving;                                                      \
    }

static inline bool swap(atomic_int *word, int from, int to) {
    return atomic_compare_exchange_strong(word, &from, to);
}

static inline void clear(atomic_int *word) {
    atomic_store_explicit(word, 0, memory_order_release);
}

static inline void take_ticket(struct phase *p) {
    for (int ticket = p->word++; p->second_word != ticket;)
        sched_yield();
}

static inline void begin_sequence(struct phase *p) {
    for (int seen; (seen = p->word) % 2 || !swap(&p->word, seen, seen + 1);)
        sched_yield();
}

static inline void take_benaphore(struct phase *p) {
    if (p->word++ > 0)
        sem_wait(&p->boxes->semaphore);
}

static inline void give_benaphore(struct phase *p) {
    if (p->word-- > 1)
        sem_post(&p->boxes->semaphore);
}

static inline void add_double(struct phase *p) {
    for (double old = p->sum; !atomic_compare_exchange_weak(&p->sum, &old, old + 1.5);)
        continue;
}

LOCK(mutex, pthread_mutex_lock(&p->mutex), pthread_mutex_unlock(&p->mutex))
LOCK(recursive, pthread_mutex_lock(&p->recursive), pthread_mutex_unlock(&p->recursive))
LOCK(trylock, while (pthread_mutex_trylock(&p->mutex)) sched_yield(), pthread_mutex_unlock(&p->mutex))
LOCK(spinlock, pthread_spin_lock(&p->spinlock), pthread_spin_unlock(&p->spinlock))
LOCK(exchange, while (atomic_exchange(&p->word, 1)) continue, clear(&p->word))
LOCK(test_first, while (p->word || atomic_exchange(&p->word, 1)) relax(), p->word = 0)
LOCK(swap, while (!swap(&p->word, 0, me + 1)) sched_yield(), clear(&p->word))
LOCK(bit, while (atomic_fetch_or(&p->word, 4) & 4) relax(), p->word &= ~4)
LOCK(write_lock, pthread_rwlock_wrlock(&p->rwlock), pthread_rwlock_unlock(&p->rwlock))
LOCK(semaphore, sem_wait(&p->semaphore), sem_post(&p->semaphore))
LOCK(ticket, take_ticket(p), p->second_word++)
LOCK(sequence, begin_sequence(p), p->word++)
LOCK(benaphore, take_benaphore(p), give_benaphore(p))

/* These keep nobody out. */
LOCK(nothing, (void)p, (void)p)
LOCK(racy_count, need(++p->racy_count != -1), (void)p)
LOCK(statistic, p->count++, (void)p)
LOCK(index, p->boxes[me].ring[p->count++ % RING_SIZE] = 1, (void)p)
LOCK(real_statistic, add_double(p), (void)p)
LOCK(reference, p->count++, need(p->count-- != -1))
LOCK(read_lock, pthread_rwlock_rdlock(&p->rwlock), pthread_rwlock_unlock(&p->rwlock))
LOCK(own_lock, pthread_spin_lock(&p->boxes[me].own_lock), pthread_spin_unlock(&p->boxes[me].own_lock))

/* ---- Hand-overs: `turn` counts from 1, and `box` is that of the worker whose turn it is ---- */

#define HANDOVER(name, awaiting, passing)                                                                  \
    static inline void await_##name(struct phase *p UNUSED, struct mailbox *box UNUSED, int turn UNUSED) { \
        awaiting;                                                                                          \
    }                                                                                                      \
    static inline void pass_##name(struct phase *p UNUSED, struct mailbox *box UNUSED, int turn UNUSED) {  \
        passing;                                                                                           \
    }

static inline int turn_under_lock(struct phase *p) {
    pthread_mutex_lock(&p->mutex);
    int turn = p->turn;
    pthread_mutex_unlock(&p->mutex);
    return turn;
}

static inline void announce(struct phase *p, int turn) {
    pthread_mutex_lock(&p->mutex);
    p->turn = turn;
    pthread_cond_broadcast(&p->condition);
    pthread_mutex_unlock(&p->mutex);
}

static inline void await_announcement(struct phase *p, int turn) {
    pthread_mutex_lock(&p->mutex);
    while (p->turn != turn)
        pthread_cond_wait(&p->condition, &p->mutex);
    pthread_mutex_unlock(&p->mutex);
}

static inline void sleep_on_word(struct phase *p, int turn) {
    for (int seen; (seen = p->word) != turn;)
        syscall(SYS_futex, &p->word, FUTEX_WAIT, seen, NULL);
}

static inline void wake_word(struct phase *p, int turn) {
    p->word = turn;
    syscall(SYS_futex, &p->word, FUTEX_WAKE, WORKER_LIMIT);
}

static inline void take_from_ring(struct mailbox *box, int turn) {
    while (box->head - box->tail == 0)
        continue;
    need(box->ring[box->tail++ % RING_SIZE] == turn);
}

static inline void put_in_ring(struct mailbox *box, int turn) {
    box->ring[box->head % RING_SIZE] = turn;
    box->head++;
}

static inline void receive(int descriptor) {
    uint64_t token;
    need(read(descriptor, &token, sizeof token) == sizeof token);
}

static inline void transmit(int descriptor) {
    need(write(descriptor, &(uint64_t){1}, sizeof(uint64_t)) == sizeof(uint64_t));
}

static inline void poll_and_receive(int descriptor) {
    poll(&(struct pollfd){descriptor, POLLIN}, 1, -1);
    receive(descriptor);
}

HANDOVER(flag, while (p->word != turn) relax(), p->word = turn)
HANDOVER(plain_flag, while (p->turn != turn) continue, p->turn = turn)
HANDOVER(yielding, while (p->turn != turn) sched_yield(), p->turn = turn)
HANDOVER(sleeping, while (p->turn != turn) usleep(100), p->turn = turn)
HANDOVER(count, while (p->count < turn) relax(), p->count++)
HANDOVER(token, while (!swap(&p->word, turn, -1)) sched_yield(), p->word = turn)
HANDOVER(letter, while (!atomic_exchange(&box->letter, NULL)) relax(), box->letter = box)
HANDOVER(ring, take_from_ring(box, turn), put_in_ring(box, turn))
HANDOVER(locked_flag, while (turn_under_lock(p) != turn) sched_yield(), announce(p, turn))
HANDOVER(condition, await_announcement(p, turn), announce(p, turn))
HANDOVER(post, sem_wait(&box->semaphore), sem_post(&box->semaphore))
HANDOVER(futex, sleep_on_word(p, turn), wake_word(p, turn))
HANDOVER(pipe, receive(box->pipe[0]), transmit(box->pipe[1]))
HANDOVER(socket, poll_and_receive(box->sockets[0]), transmit(box->sockets[1]))
HANDOVER(event, receive(box->event), transmit(box->event))
HANDOVER(fifo, receive(box->fifo), transmit(box->fifo))
HANDOVER(file, while (lseek(p->file, 0, SEEK_END) / 8 != turn) sched_yield(), transmit(p->file))

/* ---- Barriers ---- */

static inline void meet_at_barrier(struct phase *p) {
    pthread_barrier_wait(&p->barrier);
}

static inline void meet_counting_up(struct phase *p) {
    int generation = p->second_word;
    if (++p->word == workers) {
        clear(&p->word);
        p->second_word = generation + 1;
    }
    while (p->second_word == generation)
        relax();
}

static inline void meet_without_reset(struct phase *p) {
    for (long goal = (p->count++ / workers + 1) * workers; p->count < goal;)
        sched_yield();
}

/* ---- The program ---- */

static void prepare(struct phase *p) {
    pthread_mutexattr_t mutex;
    pthread_condattr_t condition;
    pthread_rwlockattr_t rwlock;
    pthread_barrierattr_t barrier;
    pthread_mutexattr_init(&mutex), pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    pthread_condattr_init(&condition), pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
    pthread_rwlockattr_init(&rwlock), pthread_rwlockattr_setpshared(&rwlock, PTHREAD_PROCESS_SHARED);
    pthread_barrierattr_init(&barrier), pthread_barrierattr_setpshared(&barrier, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&p->mutex, &mutex);
    pthread_mutexattr_settype(&mutex, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&p->recursive, &mutex);
    pthread_cond_init(&p->condition, &condition);
    pthread_rwlock_init(&p->rwlock, &rwlock);
    pthread_barrier_init(&p->barrier, &barrier, workers);
    pthread_barrier_init(&shared->barrier, &barrier, workers);
    pthread_spin_init(&p->spinlock, PTHREAD_PROCESS_SHARED);
    sem_init(&p->semaphore, true, 1);
    for (struct mailbox *box = p->boxes; box < p->boxes + workers; box++) {
        sem_init(&box->semaphore, true, 0);
        pthread_spin_init(&box->own_lock, PTHREAD_PROCESS_SHARED);
        need(!pipe(box->pipe) && !socketpair(AF_UNIX, SOCK_STREAM, 0, box->sockets));
        box->event = eventfd(0, 0);
        need(!mkfifo("fifo", 0600) && (box->fifo = open("fifo", O_RDWR)) >= 0 && !unlink("fifo"));
    }
    need((p->file = open("file", O_RDWR | O_CREAT | O_EXCL | O_APPEND, 0600)) >= 0 && !unlink("file"));
}

static inline int run_workers(int count, int phases, bool as_processes, void *(*work)(void *me)) {
    pthread_t threads[WORKER_LIMIT];
    int sharing = as_processes ? MAP_SHARED : MAP_PRIVATE;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    workers = count;
    for (int i = 0; i < phases; i++)
        prepare(&shared->phases[i]);
    for (intptr_t me = 1; me < count; me++) {
        if (!as_processes)
            pthread_create(&threads[me], NULL, work, (void *)me);
        else if (fork() == 0)
            _exit(work((void *)me) != NULL);
    }
    work(NULL);
    for (int me = 1; me < count; me++)
        need(as_processes ? wait(NULL) > 0 : !pthread_join(threads[me], NULL));
    return 0;
}
