/* The buffers of common system calls, under the names that Memcheck's suppressions use for them. */
#include "runtime/check/buffer_table.h"

#define IN false
#define OUT true
#define FIXED(direction, argument, name, bytes) \
    { name, BUFFER_FIXED, direction, argument, 0, bytes }
#define BYTES(direction, argument, name, count) \
    { name, BUFFER_BYTES, direction, argument, count, 1 }
#define ARRAY(direction, argument, name, count, bytes) \
    { name, BUFFER_ARRAY, direction, argument, count, bytes }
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

static const struct call_buffers *const calls[] = {
    RENAMED(accept, "socketcall.accept", SIZED_AT(1, "addr", 2)),
    RENAMED(accept4, "socketcall.accept", SIZED_AT(1, "addr", 2)),
    CALL(access, TEXT(0, "pathname")),
    RENAMED(bind, "socketcall.bind", BYTES(IN, 1, "my_addr", 2)),
    CALL(chdir, TEXT(0, "path")),
    CALL(chmod, TEXT(0, "path")),
    CALL(chown, TEXT(0, "path")),
    CALL(clock_gettime, FIXED(OUT, 1, "tp", 16)),
    CALL(clock_nanosleep, FIXED(IN, 2, "rqtp", 16), FIXED(OUT, 3, "rmtp", 16)),
    RENAMED(connect, "socketcall.connect", BYTES(IN, 1, "serv_addr", 2)),
    CALL(creat, TEXT(0, "pathname")),
    CALL(epoll_ctl, FIXED(IN, 3, "event", 12)),
    CALL(epoll_pwait, ARRAY(OUT, 1, "events", 2, 12)),
    CALL(epoll_wait, ARRAY(OUT, 1, "events", 2, 12)),
    CALL(execve, TEXT(0, "filename"), TEXTS(1, "argv"), TEXTS(2, "envp")),
    CALL(faccessat, TEXT(1, "pathname")),
    CALL(faccessat2, TEXT(1, "pathname")),
    CALL(fchmodat, TEXT(1, "path")),
    CALL(fchownat, TEXT(1, "path")),
    CALL(fgetxattr, BYTES(OUT, 2, "value", 3)),
    CALL(fstat, FIXED(OUT, 1, "buf", 144)),
    CALL(fstatfs, FIXED(OUT, 1, "buf", 120)),
    CALL(getcwd, BYTES(OUT, 0, "buf", 1)),
    CALL(getdents, BYTES(OUT, 1, "dirp", 2)),
    CALL(getdents64, ARRAY(OUT, 1, "dirp", 2, 1)),
    CALL(getgroups, ARRAY(OUT, 1, "list", 0, 4)),
    CALL(getitimer, FIXED(OUT, 1, "value", 32)),
    RENAMED(getpeername, "socketcall.getpeername", SIZED_AT(1, "name", 2)),
    CALL(getrandom, BYTES(OUT, 0, "buf", 1)),
    CALL(getrusage, FIXED(OUT, 1, "usage", 144)),
    RENAMED(getsockname, "socketcall.getsockname", SIZED_AT(1, "name", 2)),
    RENAMED(getsockopt, "socketcall.getsockopt", SIZED_AT(3, "optval", 4)),
    CALL(gettimeofday, FIXED(OUT, 0, "tv", 16)),
    CALL(getxattr, TEXT(0, "path"), BYTES(OUT, 2, "value", 3)),
    CALL(inotify_add_watch, TEXT(1, "path")),
    CALL(lchown, TEXT(0, "path")),
    CALL(link, TEXT(0, "oldpath"), TEXT(1, "newpath")),
    CALL(linkat, TEXT(1, "oldpath"), TEXT(3, "newpath")),
    CALL(listxattr, BYTES(OUT, 1, "list", 2)),
    CALL(lstat, TEXT(0, "file_name"), FIXED(OUT, 1, "buf", 144)),
    CALL(memfd_create, TEXT(0, "name")),
    CALL(mkdir, TEXT(0, "pathname")),
    CALL(mkdirat, TEXT(1, "pathname")),
    CALL(nanosleep, FIXED(IN, 0, "req", 16), FIXED(OUT, 1, "rem", 16)),
    RENAMED(newfstatat, "fstatat", TEXT(1, "file_name"), FIXED(OUT, 2, "buf", 144)),
    CALL(open, TEXT(0, "filename")),
    CALL(openat, TEXT(1, "filename")),
    CALL(openat2, TEXT(1, "filename")),
    CALL(pipe, FIXED(OUT, 0, "filedes", 8)),
    CALL(pipe2, FIXED(OUT, 0, "filedes", 8)),
    CALL(poll, ARRAY(IN, 0, "ufds", 1, 8)),
    CALL(ppoll, ARRAY(IN, 0, "ufds", 1, 8)),
    CALL(pread64, BYTES(OUT, 1, "buf", 2)),
    CALL(preadv, VECTOR(OUT, 1, "vector")),
    CALL(preadv2, VECTOR(OUT, 1, "vector")),
    CALL(prlimit64, FIXED(IN, 2, "new_rlim", 16), FIXED(OUT, 3, "old_rlim", 16)),
    CALL(pwrite64, BYTES(IN, 1, "buf", 2)),
    CALL(pwritev, VECTOR(IN, 1, "vector")),
    CALL(pwritev2, VECTOR(IN, 1, "vector")),
    CALL(read, BYTES(OUT, 1, "buf", 2)),
    CALL(readlink, TEXT(0, "path"), BYTES(OUT, 1, "buf", 2)),
    CALL(readlinkat, TEXT(1, "path"), ARRAY(OUT, 2, "buf", 3, 1)),
    CALL(readv, VECTOR(OUT, 1, "vector")),
    RENAMED(recvfrom, "socketcall.recvfrom", BYTES(OUT, 1, "buf", 2), SIZED_AT(4, "from", 5)),
    CALL(recvmsg, MESSAGE(OUT, 1, "msg")),
    CALL(rename, TEXT(0, "oldpath"), TEXT(1, "newpath")),
    CALL(renameat, TEXT(1, "oldpath"), TEXT(3, "newpath")),
    CALL(renameat2, TEXT(1, "oldpath"), TEXT(3, "newpath")),
    CALL(rmdir, TEXT(0, "pathname")),
    CALL(rt_sigprocmask, BYTES(IN, 1, "set", 3), BYTES(OUT, 2, "oldset", 3)),
    CALL(sched_getaffinity, ARRAY(OUT, 2, "mask", 1, 1)),
    CALL(sched_setaffinity, ARRAY(IN, 2, "mask", 1, 1)),
    CALL(select, FIXED(IN, 4, "timeout", 16)),
    CALL(sendfile, FIXED(OUT, 2, "offset", 8)),
    CALL(sendmsg, MESSAGE(IN, 1, "msg")),
    RENAMED(sendto, "socketcall.sendto", BYTES(IN, 1, "msg", 2), BYTES(IN, 4, "to", 5)),
    CALL(setgroups, ARRAY(IN, 1, "list", 0, 4)),
    CALL(setitimer, FIXED(IN, 1, "value", 32), FIXED(OUT, 2, "ovalue", 32)),
    RENAMED(setsockopt, "socketcall.setsockopt", BYTES(IN, 3, "optval", 4)),
    CALL(setxattr, TEXT(0, "path"), BYTES(IN, 2, "value", 3)),
    RENAMED(socketpair, "socketcall.socketpair", FIXED(OUT, 3, "sv", 8)),
    CALL(stat, TEXT(0, "file_name"), FIXED(OUT, 1, "buf", 144)),
    CALL(statfs, TEXT(0, "path"), FIXED(OUT, 1, "buf", 120)),
    CALL(statx, TEXT(1, "filename"), FIXED(OUT, 4, "buf", 256)),
    CALL(symlink, TEXT(0, "oldpath"), TEXT(1, "newpath")),
    CALL(symlinkat, TEXT(0, "oldpath"), TEXT(2, "newpath")),
    CALL(sysinfo, FIXED(OUT, 0, "info", 112)),
    CALL(times, FIXED(OUT, 0, "buf", 32)),
    CALL(truncate, TEXT(0, "path")),
    CALL(uname, FIXED(OUT, 0, "buf", 390)),
    CALL(unlink, TEXT(0, "pathname")),
    CALL(unlinkat, TEXT(1, "pathname")),
    CALL(utimensat, TEXT(1, "filename"), FIXED(IN, 2, "tvp", 32)),
    CALL(wait4, FIXED(OUT, 1, "status", 4), FIXED(OUT, 3, "rusage", 144)),
    CALL(waitid, FIXED(OUT, 2, "infop", 128)),
    CALL(write, BYTES(IN, 1, "buf", 2)),
    CALL(writev, VECTOR(IN, 1, "vector")),
};

const struct call_buffers *buffers_of_call(uint64_t number) {
    return number < COUNT_OF(calls) ? calls[number] : NULL;
}
