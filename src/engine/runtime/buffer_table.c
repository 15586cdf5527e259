/* The buffers of system calls, under the names that Memcheck's suppressions use for them. */
#include "engine/runtime/buffer_table.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/sockios.h>

#define IN BUFFER_IS_READ
#define OUT BUFFER_IS_WRITTEN
#define FILLED BUFFER_IS_FILLED
#define BOTH BUFFER_IS_UPDATED
#define PARTLY(argument, name, bytes, unread) \
    { name, BUFFER_FIXED, IN, argument, 0, bytes, unread }
#define ADDRESS(argument, name, count) \
    { name, BUFFER_ADDRESS, IN, argument, count, 0 }
#define POLLED \
    { "ufds", BUFFER_ARRAY, BOTH, 0, 1, 8, 0x8 }
#define FIXED(direction, argument, name, bytes) \
    { name, BUFFER_FIXED, direction, argument, 0, bytes }
#define BYTES(direction, argument, name, count) \
    { name, BUFFER_BYTES, direction, argument, count, 0 }
#define ARRAY(direction, argument, name, count, bytes) \
    { name, BUFFER_ARRAY, direction, argument, count, bytes }
#define BITS(argument, name) \
    { name, BUFFER_BITS, BOTH, argument, 0, 0 }
#define SIZED_AT(argument, name, count) \
    { name, BUFFER_SIZED_AT, OUT, argument, count, 1 }
#define TEXT(argument, name) \
    { name, BUFFER_TEXT, IN, argument, 0, 0 }
#define TEXTS(argument, name) \
    { name, BUFFER_TEXTS, IN, argument, 0, 0 }
#define VECTOR(direction, argument, name) \
    { name, BUFFER_VECTOR, direction, argument, 2, 0 }
#define MESSAGE(direction, argument, name) \
    { name, BUFFER_MESSAGE, direction, argument, 0, 0 }

#define RENAMED(call, name, ...)                  \
    [SYS_##call] = &(const struct call_buffers) { \
        name, {                                   \
            __VA_ARGS__                           \
        }                                         \
    }
#define CALL(call, ...) RENAMED(call, #call, __VA_ARGS__)
#define NEWER(call, ...)                              \
    [SYSCALL_##call] = &(const struct call_buffers) { \
#call, {                                      \
            __VA_ARGS__                               \
        }                                             \
    }

