/* --vgdb-error: stops the process at an error, and serves gdb from the thread that made it. */
#include "engine/runtime/check/gdb_protocol.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/processor.h"

#include <fcntl.h>
#include <linux/un.h>
#include <poll.h>
#include <sys/socket.h>

enum { HIGH_DESCRIPTOR = 1000 }; /* so that the program's own get the numbers that they would have had */

static struct {
    int fd;
    uint32_t pid; /* of the process that gdb is attached to, or 0 */
    bool has_left;
    struct packet request, reply;
} debugger;

static uint32_t thread_at(size_t index) {
    for (const struct thread *thread = process.threads; thread; thread = thread->next)
        if (is_sibling(thread) && !index--)
            return thread->tid;
    return 0;
}

static size_t registers_of(uint32_t tid, uint8_t *bytes) {
    for (const struct thread *thread = process.threads; thread; thread = thread->next)
        if (is_sibling(thread) && thread->tid == tid)
            return list_registers_for_debugger(thread, bytes);
    return 0;
}

static bool read_byte(uint64_t address, uint8_t *byte) {
    return read_program(byte, address, 1);
}

static bool write_byte(uint64_t address, uint8_t byte) {
    return write_defined(address, &byte, 1);
}

static bool is_loader(uint64_t address) {
    return address >= process.interpreter.start && address < process.interpreter.end;
}

/* ---- The connection ---- */

/* False once a signal is waiting that would end the process, so that it can still be interrupted. */
static bool await_input(int fd) {
    const struct thread *thread = current_thread();
    for (struct pollfd wanted = {fd, POLLIN}; SYSCALL(ppoll, &wanted, 1, NULL, NULL, 0) == -EINTR;)
        if (thread->signal_pending && !is_handler(&thread->group->actions[thread->signal.info.si_signo]))
            return false;
    return true;
}

/* Only this user can reach a socket in a folder of this process's own making. */
static bool accept_debugger(struct thread *thread) {
    struct sockaddr_un address = {AF_UNIX};
    char *folder_end = append_number(
        append_text(append_text(address.sun_path, checker.settings->debugger_folder), "/memtick-"),
        thread->pid, 10);
    long fd = -1, listener = SYSCALL(mkdirat, AT_FDCWD, address.sun_path, 0700)
                                 ?: SYSCALL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    append_text(folder_end, "/gdb");
    bool listens =
        listener >= 0 && !SYSCALL(bind, listener, &address, sizeof address) && !SYSCALL(listen, listener, 1);
    struct check_message *message = new_message(thread, CHECK_DEBUGGER);
    message->other = listens;
    append_text(message->text, address.sun_path);
    send_message(thread);
    if (listens && await_input((int)listener))
        fd = SYSCALL(accept4, listener, NULL, NULL, SOCK_CLOEXEC);
    if (listener >= 0) {
        SYSCALL(close, listener);
        SYSCALL(unlinkat, AT_FDCWD, address.sun_path, 0);
        *folder_end = '\0';
        SYSCALL(unlinkat, AT_FDCWD, address.sun_path, AT_REMOVEDIR);
    }
    long high = SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high >= 0)
        SYSCALL(close, fd);
    debugger.fd = (int)(high >= 0 ? high : fd);
    return debugger.fd >= 0;
}

static bool send_bytes(const char *bytes, size_t size) {
    for (long sent; size; bytes += sent, size -= (size_t)sent)
        if ((sent = SYSCALL(sendto, debugger.fd, bytes, size, MSG_NOSIGNAL, NULL, 0)) < 0)
            return false;
    return true;
}

static bool send_reply(void) {
    const struct packet *reply = &debugger.reply;
    unsigned sum = 0;
    char end[8];
    for (size_t i = 0; i < reply->size; i++)
        sum += (uint8_t)reply->text[i];
    append_number(end, 0x100 | (uint8_t)sum, 16);
    *end = '#';
    return send_bytes("$", 1) && send_bytes(reply->text, reply->size) && send_bytes(end, 3);
}

static bool receive_byte(char *byte) {
    return await_input(debugger.fd) && SYSCALL(read, debugger.fd, byte, 1) == 1;
}

/* A local socket damages nothing, so the checksum is passed over. */
static bool receive_request(void) {
    struct packet *request = &debugger.request;
    char byte = 0;
    while (byte != '$')
        if (!receive_byte(&byte))
            return false;
    for (request->size = 0; receive_byte(&byte) && byte != '#';)
        if (request->size < PACKET_LIMIT)
            request->text[request->size++] = byte;
    request->text[request->size] = '\0';
    char checksum[2];
    return receive_byte(&checksum[0]) && receive_byte(&checksum[1]) && send_bytes("+", 1);
}

/* ---- Stopping ---- */

static enum debugger_wish serve(struct debugged_process *stopped, bool is_expected) {
    enum debugger_wish wish = WISH_TO_STAY;
    describe_stop(stopped, &debugger.reply);
    for (bool is_connected = !is_expected || send_reply(); wish == WISH_TO_STAY;) {
        if (!is_connected || !receive_request())
            return WISH_TO_DETACH;
        wish = answer_packet(stopped, &debugger.request, &debugger.reply);
        is_connected = wish == WISH_TO_GO_ON || wish == WISH_TO_KILL || send_reply();
    }
    if (wish == WISH_TO_DETACH) /* gdb acknowledges the last reply */
        receive_byte(&(char){0});
    return wish;
}

void stop_for_debugger(struct thread *thread, int signal) {
    static uint8_t auxiliary[1024];
    if (thread->pid != checker.pid)
        return;
    lock_checker(thread);
    stop_others(thread);
    bool is_attached = debugger.pid == thread->pid;
    if (!debugger.has_left && (is_attached || accept_debugger(thread))) {
        long file = SYSCALL(openat, AT_FDCWD, "/proc/self/auxv", O_RDONLY | O_CLOEXEC);
        long size = SYSCALL(read, file, auxiliary, sizeof auxiliary);
        SYSCALL(close, file);
        struct debugged_process stopped = {thread->tid, thread->tid,
                                           signal,      process.program_path,
                                           auxiliary,   size > 0 ? (size_t)size : 0,
                                           thread_at,   registers_of,
                                           read_byte,   write_byte,
                                           is_loader};
        enum debugger_wish wish = serve(&stopped, is_attached);
        debugger.pid = wish == WISH_TO_GO_ON ? thread->pid : 0;
        if ((debugger.has_left = wish != WISH_TO_GO_ON))
            SYSCALL(close, debugger.fd);
        if (wish == WISH_TO_KILL)
            SYSCALL(kill, thread->pid, SIGKILL);
    }
    __atomic_store_n(&check_wants_pause, 0, __ATOMIC_RELAXED);
    release(&checker.lock);
}

void tell_debugger_of_exit(unsigned status) {
    if (debugger.pid != checker.pid)
        return;
    describe_exit(status, &debugger.reply);
    if (send_reply())
        receive_byte(&(char){0});
    debugger.pid = 0;
}
