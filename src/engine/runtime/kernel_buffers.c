/* The memory that a system call used, where its arguments alone do not tell. */
#include "engine/runtime/allocations.h"

#include "engine/runtime/buffer_table.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "format/heap_events.h"

#include <sys/socket.h>

struct visitor {
    struct thread *thread;
    transfer_visitor *visit;
    bool is_written;
};

static void visit_vector(struct visitor to, const struct iovec *parts, uint64_t count, uint64_t size) {
    struct iovec part;
    to.visit(to.thread, parts, count * sizeof part, false);
    for (uint64_t i = 0; i < count && size && read_program(&part, (uint64_t)&parts[i], sizeof part); i++) {
        to.visit(to.thread, part.iov_base, lesser(part.iov_len, size), to.is_written);
        size -= lesser(part.iov_len, size);
    }
}

static void visit_message(struct visitor to, uint64_t address, uint64_t size) {
    struct msghdr message;
    if (!read_program(&message, address, sizeof message))
        return;
    to.visit(to.thread, (const void *)address, sizeof message, false);
    to.visit(to.thread, message.msg_name, message.msg_namelen, to.is_written);
    to.visit(to.thread, message.msg_control, message.msg_controllen, to.is_written);
    visit_vector(to, message.msg_iov, message.msg_iovlen, size);
}

bool visit_transfers(struct thread *thread, const struct buffer *buffer, const uint64_t *arguments,
                     uint64_t result, transfer_visitor *visit) {
    struct visitor to = {thread, visit, is_output(buffer)};
    uint64_t address = arguments[buffer->argument];
    if (buffer->shape == BUFFER_VECTOR)
        visit_vector(to, (const void *)address, arguments[buffer->count], result);
    else if (buffer->shape == BUFFER_MESSAGE)
        visit_message(to, address, result);
    else if (buffer->shape == BUFFER_MESSAGES)
        for (struct mmsghdr each; result-- && read_program(&each, address, sizeof each);
             address += sizeof each)
            visit_message(to, address, each.msg_len);
    return buffer->shape >= BUFFER_VECTOR;
}

static void log_buffer(struct thread *thread, const void *address, uint64_t size, bool is_written) {
    if (address)
        LOG_WORDS(thread, EVENT_KERNEL_BUFFER, (uint64_t)address, size, is_written);
}

void log_kernel_buffers(struct thread *thread, const struct syscall *call, long result) {
    struct call_buffers room;
    const struct call_buffers *known =
        is_error(result) ? NULL : buffers_of_call((uint64_t)call->number, call->arguments, &room);
    for (size_t i = 0; known && i < COUNT_OF(known->buffers) && known->buffers[i].shape; i++) {
        const struct buffer *buffer = &known->buffers[i];
        if (!visit_transfers(thread, buffer, call->arguments, (uint64_t)result, log_buffer) &&
            buffer->argument >= ARGUMENTS_SHOWN && !is_output(buffer))
            log_buffer(thread, (const void *)call->arguments[buffer->argument], 0, false);
    }
}