static const struct call_buffers *const calls[] = {
    RENAMED(accept, "socketcall.accept", SIZED_AT(1, "addr", 2)),
    RENAMED(accept4, "socketcall.accept", SIZED_AT(1, "addr", 2)),
    CALL(access, TEXT(0, "pathname")),
    CALL(acct, TEXT(0, "filename")),
    CALL(adjtimex, FIXED(OUT, 0, "timex", 208)),
    RENAMED(bind, "socketcall.bind", ADDRESS(1, "my_addr", 2)),
    CALL(capget, PARTLY(0, "header", 8, 0xc), FIXED(OUT, 1, "data", 12)),
    CALL(capset, PARTLY(0, "header", 8, 0xc), FIXED(IN, 1, "data", 12)),
    CALL(chdir, TEXT(0, "path")),
    CALL(chmod, TEXT(0, "path")),
    CALL(chown, TEXT(0, "path")),
    CALL(chroot, TEXT(0, "path")),
    CALL(clock_getres, FIXED(OUT, 1, "res", 16)),
    CALL(clock_gettime, FIXED(OUT, 1, "tp", 16)),
    CALL(clock_nanosleep, FIXED(IN, 2, "rqtp", 16), FIXED(OUT, 3, "rmtp", 16)),
    CALL(clock_settime, FIXED(IN, 1, "tp", 16)),
    CALL(clone3, BYTES(IN, 0, "cl_args", 1)),
    RENAMED(connect, "socketcall.connect", ADDRESS(1, "serv_addr", 2)),
    CALL(copy_file_range, FIXED(IN, 1, "off_in", 8), FIXED(IN, 3, "off_out", 8)),
    CALL(creat, TEXT(0, "pathname")),
    CALL(epoll_pwait, ARRAY(FILLED, 1, "events", 2, 12), FIXED(IN, 4, "sigmask", 8)),
    CALL(epoll_pwait2, ARRAY(FILLED, 1, "events", 2, 12), FIXED(IN, 3, "timeout", 16),
         FIXED(IN, 4, "sigmask", 8)),
    CALL(epoll_wait, ARRAY(FILLED, 1, "events", 2, 12)),
    CALL(execve, TEXT(0, "filename"), TEXTS(1, "argv"), TEXTS(2, "envp")),
    CALL(execveat, TEXT(1, "filename"), TEXTS(2, "argv"), TEXTS(3, "envp")),
    CALL(faccessat, TEXT(1, "pathname")),
    CALL(faccessat2, TEXT(1, "pathname")),
    CALL(fanotify_mark, TEXT(4, "path")),
    CALL(fchmodat, TEXT(1, "path")),
    CALL(fchownat, TEXT(1, "path")),
    CALL(fgetxattr, TEXT(1, "name"), BYTES(FILLED, 2, "value", 3)),
    CALL(flistxattr, BYTES(FILLED, 1, "list", 2)),
    CALL(fremovexattr, TEXT(1, "name")),
    CALL(fsetxattr, TEXT(1, "name"), BYTES(IN, 2, "value", 3)),
    CALL(fstat, FIXED(OUT, 1, "buf", 144)),
    CALL(fstatfs, FIXED(OUT, 1, "buf", 120)),
    CALL(futimesat, TEXT(1, "filename"), FIXED(IN, 2, "tvp", 32)),
    CALL(getcpu, FIXED(OUT, 0, "cpu", 4), FIXED(OUT, 1, "node", 4)),
    CALL(getcwd, BYTES(FILLED, 0, "buf", 1)),
    CALL(getdents, BYTES(FILLED, 1, "dirp", 2)),
    CALL(getdents64, ARRAY(FILLED, 1, "dirp", 2, 1)),
    CALL(getgroups, ARRAY(FILLED, 1, "list", 0, 4)),
    CALL(getitimer, FIXED(OUT, 1, "value", 32)),
    RENAMED(getpeername, "socketcall.getpeername", SIZED_AT(1, "name", 2)),
    CALL(getrandom, BYTES(FILLED, 0, "cpu", 1)),
    CALL(getresgid, FIXED(OUT, 0, "rgid", 4), FIXED(OUT, 1, "egid", 4), FIXED(OUT, 2, "sgid", 4)),
    CALL(getresuid, FIXED(OUT, 0, "ruid", 4), FIXED(OUT, 1, "euid", 4), FIXED(OUT, 2, "suid", 4)),
    CALL(getrlimit, FIXED(OUT, 1, "rlim", 16)),
    CALL(getrusage, FIXED(OUT, 1, "usage", 144)),
    RENAMED(getsockname, "socketcall.getsockname", SIZED_AT(1, "name", 2)),
    RENAMED(getsockopt, "socketcall.getsockopt", SIZED_AT(3, "optval", 4)),
    CALL(gettimeofday, FIXED(OUT, 0, "tv", 16), FIXED(OUT, 1, "tz", 8)),
    CALL(getxattr, TEXT(0, "path"), TEXT(1, "name"), BYTES(FILLED, 2, "value", 3)),
    CALL(inotify_add_watch, TEXT(1, "path")),
    CALL(io_getevents, ARRAY(FILLED, 3, "events", 2, 32), FIXED(IN, 4, "timeout", 16)),
    CALL(io_setup, FIXED(OUT, 1, "ctxp", 8)),
    CALL(io_submit, ARRAY(IN, 2, "iocbpp", 1, 8)),
    CALL(io_uring_setup, FIXED(OUT, 1, "p", 120)),
    CALL(lchown, TEXT(0, "path")),
    CALL(lgetxattr, TEXT(0, "path"), TEXT(1, "name"), BYTES(FILLED, 2, "value", 3)),
    CALL(link, TEXT(0, "oldpath"), TEXT(1, "newpath")),
    CALL(linkat, TEXT(1, "oldpath"), TEXT(3, "newpath")),
    CALL(listxattr, TEXT(0, "path"), BYTES(FILLED, 1, "list", 2)),
    CALL(llistxattr, TEXT(0, "path"), BYTES(FILLED, 1, "list", 2)),
    CALL(lremovexattr, TEXT(0, "path"), TEXT(1, "name")),
    CALL(lsetxattr, TEXT(0, "path"), TEXT(1, "name"), BYTES(IN, 2, "value", 3)),
    CALL(lstat, TEXT(0, "file_name"), FIXED(OUT, 1, "buf", 144)),
    CALL(memfd_create, TEXT(0, "uname")),
    CALL(mincore, {"vec", BUFFER_PAGES, OUT, 2, 1, 0}),
    CALL(mkdir, TEXT(0, "pathname")),
    CALL(mkdirat, TEXT(1, "pathname")),
    CALL(mknod, TEXT(0, "pathname")),
    CALL(mknodat, TEXT(1, "pathname")),
    CALL(mount, TEXT(0, "source"), TEXT(1, "target"), TEXT(2, "type")),
    CALL(mq_getsetattr, PARTLY(1, "mqstat", 64, ~0xfU), FIXED(OUT, 2, "omqstat", 64)),
    CALL(mq_open, TEXT(0, "name")),
    CALL(mq_timedreceive, BYTES(FILLED, 1, "msg_ptr", 2), FIXED(OUT, 3, "msg_prio", 4),
         FIXED(IN, 4, "abs_timeout", 16)),
    CALL(mq_timedsend, BYTES(IN, 1, "msg_ptr", 2), FIXED(IN, 4, "abs_timeout", 16)),
    CALL(mq_unlink, TEXT(0, "name")),
    CALL(msgrcv, {"msgp->mtext", BUFFER_BYTES, FILLED, 1, 2, sizeof(long)}),
    CALL(msgsnd, {"msgp->mtext", BUFFER_BYTES, IN, 1, 2, sizeof(long)}),
    CALL(name_to_handle_at, TEXT(1, "name")),
    CALL(nanosleep, FIXED(IN, 0, "req", 16), FIXED(OUT, 1, "rem", 16)),
    RENAMED(newfstatat, "fstatat", TEXT(1, "file_name"), FIXED(OUT, 2, "buf", 144)),
    CALL(open, TEXT(0, "filename")),
    CALL(openat, TEXT(1, "filename")),
    CALL(openat2, TEXT(1, "pathname"), BYTES(IN, 2, "how", 3)),
    CALL(pipe, FIXED(OUT, 0, "filedes", 8)),
    CALL(pipe2, FIXED(OUT, 0, "filedes", 8)),
    CALL(pivot_root, TEXT(0, "new_root"), TEXT(1, "old_root")),
    CALL(poll, POLLED),
    CALL(ppoll, POLLED, FIXED(IN, 2, "tsp", 16), FIXED(IN, 3, "sigmask", 8)),
    CALL(pread64, BYTES(FILLED, 1, "buf", 2)),
    CALL(preadv, VECTOR(OUT, 1, "vector")),
    CALL(preadv2, VECTOR(OUT, 1, "vector")),
    RENAMED(prlimit64, "rlimit64", FIXED(IN, 2, "new_rlim", 16), FIXED(OUT, 3, "old_rlim", 16)),
    CALL(process_vm_readv, VECTOR(OUT, 1, "lvec"), ARRAY(IN, 3, "rvec", 4, 16)),
    CALL(process_vm_writev, VECTOR(IN, 1, "lvec"), ARRAY(IN, 3, "rvec", 4, 16)),
    CALL(pselect6, BITS(1, "readfds"), BITS(2, "writefds"), BITS(3, "exceptfds"),
         FIXED(IN, 4, "timeout", 16)),
    CALL(pwrite64, BYTES(IN, 1, "buf", 2)),
    CALL(pwritev, VECTOR(IN, 1, "vector")),
    CALL(pwritev2, VECTOR(IN, 1, "vector")),
    CALL(read, BYTES(FILLED, 1, "buf", 2)),
    CALL(readlink, TEXT(0, "path"), BYTES(FILLED, 1, "buf", 2)),
    CALL(readlinkat, TEXT(1, "path"), ARRAY(FILLED, 2, "buf", 3, 1)),
    CALL(readv, VECTOR(OUT, 1, "vector")),
    RENAMED(recvfrom, "socketcall.recvfrom", BYTES(FILLED, 1, "buf", 2), SIZED_AT(4, "from", 5)),
    CALL(recvmmsg, {"mmsg", BUFFER_MESSAGES, OUT, 1, 2, 0}, FIXED(IN, 4, "timeout", 16)),
    CALL(recvmsg, MESSAGE(OUT, 1, "msg")),
    CALL(removexattr, TEXT(0, "path"), TEXT(1, "name")),
    CALL(rename, TEXT(0, "oldpath"), TEXT(1, "newpath")),
    CALL(renameat, TEXT(1, "oldpath"), TEXT(3, "newpath")),
    CALL(renameat2, TEXT(1, "oldpath"), TEXT(3, "newpath")),
    CALL(rmdir, TEXT(0, "pathname")),
    CALL(rt_sigaction, FIXED(IN, 1, "act", 32), FIXED(OUT, 2, "oldact", 32)),
    CALL(rt_sigpending, BYTES(OUT, 0, "set", 1)),
    CALL(rt_sigprocmask, BYTES(IN, 1, "set", 3), BYTES(OUT, 2, "oldset", 3)),
    CALL(rt_sigqueueinfo, PARTLY(2, "uinfo", 48, ~0x30U)),
    CALL(rt_sigsuspend, FIXED(IN, 0, "mask", 8)),
    CALL(rt_sigtimedwait, FIXED(IN, 0, "set", 8), FIXED(OUT, 1, "info", 128), FIXED(IN, 2, "timeout", 16)),
    CALL(sched_getaffinity, ARRAY(FILLED, 2, "mask", 1, 1)),
    CALL(sched_getattr, ARRAY(OUT, 1, "attr", 2, 1)),
    CALL(sched_getparam, FIXED(OUT, 1, "p", 4)),
    CALL(sched_rr_get_interval, FIXED(OUT, 1, "timespec", 16)),
    CALL(sched_setaffinity, ARRAY(IN, 2, "mask", 1, 1)),
    CALL(sched_setattr, PARTLY(1, "attr", 48, ~0xfU)),
    CALL(sched_setparam, FIXED(IN, 1, "p", 4)),
    CALL(sched_setscheduler, FIXED(IN, 2, "p", 4)),
    CALL(select, BITS(1, "readfds"), BITS(2, "writefds"), BITS(3, "exceptfds"), FIXED(IN, 4, "timeout", 16)),
    CALL(semop, ARRAY(IN, 1, "sops", 2, 6)),
    CALL(semtimedop, ARRAY(IN, 1, "sops", 2, 6), FIXED(IN, 3, "timeout", 16)),
    CALL(sendfile, FIXED(OUT, 2, "offset", 8)),
    CALL(sendmmsg, {"mmsg", BUFFER_MESSAGES, IN, 1, 2, 0}),
    CALL(sendmsg, MESSAGE(IN, 1, "msg")),
    RENAMED(sendto, "socketcall.sendto", BYTES(IN, 1, "msg", 2), ADDRESS(4, "to", 5)),
    CALL(setdomainname, ARRAY(IN, 0, "name", 1, 1)),
    CALL(setgroups, ARRAY(IN, 1, "list", 0, 4)),
    CALL(sethostname, ARRAY(IN, 0, "name", 1, 1)),
    CALL(setitimer, FIXED(IN, 1, "value", 32), FIXED(OUT, 2, "ovalue", 32)),
    CALL(setrlimit, FIXED(IN, 1, "rlim", 16)),
    RENAMED(setsockopt, "socketcall.setsockopt", BYTES(IN, 3, "optval", 4)),
    CALL(settimeofday, FIXED(IN, 0, "tv", 16), FIXED(IN, 1, "tz", 8)),
    CALL(setxattr, TEXT(0, "path"), TEXT(1, "name"), BYTES(IN, 2, "value", 3)),
    CALL(sigaltstack, PARTLY(0, "ss", 24, 0xfcf), FIXED(OUT, 1, "oss", 24)),
    RENAMED(signalfd4, "signalfd", FIXED(IN, 1, "sigmask", 8)),
    RENAMED(socketpair, "socketcall.socketpair", FIXED(OUT, 3, "sv", 8)),
    CALL(splice, FIXED(IN, 1, "off_in", 8), FIXED(IN, 3, "off_out", 8)),
    CALL(stat, TEXT(0, "file_name"), FIXED(OUT, 1, "buf", 144)),
    CALL(statfs, TEXT(0, "path"), FIXED(OUT, 1, "buf", 120)),
    CALL(statx, TEXT(1, "filename"), FIXED(OUT, 4, "buf", 256)),
    CALL(symlink, TEXT(0, "oldpath"), TEXT(1, "newpath")),
    CALL(symlinkat, TEXT(0, "oldpath"), TEXT(2, "newpath")),
    CALL(sysinfo, FIXED(OUT, 0, "info", 112)),
    CALL(time, FIXED(OUT, 0, "t", 8)),
    CALL(timer_create, PARTLY(1, "evp", 64, ~0xc0U), FIXED(OUT, 2, "timerid", 4)),
    CALL(timer_gettime, FIXED(OUT, 1, "value", 32)),
    CALL(timer_settime, FIXED(IN, 2, "value", 32), FIXED(OUT, 3, "ovalue", 32)),
    CALL(timerfd_gettime, FIXED(OUT, 1, "curr_value", 32)),
    CALL(timerfd_settime, FIXED(IN, 2, "new_value", 32), FIXED(OUT, 3, "old_value", 32)),
    CALL(times, FIXED(OUT, 0, "buf", 32)),
    CALL(truncate, TEXT(0, "path")),
    CALL(umount2, TEXT(0, "path")),
    CALL(uname, FIXED(OUT, 0, "buf", 390)),
    CALL(unlink, TEXT(0, "pathname")),
    CALL(unlinkat, TEXT(1, "pathname")),
    CALL(utime, TEXT(0, "filename"), FIXED(IN, 1, "buf", 16)),
    CALL(utimensat, TEXT(1, "filename"), PARTLY(2, "times", 32, 0xf0f)),
    CALL(utimes, TEXT(0, "filename"), FIXED(IN, 1, "tvp", 32)),
    CALL(vmsplice, VECTOR(IN, 1, "iov")),
    CALL(wait4, FIXED(OUT, 1, "status", 4), FIXED(OUT, 3, "rusage", 144)),
    CALL(waitid, FIXED(OUT, 2, "infop", 128), FIXED(OUT, 4, "ru", 144)),
    CALL(write, BYTES(IN, 1, "buf", 2)),
    CALL(writev, VECTOR(IN, 1, "vector")),
    NEWER(cachestat, FIXED(IN, 1, "cstat_range", 16), FIXED(OUT, 2, "cstat", 40)),
    NEWER(fchmodat2, TEXT(1, "pathname")),
    NEWER(file_getattr, TEXT(1, "filename"), BYTES(OUT, 2, "ufattr", 3)),
    NEWER(file_setattr, TEXT(1, "filename"), BYTES(IN, 2, "ufattr", 3)),
    NEWER(getxattrat, TEXT(1, "path"), TEXT(3, "name"), BYTES(IN, 4, "args", 5)),
    NEWER(listmount, FIXED(IN, 0, "req", 24), ARRAY(FILLED, 1, "mnt_ids", 2, 8)),
    NEWER(listxattrat, TEXT(1, "path"), BYTES(FILLED, 3, "list", 4)),
    NEWER(removexattrat, TEXT(1, "path"), TEXT(3, "name")),
    NEWER(setxattrat, TEXT(1, "path"), TEXT(3, "name"), BYTES(IN, 4, "args", 5)),
    NEWER(statmount, FIXED(IN, 0, "req", 24), BYTES(OUT, 1, "smbuf", 2)),
};

