/* Creates the shared memory, and hands out its channels. */
#include "engine/supervisor/supervisor.h"

#include "base/memory.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(pthread_mutex_t) <= sizeof((struct session *)0)->supervisor_lock, "the lock must fit");

void wake(uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void ring_doorbell(struct session *session) {
    __atomic_fetch_add(&session->doorbell, 1, __ATOMIC_SEQ_CST);
    wake(&session->doorbell);
}

/* Removed at once, so that it goes with its last user. Linux still lets it be attached until then. */
static void *add_segment(struct run *run, size_t size, struct error *error) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int id = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
    void *address = id < 0 ? NULL : shmat(id, NULL, 0);
    int cause = errno;
    if (id >= 0)
        shmctl(id, IPC_RMID, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!address || (intptr_t)address == -1) {
        fail(error, "cannot get shared memory: %s; check `ipcs -l` and `ulimit -v`", strerror(cause));
        return NULL;
    }
    arrput(run->segments, ((struct segment){id, address}));
    return address;
}

bool open_session(struct run *run, struct error *error) {
    struct session *session = run->session = add_segment(run, sizeof *session, error);
    if (!session)
        return false;
    const struct window_options *window = &run->options.window;
    choose_modes(&run->options, session->modes);
    session->owner = geteuid();
    session->supervisor_pid = (uint32_t)getpid();
    session->uses_outside_mode =
        !session->modes[FOR_CHOSEN_MODULES] || has_windows(window) || window->may_stop;
    session->tool = run->options.tool;
    session->check = run->options.check.settings;
    session->only_in_functions = window->only_in;
    session->chooses_modules = window->modules;
    session->skip_instructions = window->skip_instructions;
    session->instruction_limit = window->instruction_limit;
    session->paused = window->start_paused;
    snprintf(session->runtime_path, sizeof session->runtime_path, "%s", run->runtime);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init((pthread_mutex_t *)session->supervisor_lock, &attributes);
    return true;
}

void close_session(struct run *run) {
    if (run->session) {
        run->session->exit_code = run->attachment ? run->attachment->exit_code : 0;
        __atomic_store_n(&run->session->is_closed, 1, __ATOMIC_RELEASE);
        wake(&run->session->is_closed);
    }
    for (size_t i = 0; i < arrlenu(run->segments); i++)
        shmdt(run->segments[i].address);
    for (size_t i = 0; i < arrlenu(run->connections); i++)
        free(run->connections[i]);
    arrfree(run->segments);
    arrfree(run->connections);
    arrfree(run->free_connections);
}

/* A live reader shares cores with the program, and may divide the log among its threads, so it needs much in
 * reserve. With many threads, that would cost too much memory. */
static uint32_t slot_count_for(const struct run *run, uint32_t channel) {
    enum { DEEP_CHANNELS = 4 };
    return run->options.is_read_live && channel < DEEP_CHANNELS ? CHUNK_LIMIT : CHUNKS;
}

static bool add_channels(struct run *run, struct error *error) {
    uint32_t first = (uint32_t)arrlenu(run->connections);
    uint32_t count = first < SEGMENT_CHANNEL_LIMIT ? first + !first : SEGMENT_CHANNEL_LIMIT;
    if (first + count > CHANNEL_LIMIT)
        return fail(error, "more than %d threads at once", CHANNEL_LIMIT);
    uint32_t slot_count = slot_count_for(run, first), size = (uint32_t)channel_size(slot_count);
    char *channels = add_segment(run, (size_t)count * size, error);
    for (uint32_t i = 0; channels && i < count; i++) {
        struct connection *connection = allocate(1, sizeof *connection);
        *connection = (struct connection){.channel = (struct channel *)(channels + (size_t)i * size),
                                          .number = first + i,
                                          .slot_count = slot_count};
        connection->channel->slot_count = slot_count;
        run->session->places[first + i] = (struct channel_place){arrlast(run->segments).id, i * size};
        arrput(run->connections, connection);
        arrput(run->free_connections, connection);
    }
    return channels;
}

/* The channel freed last is used first, since its pages are already there. */
struct connection *reserve_connection(struct run *run, struct error *error) {
    if (!arrlenu(run->free_connections) && !add_channels(run, error))
        return NULL;
    struct connection *connection = arrpop(run->free_connections);
    connection->state = CONNECTION_RESERVED;
    return connection;
}

void free_connection(struct run *run, struct connection *connection) {
    connection->state = CONNECTION_FREE;
    connection->process = NULL;
    connection->space = NULL;
    arrput(run->free_connections, connection);
}

/* Their creator keeps its rights. Only root's programs can become another user, so only root gets here. */
void grant_session(struct run *run, uint32_t user) {
    for (size_t i = 0; i < arrlenu(run->segments); i++) {
        struct shmid_ds segment;
        if (shmctl(run->segments[i].id, IPC_STAT, &segment) == 0) {
            segment.shm_perm.uid = user;
            shmctl(run->segments[i].id, IPC_SET, &segment);
        }
    }
}
