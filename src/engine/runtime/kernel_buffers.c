/* Logs the memory that a system call used, where a reader could not tell that from its arguments. */
#include "engine/runtime/allocations.h"

#include "engine/runtime/buffer_table.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"
#include "format/heap_events.h"

#include <sys/socket.h>

static void log_buffer(struct thread *thread, const void *address, uint64_t size, bool is_written) {
    if (address)
        LOG_WORDS(thread, EVENT_KERNEL_BUFFER, (uint64_t)address, size, is_written);
}

static void log_vector(struct thread *thread, const struct iovec *parts, uint64_t count, uint64_t size,
                       bool is_written) {
    struct iovec part;
    log_buffer(thread, parts, count * sizeof part, false);
    for (uint64_t i = 0; i < count && size && read_program(&part, (uint64_t)&parts[i], sizeof part); i++) {
        log_buffer(thread, part.iov_base, lesser(part.iov_len, size), is_written);
        size -= lesser(part.iov_len, size);
    }
}

static void log_message(struct thread *thread, uint64_t address, uint64_t size, bool is_written) {
    struct msghdr message;
    if (!read_program(&message, address, sizeof message))
        return;
    log_buffer(thread, (const void *)address, sizeof message, false);
    log_buffer(thread, message.msg_name, message.msg_namelen, is_written);
    log_buffer(thread, message.msg_control, message.msg_controllen, is_written);
    log_vector(thread, message.msg_iov, message.msg_iovlen, size, is_written);
}

static void log_messages(struct thread *thread, uint64_t address, uint64_t count, bool is_written) {
    for (struct mmsghdr each; count-- && read_program(&each, address, sizeof each); address += sizeof each)
        log_message(thread, address, each.msg_len, is_written);
}

void log_kernel_buffers(struct thread *thread, const struct syscall *call, long result) {
    struct call_buffers room;
    const struct call_buffers *known =
        is_error(result) ? NULL : buffers_of_call((uint64_t)call->number, call->arguments, &room);
    for (size_t i = 0; known && i < COUNT_OF(known->buffers) && known->buffers[i].shape; i++) {
        const struct buffer *buffer = &known->buffers[i];
        uint64_t address = call->arguments[buffer->argument];
        if (buffer->shape == BUFFER_VECTOR)
            log_vector(thread, (const void *)address, call->arguments[buffer->count], (uint64_t)result,
                       buffer->is_written);
        else if (buffer->shape == BUFFER_MESSAGE)
            log_message(thread, address, (uint64_t)result, buffer->is_written);
        else if (buffer->shape == BUFFER_MESSAGES)
            log_messages(thread, address, (uint64_t)result, buffer->is_written);
        else if (buffer->argument >= ARGUMENTS_SHOWN && !buffer->is_written)
            log_buffer(thread, (const void *)address, 0, false);
    }
}
