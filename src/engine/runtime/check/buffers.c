/* Checks the memory that a system call is about to read or write. What it reads must be defined too. */
#include "engine/runtime/buffer_table.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

#include <linux/un.h>
#include <sys/socket.h>

enum { MOST_VECTORS = 1024, LONGEST_TEXT = 128 << 10 }; /* the kernel's limits */

struct parameter {
    struct thread *thread;
    const char *call, *name;
    bool is_written;
    uint32_t unread, element; /* as in struct buffer */
};

static void report(const struct parameter *parameter, enum check_message_kind kind, const char *part,
                   uint64_t address, uint64_t size) {
    struct origin origin = kind == CHECK_SYSCALL ? (struct origin){0} : origin_at(parameter->thread, address);
    char text[96];
    append_text(
        append_text(append_text(append_text(append_text(text, parameter->call), "("), parameter->name), part),
        ")");
    report_mistake(parameter->thread,
                   (struct mistake){kind, .origin = origin, .address = address, .size = size,
                                    .other = parameter->is_written, .text = text});
}

static bool is_readable(uint64_t address) {
    return read_program(&(char){0}, address, 1);
}

/* Trying the ends is enough for all but a range with a hole in it, and faults few pages in. */
uint64_t mapped_bytes(uint64_t address, uint64_t size) {
    if (!size || is_heap_address(address) || (is_readable(address) && is_readable(address + size - 1)))
        return size;
    uint64_t end = address;
    while (end - address < size && is_mapped(end) && !is_checkers_own(end, 1) && is_readable(end))
        end = page_down(end) + PAGE;
    return lesser(end - address, size);
}

static bool is_unread(const struct parameter *parameter, uint64_t offset) {
    uint64_t pair = (parameter->element ? offset % parameter->element : offset) / 2;
    return parameter->unread >> lesser(pair, 31) & 1;
}

static void check_defined(const struct parameter *parameter, const char *part, uint64_t address,
                          uint64_t size) {
    uint64_t done = 0;
    while ((done += defined_bytes(address + done, size - done)) < size && is_unread(parameter, done))
        done++;
    if (done < size)
        report(parameter, CHECK_UNDEFINED_BUFFER, part, address + done, size);
}

/* NULL is for check_null_buffers. */
static bool check_bytes(const struct parameter *parameter, const char *part, uint64_t address,
                        uint64_t size) {
    uint64_t allowed = !address ? size
                       : size && is_below_stack(parameter->thread, address)
                           ? 0
                           : allowed_bytes(address, mapped_bytes(address, size));
    if (address && !parameter->is_written)
        check_defined(parameter, part, address, allowed);
    if (allowed < size)
        report(parameter, CHECK_SYSCALL, part, address + allowed, size);
    return allowed == size;
}

static void check_text(const struct parameter *parameter, const char *part, uint64_t address,
                       uint64_t limit) {
    uint64_t size = 0;
    for (char letter = 1; address && letter && size < limit && read_program(&letter, address + size++, 1);)
        continue;
    check_bytes(parameter, part, address, size);
}

static void check_texts(const struct parameter *parameter, uint64_t address) {
    for (uint64_t text = 0;
         address && check_bytes(parameter, "", address, sizeof text) && read_word(address, &text) && text;
         address += sizeof text)
        check_text(parameter, "[i]", text, LONGEST_TEXT);
}

static struct parameter as_input(struct parameter parameter, uint32_t unread) {
    parameter.is_written = false;
    parameter.unread = unread;
    return parameter;
}

/* Only part of it counts, by its family. A path ends at its first zero, unless it starts with one. */
static void check_socket_address(const struct parameter *parameter, const char *part, uint64_t address,
                                 uint64_t size) {
    struct sockaddr_un start = {0};
    struct parameter input = as_input(*parameter, ~1U);
    read_program(&start, address, lesser(size, sizeof start - 1));
    if (start.sun_family == AF_INET || start.sun_family == AF_INET6 || start.sun_family == AF_NETLINK)
        input.unread = start.sun_family == AF_INET ? ~0xfU : start.sun_family == AF_INET6 ? ~0xff3U : ~0x3dU;
    if (check_bytes(parameter->is_written ? parameter : &input, part, address, size) &&
        !parameter->is_written && start.sun_family == AF_UNIX)
        check_defined(parameter, part, address,
                      *start.sun_path ? lesser(size, sizeof start.sun_family + strlen(start.sun_path) + 1)
                                      : size);
}

