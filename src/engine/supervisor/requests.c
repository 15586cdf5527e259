/* Answers a thread that has rung. What it wrote is checked, since a wild store can reach its channel. */
#include "engine/supervisor/supervisor.h"

#include <stb_ds.h>
#include <stdio.h>

static void cancel_channel(struct run *run, struct connection *connection) {
    int32_t number = connection->channel->mailbox.channel;
    if (number >= 0 && number < arrlen(run->connections) &&
        run->connections[number]->state == CONNECTION_RESERVED)
        release_connection(run, run->connections[number]);
}

static void take_bindings(struct run *run, struct connection *connection) {
    (void)connection;
    drain_bindings(run);
}

static void take_gap(struct run *run, struct connection *connection) {
    char place[32];
    snprintf(place, sizeof place, "%#lx", connection->channel->mailbox.gap.pc);
    report_gap(run, connection->process->pid, connection->tid, connection->channel->mailbox.gap.kind, place);
}

static void take_child_status(struct run *run, struct connection *connection) {
    note_wait_status(run, connection->channel->mailbox.child.pid,
                     connection->channel->mailbox.child.wait_status);
}

static void grant_access(struct run *run, struct connection *connection) {
    grant_session(run, connection->channel->mailbox.user);
}

static void (*const handlers[REQUEST_KINDS])(struct run *run, struct connection *connection) = {
    [REQUEST_BEGIN] = begin_thread,
    [REQUEST_RESERVE_CHANNEL] = reserve_for_child,
    [REQUEST_CANCEL_CHANNEL] = cancel_channel,
    [REQUEST_LOAD_MODULE] = load_module,
    [REQUEST_UNLOAD_MODULE] = unload_module,
    [REQUEST_OPEN_IMAGE] = open_image,
    [REQUEST_REPORT_UNSTORED] = report_unstored,
    [REQUEST_TRANSLATE] = translate_stored,
    [REQUEST_TRANSLATE_ANONYMOUS] = translate_anonymous,
    [REQUEST_FRAME_RULE] = find_frame_rule,
    [REQUEST_EXPECT_PATCH] = expect_patch,
    [REQUEST_DRAIN_BINDINGS] = take_bindings,
    [REQUEST_REPORT_GAP] = take_gap,
    [REQUEST_REPORT_CHILD] = take_child_status,
    [REQUEST_GRANT_ACCESS] = grant_access,
    [REQUEST_CHECK] = serve_check,
    [REQUEST_REPORT_NATIVE_THREADS] = report_native_threads,
    [REQUEST_LEAVE] = let_process_leave,
};

void serve_connection(struct run *run, struct connection *connection) {
    struct channel *channel = connection->channel;
    uint32_t request = __atomic_load_n(&channel->mailbox.request, __ATOMIC_ACQUIRE);
    if (connection->state == CONNECTION_ACTIVE)
        take_chunks(run, connection);
    if (request != REQUEST_NONE) {
        bool is_expected = connection->state == CONNECTION_ACTIVE ||
                           (connection->state == CONNECTION_RESERVED && request == REQUEST_BEGIN);
        if (request < REQUEST_KINDS && is_expected)
            handlers[request](run, connection);
        __atomic_store_n(&channel->mailbox.request, REQUEST_NONE, __ATOMIC_RELEASE);
        wake(&channel->mailbox.request);
    } else if (connection->state == CONNECTION_ACTIVE && __atomic_load_n(&channel->ended, __ATOMIC_ACQUIRE)) {
        end_thread(run, connection);
    } else {
        drain_bindings(run);
    }
}
