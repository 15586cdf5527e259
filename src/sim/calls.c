#include "sim/calls.h"

#include "base/memory.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_file(const struct open_files *files, uint64_t descriptor) {
    return descriptor / 64 < COUNT_OF(files->bits) && files->bits[descriptor / 64] >> descriptor % 64 & 1;
}

static void mark_file(struct open_files *files, uint64_t descriptor, bool file) {
    if (descriptor / 64 < COUNT_OF(files->bits) && is_file(files, descriptor) != file)
        files->bits[descriptor / 64] ^= UINT64_C(1) << descriptor % 64;
}

static enum call_role futex_role(uint32_t operation) {
    switch (operation & (uint32_t)FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
        return CALL_FUTEX_WAIT;
    default:
        return CALL_FUTEX_WAKE;
    }
}

static enum call_role write_role(const uint64_t *values, const struct open_files *files) {
    uint32_t descriptor = (uint32_t)values[1];
    if (descriptor <= STDERR_FILENO || is_file(files, descriptor))
        return CALL_MAY_BLOCK;
    bool has_size = values[0] == SYS_write || values[0] == SYS_sendto;
    return has_size && values[3] <= _POSIX_PIPE_BUF ? CALL_CHANNEL_WRITE : CALL_CHANNEL_FLOOD;
}

static bool is_among(uint64_t number, const short *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (number == (uint64_t)numbers[i])
            return true;
    return false;
}

static enum call_role plain_role(uint64_t number) {
    static const short polls[] = {SYS_poll,       SYS_ppoll,       SYS_select,      SYS_pselect6,
                                  SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2};
    static const short sleeps[] = {
        SYS_nanosleep, SYS_clock_nanosleep, SYS_pause,  SYS_rt_sigsuspend,   SYS_rt_sigtimedwait,
        SYS_wait4,     SYS_waitid,          SYS_vfork,  SYS_accept,          SYS_accept4,
        SYS_semop,     SYS_semtimedop,      SYS_msgrcv, SYS_mq_timedreceive, SYS_futex_waitv};
    static const short brief[] = {SYS_sched_yield,
                                  SYS_mmap,
                                  SYS_munmap,
                                  SYS_mprotect,
                                  SYS_mremap,
                                  SYS_madvise,
                                  SYS_brk,
                                  SYS_rt_sigprocmask,
                                  SYS_rt_sigaction,
                                  SYS_rt_sigreturn,
                                  SYS_sigaltstack,
                                  SYS_set_robust_list,
                                  SYS_rseq,
                                  SYS_prctl,
                                  SYS_gettid,
                                  SYS_getpid,
                                  SYS_getcpu,
                                  SYS_sched_setaffinity,
                                  SYS_sched_getaffinity,
                                  SYS_clock_gettime,
                                  SYS_gettimeofday,
                                  SYS_getrusage,
                                  SYS_getrandom,
                                  SYS_tgkill};
    return is_among(number, brief, COUNT_OF(brief))     ? CALL_BRIEF
           : is_among(number, polls, COUNT_OF(polls))   ? CALL_CHANNEL_POLL
           : is_among(number, sleeps, COUNT_OF(sleeps)) ? CALL_SLEEPS
                                                        : CALL_MAY_BLOCK;
}

enum call_role call_role(const uint64_t *values, struct open_files *files) {
    switch (values[0]) {
    case SYS_futex:
        return futex_role((uint32_t)values[2]);
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
        return is_file(files, (uint32_t)values[1]) ? CALL_MAY_BLOCK : CALL_CHANNEL_READ;
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
        return write_role(values, files);
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
        return CALL_CLONE;
    case SYS_exit:
    case SYS_exit_group:
        return CALL_EXIT;
    case SYS_close:
        mark_file(files, (uint32_t)values[1], false);
        return CALL_MAY_BLOCK;
    case SYS_dup2:
    case SYS_dup3:
        mark_file(files, (uint32_t)values[2], is_file(files, (uint32_t)values[1]));
        return CALL_BRIEF;
    default:
        return plain_role(values[0]);
    }
}

void call_note_result(uint64_t number, int64_t result, struct open_files *files) {
    static const short opens[] = {SYS_open, SYS_openat, SYS_openat2, SYS_creat, SYS_memfd_create};
    if (result >= 0 && is_among(number, opens, COUNT_OF(opens)))
        mark_file(files, (uint64_t)result, true);
}