/* Memcheck numbers the elements only in a message. */
static void check_vector(const struct parameter *parameter, const char *part, uint64_t address,
                         uint64_t count) {
    struct iovec element;
    struct parameter input = as_input(*parameter, 0);
    if (!address || count > MOST_VECTORS || !check_bytes(&input, part, address, count * sizeof element))
        return;
    for (uint64_t i = 0; i < count && read_program(&element, address + i * sizeof element, sizeof element);
         i++) {
        char name[32] = "[...]";
        if (*part)
            append_text(append_number(append_text(append_text(name, part), "["), i, 10), "]");
        check_bytes(parameter, name, (uint64_t)element.iov_base, element.iov_len);
    }
}

static void check_message(const struct parameter *parameter, uint64_t address, size_t size) {
    struct msghdr message;
    struct parameter input = as_input(*parameter, ~0xff0fU); /* all but its name and its vector */
    if (!address || !check_bytes(&input, "", address, size) ||
        !read_program(&message, address, sizeof message))
        return;
    check_socket_address(parameter, ".msg_name", (uint64_t)message.msg_name, message.msg_namelen);
    check_bytes(parameter, ".msg_control", (uint64_t)message.msg_control, message.msg_controllen);
    check_vector(parameter, ".msg_iov", (uint64_t)message.msg_iov, message.msg_iovlen);
}

uint64_t buffer_size(const struct buffer *buffer, uint64_t count) {
    int32_t number = (int32_t)count;
    switch (buffer->shape) {
    case BUFFER_BYTES:
        return buffer->bytes + count;
    case BUFFER_PAGES:
        return page_up(count) / PAGE;
    case BUFFER_BITS: /* the kernel stops at the highest descriptor, so programs get away with too high a
                         count */
        return number > 0 ? (lesser((uint64_t)number, FD_SETSIZE) + 7) / 8 : 0;
    case BUFFER_SIZED_AT:
        return count && read_program(&number, count, sizeof number) && number > 0 ? (uint64_t)number : 0;
    case BUFFER_ARRAY:
        return number > 0 ? (uint64_t)number * buffer->bytes : 0;
    default:
        return buffer->bytes;
    }
}

static void check_buffer(const struct parameter *parameter, const struct buffer *buffer,
                         const uint64_t *arguments) {
    uint64_t address = arguments[buffer->argument], count = arguments[buffer->count];
    switch (buffer->shape) {
    case BUFFER_TEXT:
        return check_text(parameter, "", address, buffer->bytes ?: LONGEST_TEXT);
    case BUFFER_ADDRESS:
        return check_socket_address(parameter, "", address, (uint32_t)count);
    case BUFFER_TEXTS:
        return check_texts(parameter, address);
    case BUFFER_VECTOR:
        return check_vector(parameter, "", address, count);
    case BUFFER_MESSAGE:
        return check_message(parameter, address, sizeof(struct msghdr));
    case BUFFER_MESSAGES:
        for (uint64_t i = 0; address && i < lesser((uint32_t)count, MOST_VECTORS); i++)
            check_message(parameter, address + i * sizeof(struct mmsghdr), sizeof(struct mmsghdr));
        return;
    default:
        check_bytes(parameter, "", address, buffer_size(buffer, count));
    }
}

/* With a null path, statx is being asked whether it exists. */
void check_null_buffers(struct thread *thread, const struct syscall *call) {
    struct call_buffers room;
    const struct call_buffers *known = buffers_of_call((uint64_t)call->number, call->arguments, &room);
    const struct buffer *first_null = NULL;
    if (!known || known->is_guess || (call->number == SYS_statx && !call->arguments[1]))
        return;
    for (size_t i = 0; i < COUNT_OF(known->buffers) && known->buffers[i].shape; i++) {
        uint64_t address = call->arguments[known->buffers[i].argument];
        if (address && !is_readable(address))
            return;
        first_null = first_null || address ? first_null : &known->buffers[i];
    }
    if (first_null)
        report(&(struct parameter){thread, known->name, first_null->name, is_output(first_null)},
               CHECK_SYSCALL, "", 0, buffer_size(first_null, call->arguments[first_null->count]));
}

void check_buffers(struct thread *thread, const struct syscall *call) {
    struct call_buffers room;
    const struct call_buffers *known = buffers_of_call((uint64_t)call->number, call->arguments, &room);
    for (size_t i = 0; known && i < COUNT_OF(known->buffers) && known->buffers[i].shape; i++) {
        const struct buffer *buffer = &known->buffers[i];
        if (!known->is_guess || is_heap_address(call->arguments[buffer->argument]))
            check_buffer(&(struct parameter){thread, known->name, buffer->name, is_output(buffer),
                                             known->is_guess ? UINT32_MAX : buffer->unread,
                                             buffer->shape == BUFFER_ARRAY ? buffer->bytes : 0},
                         buffer, call->arguments);
    }
}
