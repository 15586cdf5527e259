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

void reserve_for_child(struct run *run, struct link *parent) {
    struct error error;
    notice_deaths(run);
    if (parent->state != LINK_ACTIVE)
        return;
    struct link *link = reserve_link(run, &error);
    parent->channel->mailbox.channel = link ? (int32_t)link->number : -1;
    if (!link) {
        notify(run, "%s", error.text);
        return;
    }
    link->creator = parent->thread;
    link->process = parent->process;
    link->space = parent->space;
    link->space->users++;
}

void release_link(struct run *run, struct link *link) {
    leave_space(run, link->space);
    free_link(run, link);
}

static void close_thread(struct run *run, struct link *link) {
    struct channel *channel = link->channel;
    take_last_piece(run, link);
    if (channel->untraced_exec && channel->untraced_exec != GAP_SKIPPED)
        report_gap(run, link->process->pid, link->tid, channel->untraced_exec, mailbox_text(link));
    if (channel->knows_status)
        link->process->wait_status = channel->wait_status;
    channel->untraced_exec = channel->expects_patch = channel->knows_status = channel->ended = 0;
    __atomic_store_n(&channel->closed, channel->begun, __ATOMIC_RELEASE);
    /* When it ended, not when the supervisor noticed, so that whoever joined it wakes afterwards. */
    uint64_t tsc = link->last_tsc > run->watermark ? link->last_tsc : run->watermark;
    send_record(run, (struct record){RECORD_THREAD_END, tsc, .thread.thread = link->thread});
}

void end_thread(struct run *run, struct link *link) {
    close_thread(run, link);
    link->channel->mailbox.request = REQUEST_NONE;
    release_link(run, link);
    /* Unmapping is slow, and can be done while the last process dies. */
    for (size_t i = 0; arrlenu(run->free_links) == arrlenu(run->links) && i < arrlenu(run->modules.images);
         i++)
        if (run->modules.images[i].image)
            image_drop_pages(run->modules.images[i].image);
}

static void end_threads(struct run *run, const struct process *process, const struct link *survivor) {
    for (size_t i = 0; i < arrlenu(run->links); i++) {
        struct link *link = run->links[i];
        if (link->process == process && link != survivor && link->state == LINK_ACTIVE)
            end_thread(run, link);
    }
}

/* Returns the thread that this one continues, or 0. */
static uint32_t begin_program(struct run *run, struct link *link, const struct begin_request *request) {
    bool is_first = link->state == LINK_RESERVED;
    if (is_first) {
        link->process = start_process(run, request->pid, false);
    } else {
        end_threads(run, link->process, link);
        close_thread(run, link);
    }
    leave_space(run, link->space);
    link->space = start_space(run, (struct record_space){.pid = request->pid, .program = mailbox_text(link)});
    return is_first ? 0 : link->thread;
}

static void begin_child(struct run *run, struct link *link, const struct begin_request *request) {
    if (!request->joins_process || !link->process)
        link->process = start_process(run, request->pid, request->has_foreign_pid);
    if (request->how == BY_FORK) {
        struct space *parent = link->space;
        drain_bindings(run);
        link->space = start_space(run, (struct record_space){.parent = parent->number,
                                                             .inherited_entries = request->bound_entries,
                                                             .pid = request->pid,
                                                             .program = ""});
        for (size_t i = 0; i < arrlenu(parent->modules); i++) {
            arrput(link->space->modules, parent->modules[i]);
            module_add_user(&run->modules, parent->modules[i]);
        }
        for (size_t i = 0; i < arrlenu(parent->loaded); i++)
            arrput(link->space->loaded, parent->loaded[i]);
        leave_space(run, parent);
    }
}

void begin_thread(struct run *run, struct link *link) {
    struct channel *channel = link->channel;
    struct begin_request request = channel->mailbox.begin;
    bool is_exec = link->state == LINK_ACTIVE || !link->space;
    if (is_exec)
        link->creator = begin_program(run, link, &request);
    else
        begin_child(run, link, &request);
    link->state = LINK_ACTIVE;
    link->thread = ++run->thread_count;
    link->tid = request.tid;
    link->last_tsc = read_clock_in_order();
    channel->parked = 1;
    send_record(run, (struct record){RECORD_THREAD_START, link->last_tsc,
                                     .thread = {link->thread, link->space->number, request.pid, request.tid,
                                                link->creator, is_exec && link->creator,
                                                request.stack_pointer, request.thread_pointer}});
    __atomic_fetch_add(&channel->begun, 1, __ATOMIC_RELEASE);
    if (request.how == BY_FORK)
        wake(&channel->begun);
}

static void forget_process(struct run *run, size_t index) {
    struct process *process = run->processes[index];
    send_record(run, (struct record){RECORD_PROCESS_END, read_clock_in_order(),
                                     .process_end = {process->pid, process->wait_status}});
    for (size_t i = 0; i < arrlenu(run->links); i++)
        if (run->links[i]->process == process)
            run->links[i]->process = NULL; /* a child that has yet to begin */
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
    for (size_t i = 0; i < arrlenu(run->links); i++) {
        const struct link *link = run->links[i];
        /* The second look is in case the exec has failed meanwhile, and the process has since gone on. */
        if (link->state == LINK_ACTIVE && link->channel->untraced_exec && link->process->pidfd >= 0 &&
            !runs_runtime(run, link->process->pid) &&
            __atomic_load_n(&link->channel->untraced_exec, __ATOMIC_ACQUIRE))
            end_process(run, link->process, false);
    }
}

void end_all_tasks(struct run *run) {
    while (arrlenu(run->processes))
        end_process(run, arrlast(run->processes), false);
    for (size_t i = 0; i < arrlenu(run->links); i++)
        if (run->links[i]->state == LINK_RESERVED)
            release_link(run, run->links[i]);
}