/* Calls whose buffer depends on a command. */
struct command {
    uint16_t call;
    uint32_t command;
    struct buffer buffer;
};

#define TERMIOS_SETTER(command) \
    { SYS_ioctl, command, FIXED(IN, 2, "TCSET{S,SW,SF}", sizeof(struct termios)) }
#define IOCTL(direction, command, bytes) \
    { SYS_ioctl, command, FIXED(direction, 2, #command, bytes) }
#define INTERFACE_REQUEST(command) IOCTL(OUT, command, 40)
#define FILE_LOCK(direction, command)                                           \
    {                                                                           \
        SYS_fcntl, command, {                                                   \
            "lock", BUFFER_FIXED, direction, 2, 0, sizeof(struct flock), 0xf00c \
        }                                                                       \
    }
#define FUTEX(command, argument, name, bytes) \
    { SYS_futex, command, FIXED(IN, argument, name, bytes) }

enum { EPOLL_ADD = 1, EPOLL_MODIFY = 3, IPC_CHANGE = 1, IPC_DESCRIBE = 2 };

static const struct command commands[] = {
    {SYS_epoll_ctl, EPOLL_ADD, PARTLY(3, "event", 12, 0x3c)},
    {SYS_epoll_ctl, EPOLL_MODIFY, PARTLY(3, "event", 12, 0x3c)},
    FILE_LOCK(OUT, F_GETLK),
    FILE_LOCK(IN, F_SETLK),
    FILE_LOCK(IN, F_SETLKW),
    FILE_LOCK(OUT, F_OFD_GETLK),
    FILE_LOCK(IN, F_OFD_SETLK),
    FILE_LOCK(IN, F_OFD_SETLKW),
    {SYS_fcntl, F_GETOWN_EX, FIXED(OUT, 2, "F_GETOWN_EX", 8)},
    {SYS_fcntl, F_SETOWN_EX, FIXED(IN, 2, "F_SETOWN_EX", 8)},
    /* A wake may rightly follow the freeing of its word. */
    FUTEX(FUTEX_WAIT, 0, "futex", 4),
    FUTEX(FUTEX_WAIT, 3, "timeout", 16),
    FUTEX(FUTEX_WAIT_BITSET, 0, "futex", 4),
    FUTEX(FUTEX_WAIT_BITSET, 3, "timeout", 16),
    IOCTL(IN, FIOASYNC, 4),
    IOCTL(IN, FIONBIO, 4),
    IOCTL(OUT, FIONREAD, 4),
    IOCTL(OUT, FIOQSIZE, 8),
    IOCTL(OUT, TCGETS, sizeof(struct termios)),
    TERMIOS_SETTER(TCSETS),
    TERMIOS_SETTER(TCSETSW),
    TERMIOS_SETTER(TCSETSF),
    IOCTL(OUT, TIOCGETD, 4),
    IOCTL(OUT, TIOCGPGRP, 4),
    IOCTL(OUT, TIOCGPTN, 4),
    IOCTL(OUT, TIOCGSID, 4),
    IOCTL(OUT, TIOCGWINSZ, 8),
    IOCTL(IN, TIOCMBIC, 4),
    IOCTL(IN, TIOCMBIS, 4),
    IOCTL(OUT, TIOCMGET, 4),
    IOCTL(IN, TIOCMSET, 4),
    IOCTL(OUT, TIOCOUTQ, 4),
    IOCTL(IN, TIOCSETD, 4),
    IOCTL(IN, TIOCSPGRP, 4),
    IOCTL(IN, TIOCSPTLCK, 4),
    IOCTL(IN, TIOCSWINSZ, 8),
    IOCTL(OUT, SIOCATMARK, 4),
    IOCTL(OUT, SIOCGIFCONF, 16),
    INTERFACE_REQUEST(SIOCGIFADDR),
    INTERFACE_REQUEST(SIOCGIFBRDADDR),
    INTERFACE_REQUEST(SIOCGIFFLAGS),
    INTERFACE_REQUEST(SIOCGIFHWADDR),
    INTERFACE_REQUEST(SIOCGIFINDEX),
    INTERFACE_REQUEST(SIOCGIFMTU),
    INTERFACE_REQUEST(SIOCGIFNAME),
    INTERFACE_REQUEST(SIOCGIFNETMASK),
    {SYS_msgctl, IPC_CHANGE, PARTLY(2, "IPC_SET, arg.buf", 120, ~0U)},
    {SYS_msgctl, IPC_DESCRIBE, FIXED(OUT, 2, "IPC_STAT, arg.buf", 120)},
    {SYS_prctl, PR_GET_CHILD_SUBREAPER, FIXED(OUT, 1, "get-child-subreaper", 4)},
    {SYS_prctl, PR_GET_NAME, FIXED(OUT, 1, "get-name", 16)},
    {SYS_prctl, PR_GET_PDEATHSIG, FIXED(OUT, 1, "get-death-signal", 4)},
    {SYS_prctl, PR_GET_TID_ADDRESS, FIXED(OUT, 1, "get-tid-address", 8)},
    {SYS_prctl, PR_GET_TSC, FIXED(OUT, 1, "get-tsc", 4)},
    {SYS_prctl, PR_SET_NAME, {"set-name", BUFFER_TEXT, IN, 1, 0, 15}},
    {SYS_shmctl, IPC_CHANGE, PARTLY(2, "IPC_SET, arg.buf", 112, ~0U)},
    {SYS_shmctl, IPC_DESCRIBE, FIXED(OUT, 2, "IPC_STAT, arg.buf", 112)},
};

/* Or NULL. */
static const char *name_with_commands(uint64_t number) {
    switch (number) {
    case SYS_epoll_ctl:
        return "epoll_ctl";
    case SYS_fcntl:
        return "fcntl";
    case SYS_futex:
        return "futex";
    case SYS_ioctl:
        return "ioctl";
    case SYS_msgctl:
        return "msgctl";
    case SYS_prctl:
        return "prctl";
    case SYS_shmctl:
        return "shmctl";
    default:
        return NULL;
    }
}

/* Most requests state their buffer's size. Some that say `long` take an int. */
static void guess_ioctl(uint32_t request, struct call_buffers *room) {
    uint16_t size = _IOC_SIZE(request) == sizeof(long) ? sizeof(int) : _IOC_SIZE(request);
    room->is_guess = true;
    if (_IOC_DIR(request) != _IOC_NONE)
        room->buffers[0] =
            (struct buffer)FIXED((uint8_t)(_IOC_DIR(request) & _IOC_READ ? OUT : IN), 2, "generic", size);
}

const struct call_buffers *buffers_of_call(uint64_t number, const uint64_t *arguments,
                                           struct call_buffers *room) {
    const char *name = name_with_commands(number);
    if (!name)
        return number < COUNT_OF(calls) ? calls[number] : NULL;
    uint32_t command =
        (uint32_t)arguments[number != SYS_prctl] & (number == SYS_futex ? (uint32_t)FUTEX_CMD_MASK : ~0U);
    size_t count = 0;
    *room = (struct call_buffers){0};
    append_text(room->name, name);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i].call == number && commands[i].command == command)
            room->buffers[count++] = commands[i].buffer;
    if (!count && number == SYS_ioctl)
        guess_ioctl(command, room);
    return room;
}
