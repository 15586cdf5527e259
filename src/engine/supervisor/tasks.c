/* Follows the beginnings and ends of threads, processes and address spaces. */
#include "engine/supervisor/supervisor.h"

#include "base/files.h"
#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <unistd.h>

enum { UNKNOWN_STATUS = -1 };

static void leave_space(struct run *run, struct space *space) {
    if (!space || --space->users)
        return;
    for (size_t i = 0; i < arrlenu(space->loaded); i++)
        report_if_rewritten(run, space->pid, space->loaded[i]);
    arrfree(space->loaded);
    for (size_t i = 0; i < arrlenu(space->modules); i++)
        module_drop_user(&run->modules, space->modules[i]);
    send_record(run, (struct record){RECORD_SPACE_END, read_clock_in_order(), .space.space = space->number});
    arrfree(space->modules);
    free(space);
}

static struct space *start_space(struct run *run, struct record_space record) {
    struct space *space = allocate(1, sizeof *space);
    *space = (struct space){.number = record.space = ++run->space_count, .users = 1, .pid = record.pid};
    send_record(run, (struct record){RECORD_SPACE_START, read_clock_in_order(), .space = record});
    return space;
}

static struct process *start_process(struct run *run, uint32_t pid, bool has_foreign_pid) {
    struct process *process = allocate(1, sizeof *process);
    *process = (struct process){.pid = pid,
                                .pidfd = has_foreign_pid ? -1 : pidfd_open((pid_t)pid, 0),
                                .has_foreign_pid = has_foreign_pid,
                                .wait_status = UNKNOWN_STATUS};
    if (process->pidfd >= 0)
        epoll_ctl(run->process_watch, EPOLL_CTL_ADD, process->pidfd,
                  &(struct epoll_event){EPOLLIN, {.ptr = process}});
    arrput(run->processes, process);
    return process;
}

void reserve_for_child(struct run *run, struct connection *parent) {
    struct error error;
    notice_deaths(run);
    if (parent->state != CONNECTION_ACTIVE)
        return;
    struct connection *connection = reserve_connection(run, &error);
    parent->channel->mailbox.channel = connection ? (int32_t)connection->number : -1;
    if (!connection) {
        notify(run, "%s", error.text);
        return;
    }
    connection->creator = parent->thread;
    connection->process = parent->process;
    connection->space = parent->space;
    connection->space->users++;
}

void release_connection(struct run *run, struct connection *connection) {
    leave_space(run, connection->space);
    free_connection(run, connection);
}

static void close_thread(struct run *run, struct connection *connection) {
    struct channel *channel = connection->channel;
    take_last_piece(run, connection);
    if (channel->untraced_exec && channel->untraced_exec != GAP_SKIPPED)
        report_gap(run, connection->process->pid, connection->tid, channel->untraced_exec,
                   mailbox_text(connection));
    if (channel->knows_status)
        connection->process->wait_status = channel->wait_status;
    channel->untraced_exec = channel->expects_patch = channel->knows_status = channel->ended = 0;
    __atomic_store_n(&channel->closed, channel->begun, __ATOMIC_RELEASE);
    /* When it ended, not when the supervisor noticed, so that whoever joined it wakes afterwards. */
    uint64_t tsc = connection->last_tsc > run->watermark ? connection->last_tsc : run->watermark;
    send_record(run, (struct record){RECORD_THREAD_END, tsc, .thread.thread = connection->thread});
}

void end_thread(struct run *run, struct connection *connection) {
    close_thread(run, connection);
    connection->channel->mailbox.request = REQUEST_NONE;
    release_connection(run, connection);
    /* Unmapping is slow, and can be done while the last process dies. */
    for (size_t i = 0;
         arrlenu(run->free_connections) == arrlenu(run->connections) && i < arrlenu(run->modules.images); i++)
        if (run->modules.images[i].image)
            image_drop_pages(run->modules.images[i].image);
}

static void end_threads(struct run *run, const struct process *process, const struct connection *survivor) {
    for (size_t i = 0; i < arrlenu(run->connections); i++) {
        struct connection *connection = run->connections[i];
        if (connection->process == process && connection != survivor &&
            connection->state == CONNECTION_ACTIVE)
            end_thread(run, connection);
    }
}

/* Returns the thread that this one continues, or 0. */
static uint32_t begin_program(struct run *run, struct connection *connection,
                              const struct begin_request *request) {
    bool is_first = connection->state == CONNECTION_RESERVED;
    if (is_first) {
        connection->process = start_process(run, request->pid, false);
    } else {
        end_threads(run, connection->process, connection);
        close_thread(run, connection);
    }
    leave_space(run, connection->space);
    connection->space =
        start_space(run, (struct record_space){.pid = request->pid, .program = mailbox_text(connection)});
    return is_first ? 0 : connection->thread;
}

