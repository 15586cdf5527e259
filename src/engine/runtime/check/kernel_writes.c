/* Makes defined what a system call has written. */
#include "engine/runtime/buffer_table.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

#include <linux/aio_abi.h>
#include <linux/sched.h>
#include <linux/sockios.h>
#include <sys/mman.h>
#include <sys/socket.h>

static void define_transfer(struct thread *thread, const void *address, uint64_t size, bool is_written) {
    (void)thread;
    if (address && is_written)
        define_bytes((uint64_t)address, size);
}

static void define_message_results(const struct buffer *buffer, uint64_t address, uint64_t result) {
    for (uint64_t i = 0; i < (buffer->shape == BUFFER_MESSAGES ? result : 1);
         i++, address += sizeof(struct mmsghdr)) {
        if (is_output(buffer))
            define_bytes(address, sizeof(struct msghdr));
        if (buffer->shape == BUFFER_MESSAGES)
            define_bytes(address + offsetof(struct mmsghdr, msg_len), sizeof(unsigned));
    }
}

static void define_buffer(struct thread *thread, const struct buffer *buffer, const uint64_t *arguments,
                          uint64_t result) {
    uint64_t address = arguments[buffer->argument], count = arguments[buffer->count];
    if (visit_transfers(thread, buffer, arguments, result, define_transfer)) {
        if (buffer->shape != BUFFER_VECTOR)
            define_message_results(buffer, address, result);
    } else if (address && buffer->use != BUFFER_IS_READ) {
        uint64_t size = buffer_size(buffer, count);
        define_bytes(address,
                     buffer->use == BUFFER_IS_FILLED ? lesser(size, buffer_size(buffer, result)) : size);
    }
}

/* Calls with many commands, whose outputs no table here gives. */
static bool is_open_ended(const struct syscall *call, const struct call_buffers *known) {
    switch (call->number) {
    case SYS_ioctl:
        return known->is_guess || (uint32_t)call->arguments[1] == SIOCGIFCONF;
    case SYS_msgctl:
    case SYS_prctl:
    case SYS_shmctl:
        return !known->buffers->shape;
    case SYS_arch_prctl:
    case SYS_bpf:
    case SYS_capget:
    case SYS_clock_adjtime:
    case SYS_get_mempolicy:
    case SYS_get_robust_list:
    case SYS_io_cancel:
    case SYS_io_pgetevents:
    case SYS_io_uring_register:
    case SYS_keyctl:
    case SYS_modify_ldt:
    case SYS_move_pages:
    case SYS_name_to_handle_at:
    case SYS_ptrace:
    case SYS_quotactl:
    case SYS_seccomp:
    case SYS_semctl:
    case SYS_sysfs:
    case SYS_syslog:
    case SYS_ustat:
        return true;
    default:
        return call->number > SYS_futex_waitv && !known;
    }
}

/* To the end of its block, or for a page. Marking too much can only hide a mistake, and never invents one. */
static void define_generously(uint64_t address) {
    enum { MOST_IN_BLOCK = 1 << 24 };
    if (address >= PAGE && read_word(address, &(uint64_t){0}))
        define_bytes(address, allowed_bytes(address, is_heap_address(address) ? MOST_IN_BLOCK : PAGE));
}

/* A command's structure may point to further buffers. */
static void define_open_ended(const struct syscall *call) {
    enum { POINTERS_FOLLOWED = 16 };
    bool has_one_pointer = call->number == SYS_ioctl || call->number == SYS_bpf;
    uint64_t structure = call->arguments[call->number == SYS_ioctl ? 2 : 1], pointer;
    for (size_t i = 0; !has_one_pointer && i < COUNT_OF(call->arguments); i++)
        define_generously(call->arguments[i]);
    for (uint64_t at = structure;
         has_one_pointer && at - structure < POINTERS_FOLLOWED * sizeof at && read_word(at, &pointer);
         at += sizeof at)
        if (defined_bytes(at, sizeof at) == sizeof at && !defined_bytes(pointer, 1))
            define_generously(pointer);
    if (has_one_pointer)
        define_generously(structure);
}

static void define_clone_results(const struct syscall *call) {
    struct clone_args arguments = {call->arguments[0], call->arguments[2], call->arguments[3],
                                   call->arguments[2]};
    if (call->number == SYS_clone3 && !read_program(&arguments, call->arguments[0], CLONE_ARGS_SIZE_VER0))
        return;
    define_bytes(arguments.pidfd, arguments.flags & CLONE_PIDFD ? sizeof(int) : 0);
    define_bytes(arguments.child_tid, arguments.flags & CLONE_CHILD_SETTID ? sizeof(int) : 0);
    define_bytes(arguments.parent_tid, arguments.flags & CLONE_PARENT_SETTID ? sizeof(int) : 0);
}

/* Programs read these completions without a system call, so each buffer is defined once it is submitted. */
static void define_asynchronous_reads(struct thread *thread, uint64_t list, uint64_t count) {
    static const struct buffer vector = {.shape = BUFFER_VECTOR, BUFFER_IS_WRITTEN, 0, 1};
    struct iocb request;
    for (uint64_t address;
         count-- && read_word(list, &address) && read_program(&request, address, sizeof request);
         list += sizeof list) {
        if (request.aio_lio_opcode == IOCB_CMD_PREAD)
            define_bytes(request.aio_buf, request.aio_nbytes);
        else if (request.aio_lio_opcode == IOCB_CMD_PREADV)
            visit_transfers(thread, &vector, (uint64_t[]){request.aio_buf, request.aio_nbytes}, UINT64_MAX,
                            define_transfer);
    }
}

static void define_special_writes(struct thread *thread, const struct syscall *call, uint64_t result) {
    static const struct buffer spliced = {.shape = BUFFER_VECTOR, BUFFER_IS_WRITTEN, 1, 2};
    const uint64_t *arguments = call->arguments;
    if (call->number == SYS_clone || call->number == SYS_clone3)
        define_clone_results(call);
    else if (call->number == SYS_madvise && (arguments[2] == MADV_DONTNEED || arguments[2] == MADV_REMOVE))
        define_bytes(arguments[0], page_up(arguments[1]));
    else if (call->number == SYS_vmsplice) /* from a pipe's end for reading */
        visit_transfers(thread, &spliced, arguments, result, define_transfer);
    else if (call->number == SYS_io_submit)
        define_asynchronous_reads(thread, arguments[2], result);
    else
        note_ring_call(call, result);
}

/* A sleep writes the time that is left only if it is cut short. */
void define_kernel_writes(struct thread *thread, const struct syscall *call, long result) {
    struct call_buffers room;
    const struct call_buffers *known = buffers_of_call((uint64_t)call->number, call->arguments, &room);
    bool is_sleep = call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep;
    bool is_poll = call->number == SYS_poll || call->number == SYS_ppoll;
    if (result == -EINTR ? !is_sleep && !is_poll : is_sleep || (is_error(result) && result != -EOVERFLOW))
        return;
    if (is_open_ended(call, known))
        define_open_ended(call);
    if (is_error(result) && result != -EINTR)
        return;
    for (size_t i = 0; known && i < COUNT_OF(known->buffers) && known->buffers[i].shape; i++)
        define_buffer(thread, &known->buffers[i], call->arguments, (uint64_t)result);
    define_special_writes(thread, call, (uint64_t)result);
}
