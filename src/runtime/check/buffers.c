/* Checks the memory that a system call is about to read or write. */
#include "runtime/check/buffer_table.h"
#include "runtime/check/state.h"
#include "runtime/guarded.h"

#include <sys/socket.h>

enum { MOST_VECTORS = 1024, LONGEST_TEXT = 128 << 10 }; /* the kernel's limits */

struct parameter {
    struct thread *thread;
    const char *call, *name;
};

static bool check_bytes(const struct parameter *parameter, const char *part, uint64_t address, uint64_t size,
                        bool is_written) {
    uint64_t allowed = address ? allowed_bytes(address, size) : size;
    if (allowed == size)
        return true;
    char text[80];
    append_text(
        append_text(append_text(append_text(append_text(text, parameter->call), "("), parameter->name), part),
        ")");
    report_mistake(parameter->thread, (struct mistake){CHECK_SYSCALL, .address = address + allowed,
                                                       .size = size, .other = is_written, .text = text});
    return false;
}

static void check_text(const struct parameter *parameter, const char *part, uint64_t address) {
    char letter = 1;
    uint64_t size = 0;
    if (!is_heap_address(address) && !checker.marked.end)
        return;
    while (letter && size < LONGEST_TEXT && read_program(&letter, address + size, 1))
        size++;
    check_bytes(parameter, part, address, size, false);
}

static void check_texts(const struct parameter *parameter, uint64_t address) {
    for (uint64_t text = 0;
         check_bytes(parameter, "", address, sizeof text, false) && read_word(address, &text) && text;
         address += sizeof text)
        check_text(parameter, "[i]", text);
}

static void check_vector(const struct parameter *parameter, uint64_t address, uint64_t count,
                         bool is_written) {
    struct iovec part;
    if (count > MOST_VECTORS || !check_bytes(parameter, "", address, count * sizeof part, false))
        return;
    for (uint64_t i = 0; i < count && read_program(&part, address + i * sizeof part, sizeof part); i++)
        check_bytes(parameter, "[...]", (uint64_t)part.iov_base, part.iov_len, is_written);
}

static void check_message(const struct parameter *parameter, uint64_t address, bool is_written) {
    struct msghdr message;
    if (!check_bytes(parameter, "", address, sizeof message, false) ||
        !read_program(&message, address, sizeof message))
        return;
    check_bytes(parameter, ".msg_name", (uint64_t)message.msg_name, message.msg_namelen, is_written);
    check_bytes(parameter, ".msg_control", (uint64_t)message.msg_control, message.msg_controllen, is_written);
    check_vector(&(struct parameter){parameter->thread, parameter->call, "msg.msg_iov"},
                 (uint64_t)message.msg_iov, message.msg_iovlen, is_written);
}

static uint64_t size_of(const struct buffer *buffer, uint64_t count) {
    int32_t number = (int32_t)count;
    if (buffer->shape == BUFFER_FIXED || buffer->shape == BUFFER_BYTES)
        return buffer->shape == BUFFER_FIXED ? buffer->bytes : count;
    if (buffer->shape == BUFFER_SIZED_AT && (!count || !read_program(&number, count, sizeof number)))
        return 0;
    return number > 0 ? (uint64_t)number * buffer->bytes : 0;
}

void check_buffers(struct thread *thread, const struct syscall *call) {
    const struct call_buffers *known = buffers_of_call((uint64_t)call->number);
    for (size_t i = 0; known && i < COUNT_OF(known->buffers) && known->buffers[i].shape; i++) {
        const struct buffer *buffer = &known->buffers[i];
        struct parameter parameter = {thread, known->name, buffer->name};
        uint64_t address = call->arguments[buffer->argument], count = call->arguments[buffer->count];
        if (buffer->shape == BUFFER_TEXT)
            check_text(&parameter, "", address);
        else if (buffer->shape == BUFFER_TEXTS)
            check_texts(&parameter, address);
        else if (buffer->shape == BUFFER_VECTOR)
            check_vector(&parameter, address, count, buffer->is_written);
        else if (buffer->shape == BUFFER_MESSAGE)
            check_message(&parameter, address, buffer->is_written);
        else
            check_bytes(&parameter, "", address, size_of(buffer, count), buffer->is_written);
    }
}