static void begin_child(struct run *run, struct connection *connection, const struct begin_request *request) {
    if (!request->joins_process || !connection->process)
        connection->process = start_process(run, request->pid, request->has_foreign_pid);
    if (request->how == BY_FORK) {
        struct space *parent = connection->space;
        drain_bindings(run);
        connection->space =
            start_space(run, (struct record_space){.parent = parent->number,
                                                   .inherited_entries = request->bound_entries,
                                                   .pid = request->pid,
                                                   .program = ""});
        for (size_t i = 0; i < arrlenu(parent->modules); i++) {
            arrput(connection->space->modules, parent->modules[i]);
            module_add_user(&run->modules, parent->modules[i]);
        }
        for (size_t i = 0; i < arrlenu(parent->loaded); i++)
            arrput(connection->space->loaded, parent->loaded[i]);
        leave_space(run, parent);
    }
}

void begin_thread(struct run *run, struct connection *connection) {
    struct channel *channel = connection->channel;
    struct begin_request request = channel->mailbox.begin;
    bool is_exec = connection->state == CONNECTION_ACTIVE || !connection->space;
    if (is_exec)
        connection->creator = begin_program(run, connection, &request);
    else
        begin_child(run, connection, &request);
    connection->state = CONNECTION_ACTIVE;
    connection->thread = ++run->thread_count;
    connection->tid = request.tid;
    connection->last_tsc = read_clock_in_order();
    channel->parked = 1;
    send_record(run,
                (struct record){RECORD_THREAD_START, connection->last_tsc,
                                .thread = {connection->thread, connection->space->number, request.pid,
                                           request.tid, connection->creator, is_exec && connection->creator,
                                           request.stack_pointer, request.thread_pointer}});
    __atomic_fetch_add(&channel->begun, 1, __ATOMIC_RELEASE);
    if (request.how == BY_FORK)
        wake(&channel->begun);
}

static void forget_process(struct run *run, size_t index) {
    struct process *process = run->processes[index];
    send_record(run, (struct record){RECORD_PROCESS_END, read_clock_in_order(),
                                     .process_end = {process->pid, process->wait_status}});
    for (size_t i = 0; i < arrlenu(run->connections); i++)
        if (run->connections[i]->process == process)
            run->connections[i]->process = NULL; /* a child that has yet to begin */
    free(process);
    arrdel(run->processes, index);
}

/* A process that was killed is kept until whoever waits for it says by what. */
static void end_process(struct run *run, struct process *process, bool can_wait) {
    end_threads(run, process, NULL);
    if (process->pidfd >= 0)
        close(process->pidfd);
    process->pidfd = -1;
    if (process->wait_status == UNKNOWN_STATUS && can_wait)
        return;
    size_t index = 0;
    while (run->processes[index] != process)
        index++;
    forget_process(run, index);
}

void note_wait_status(struct run *run, uint32_t pid, int wait_status) {
    for (size_t i = arrlenu(run->processes); i-- > 0;) {
        struct process *process = run->processes[i];
        if (process->pid == pid && !process->has_foreign_pid) {
            end_threads(run, process, NULL);
            process->wait_status = wait_status;
            end_process(run, process, false);
            return;
        }
    }
}

void notice_deaths(struct run *run) {
    struct epoll_event event;
    while (epoll_wait(run->process_watch, &event, 1, 0) == 1)
        end_process(run, event.data.ptr, true);
}

static bool runs_runtime(const struct run *run, uint32_t pid) {
    char *path = format_text("/proc/%u/exe", pid);
    bool is_same = is_same_file(path, run->runtime);
    free(path);
    return is_same;
}

void notice_departures(struct run *run) {
    for (size_t i = 0; i < arrlenu(run->connections); i++) {
        const struct connection *connection = run->connections[i];
        /* The second look is in case the exec has failed meanwhile, and the process has since gone on. */
        if (connection->state == CONNECTION_ACTIVE && connection->channel->untraced_exec &&
            connection->process->pidfd >= 0 && !runs_runtime(run, connection->process->pid) &&
            __atomic_load_n(&connection->channel->untraced_exec, __ATOMIC_ACQUIRE))
            end_process(run, connection->process, false);
    }
}

void end_all_tasks(struct run *run) {
    while (arrlenu(run->processes))
        end_process(run, arrlast(run->processes), false);
    for (size_t i = 0; i < arrlenu(run->connections); i++)
        if (run->connections[i]->state == CONNECTION_RESERVED)
            release_connection(run, run->connections[i]);
}
