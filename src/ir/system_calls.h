/* The system calls that analyses know, by name. Each architecture numbers them in its own way. */
#pragma once

// clang-format off
#define KNOWN_SYSTEM_CALLS(X) \
    X(accept) X(accept4) X(access) X(brk) X(clock_gettime) X(clock_nanosleep) X(clone) X(clone3) X(close) \
    X(close_range) X(creat) X(dup) X(dup2) X(dup3) X(epoll_create) X(epoll_create1) X(epoll_pwait) \
    X(epoll_pwait2) X(epoll_wait) X(eventfd2) X(execve) X(execveat) X(exit) X(exit_group) X(faccessat) \
    X(faccessat2) X(fcntl) X(flock) X(fork) X(fstat) X(futex) X(futex_waitv) X(getcpu) X(getdents64) \
    X(getpid) X(getrandom) X(getrusage) X(gettid) X(gettimeofday) X(inotify_init1) X(lseek) X(lstat) \
    X(madvise) X(memfd_create) X(mmap) X(mprotect) X(mq_timedreceive) X(mremap) X(msgrcv) X(munmap) \
    X(nanosleep) X(newfstatat) X(open) X(openat) X(openat2) X(pause) X(pidfd_open) X(pipe) X(pipe2) \
    X(poll) X(ppoll) X(prctl) X(pread64) X(preadv) X(preadv2) X(pselect6) X(pwrite64) X(pwritev) \
    X(pwritev2) X(read) X(readlink) X(readlinkat) X(readv) X(recvfrom) X(recvmmsg) X(recvmsg) X(rseq) \
    X(rt_sigaction) X(rt_sigprocmask) X(rt_sigreturn) X(rt_sigsuspend) X(rt_sigtimedwait) \
    X(sched_getaffinity) X(sched_setaffinity) X(sched_yield) X(select) X(semop) X(semtimedop) X(sendmsg) \
    X(sendto) X(set_robust_list) X(sigaltstack) X(socket) X(socketpair) X(stat) X(statx) X(tgkill) \
    X(timerfd_create) X(vfork) X(wait4) X(waitid) X(write) X(writev)
// clang-format on

#define LINUX_NAME(name) LINUX_##name,
enum system_call { LINUX_OTHER, KNOWN_SYSTEM_CALLS(LINUX_NAME) LINUX_CALL_COUNT };
#undef LINUX_NAME
