/* Checks that a system call's arguments are defined. */
#include "engine/runtime/check/state.h"

#include <fcntl.h>

#define CALL(name, arguments) \
    { SYS_##name, #name " " arguments }

/* Under Memcheck's names. Arguments that the kernel may not look at are left out. */
static const struct {
    uint16_t number;
    char names[62];
} calls[] = {
    CALL(accept, "s addr addrlen"),
    CALL(accept4, "s addr addrlen flags"),
    CALL(access, "pathname mode"),
    CALL(alarm, "seconds"),
    CALL(bind, "sockfd my_addr addrlen"),
    CALL(brk, "end_data_segment"),
    CALL(chdir, "path"),
    CALL(chmod, "path mode"),
    CALL(chown, "path owner group"),
    CALL(chroot, "path"),
    CALL(clock_getres, "clk_id res"),
    CALL(clock_gettime, "clk_id tp"),
    CALL(clock_nanosleep, "clkid flags rqtp rmtp"),
    CALL(clone, "flags"),
    CALL(close, "fd"),
    CALL(connect, "sockfd serv_addr addrlen"),
    CALL(copy_file_range, "fd_in off_in fd_out off_out len flags"),
    CALL(creat, "pathname mode"),
    CALL(dup, "oldfd"),
    CALL(dup2, "oldfd newfd"),
    CALL(dup3, "oldfd newfd flags"),
    CALL(epoll_create, "size"),
    CALL(epoll_create1, "flags"),
    CALL(epoll_ctl, "epfd op fd"),
    CALL(epoll_pwait, "epfd events maxevents timeout sigmask"),
    CALL(epoll_wait, "epfd events maxevents timeout"),
    CALL(eventfd2, "count flags"),
    CALL(execve, "filename argv envp"),
    CALL(execveat, "fd filename argv envp flags"),
    CALL(exit, "status"),
    CALL(exit_group, "status"),
    CALL(faccessat, "dfd pathname mode"),
    CALL(faccessat2, "dfd pathname mode flags"),
    CALL(fadvise64, "fd offset len advice"),
    CALL(fallocate, "fd mode offset len"),
    CALL(fchdir, "fd"),
    CALL(fchmod, "fildes mode"),
    CALL(fchmodat, "dfd path mode"),
    CALL(fchown, "fd owner group"),
    CALL(fchownat, "dfd path owner group"),
    CALL(fcntl, "fd cmd"),
    CALL(fdatasync, "fd"),
    CALL(flock, "fd operation"),
    CALL(fstat, "fd buf"),
    CALL(fstatfs, "fd buf"),
    CALL(fsync, "fd"),
    CALL(ftruncate, "fd length"),
    CALL(futex, "futex op"),
    CALL(getcwd, "buf size"),
    CALL(getdents64, "fd dirp count"),
    CALL(getgroups, "size list"),
    CALL(getitimer, "which value"),
    CALL(getpeername, "s name namelen"),
    CALL(getpgid, "pid"),
    CALL(getpriority, "which who"),
    CALL(getrandom, "buf count flags"),
    CALL(getrlimit, "resource rlim"),
    CALL(getrusage, "who usage"),
    CALL(getsid, "pid"),
    CALL(getsockname, "s name namelen"),
    CALL(getsockopt, "s level optname optval optlen"),
    CALL(getxattr, "path name value size"),
    CALL(inotify_add_watch, "fd path mask"),
    CALL(inotify_init1, "flag"),
    CALL(inotify_rm_watch, "fd wd"),
    CALL(io_uring_enter, "fd to_submit min_complete flags"),
    CALL(io_uring_setup, "entries p"),
    CALL(ioctl, "fd request"),
    CALL(kill, "pid signal"),
    CALL(lchown, "path owner group"),
    CALL(link, "oldpath newpath"),
    CALL(linkat, "olddfd oldpath newdfd newpath flags"),
    CALL(listen, "s backlog"),
    CALL(lseek, "fd offset whence"),
    CALL(lstat, "file_name buf"),
    CALL(madvise, "start length advice"),
    CALL(memfd_create, "uname flags"),
    CALL(mkdir, "pathname mode"),
    CALL(mkdirat, "dfd pathname mode"),
    CALL(mknodat, "dfd pathname mode"),
    CALL(mlock, "addr len"),
    CALL(mmap, "start length prot flags fd offset"),
    CALL(mprotect, "addr len prot"),
    CALL(mremap, "old_addr old_size new_size flags"),
    CALL(msgget, "key msgflg"),
    CALL(msgrcv, "msqid msgp msgsz msgytp msgflg"),
    CALL(msgsnd, "msqid msgp msgsz msgflg"),
    CALL(msync, "start length flags"),
    CALL(munlock, "addr len"),
    CALL(munmap, "start length"),
    CALL(nanosleep, "req rem"),
    CALL(newfstatat, "dfd file_name buf"),
    CALL(open, "filename flags"),
    CALL(openat, "dfd filename flags"),
    CALL(pipe, "filedes"),
    CALL(pipe2, "filedes flags"),
    CALL(poll, "ufds nfds timeout"),
    CALL(ppoll, "ufds nfds tsp sigmask"),
    CALL(prctl, "option"),
    CALL(pread64, "fd buf count offset"),
    CALL(preadv, "fd vector count offset"),
    CALL(preadv2, "fd vector count offset_low offset_high flags"),
    CALL(prlimit64, "pid resource new_rlim old_rlim"),
    CALL(pselect6, "n readfds writefds exceptfds timeout"),
    CALL(pwrite64, "fd buf count offset"),
    CALL(pwritev, "fd vector count offset"),
    CALL(pwritev2, "fd vector count offset_low offset_high flags"),
    CALL(read, "fd buf count"),
    CALL(readlink, "path buf bufsiz"),
    CALL(readlinkat, "dfd path buf bufsiz"),
    CALL(readv, "fd vector count"),
    CALL(recvfrom, "s buf len flags from"),
    CALL(recvmmsg, "s mmsg vlen flags timeout"),
    CALL(recvmsg, "s msg flags"),
    CALL(rename, "oldpath newpath"),
    CALL(renameat, "olddfd oldpath newdfd newpath"),
    CALL(rmdir, "pathname"),
    CALL(rt_sigaction, "signum act oldact sigsetsize"),
    CALL(rt_sigprocmask, "how set oldset sigsetsize"),
    CALL(sched_getaffinity, "pid len mask"),
    CALL(sched_setaffinity, "pid len mask"),
    CALL(select, "n readfds writefds exceptfds timeout"),
    CALL(semget, "key nsems semflg"),
    CALL(semop, "semid sops nsoops"),
    CALL(sendfile, "out_fd in_fd offset count"),
    CALL(sendmmsg, "s mmsg vlen flags"),
    CALL(sendmsg, "s msg flags"),
    CALL(sendto, "s msg len flags to"),
    CALL(setgid, "gid"),
    CALL(setitimer, "which value ovalue"),
    CALL(setpgid, "pid pgid"),
    CALL(setpriority, "which who prio"),
    CALL(setrlimit, "resource rlim"),
    CALL(setsockopt, "s level optname optval optlen"),
    CALL(setuid, "uid"),
    CALL(setxattr, "path name value size flags"),
    CALL(shmat, "shmid shmaddr shmflg"),
    CALL(shmctl, "shmid cmd"),
    CALL(shmdt, "shmaddr"),
    CALL(shmget, "key size shmflg"),
    CALL(shutdown, "s how"),
    CALL(socket, "domain type protocol"),
    CALL(socketpair, "d type protocol sv"),
    CALL(splice, "fd_in off_in fd_out off_out len flags"),
    CALL(stat, "file_name buf"),
    CALL(statfs, "path buf"),
    CALL(statx, "dirfd filename flags mask buf"),
    CALL(symlink, "oldpath newpath"),
    CALL(symlinkat, "oldpath newdfd newpath"),
    CALL(tgkill, "tgid tid sig"),
    CALL(timer_create, "clockid evp timerid"),
    CALL(timer_delete, "timerid"),
    CALL(timer_settime, "timerid flags value ovalue"),
    CALL(timerfd_create, "clockid flags"),
    CALL(timerfd_settime, "fd flags new_value old_value"),
    CALL(truncate, "path length"),
    CALL(umask, "mask"),
    CALL(unlink, "pathname"),
    CALL(unlinkat, "dfd pathname"),
    CALL(unshare, "flags"),
    CALL(utimensat, "dfd filename times flags"),
    CALL(wait4, "pid status options rusage"),
    CALL(waitid, "which pid infop options"),
    CALL(write, "fd buf count"),
    CALL(writev, "fd vector count"),
};

static char *append_word(char *end, const char **words) {
    while (**words && **words != ' ')
        *end++ = *(*words)++;
    *words += **words == ' ';
    return end;
}

/* The upper half of a register that holds an int may be anything. */
static void check_argument(struct thread *thread, unsigned index, const char *call, const char **names) {
    static const uint8_t registers[] = {SYSCALL_REGISTERS};
    char text[sizeof calls->names + 2];
    append_text(append_word(append_text(append_word(text, &call), "("), names), ")");
    if ((uint32_t)register_bits(thread, registers[index]))
        report_mistake(thread, (struct mistake){CHECK_UNDEFINED_ARGUMENT, .text = text,
                                                .origin = register_origin(thread, registers[index])});
}

/* The argument after those in the table, if the others say that the kernel will look at it; else NULL. */
static const char *optional_argument(const struct syscall *call) {
    int command = (int)call->arguments[1];
    if (call->number == SYS_open || call->number == SYS_openat)
        return call->arguments[call->number == SYS_open ? 1 : 2] & O_CREAT ? "mode" : NULL;
    bool takes_number = command == F_DUPFD || command == F_DUPFD_CLOEXEC || command == F_SETFD ||
                        command == F_SETFL || command == F_SETOWN || command == F_SETPIPE_SZ ||
                        command == F_ADD_SEALS;
    return call->number == SYS_fcntl && takes_number ? "arg" : NULL;
}

void check_arguments(struct thread *thread, const struct syscall *call) {
    if ((uint32_t)register_bits(thread, SYSCALL_NUMBER_REGISTER))
        report_mistake(thread, (struct mistake){CHECK_UNDEFINED_ARGUMENT, .text = "(syscallno)",
                                                .origin = register_origin(thread, SYSCALL_NUMBER_REGISTER)});
    for (size_t i = 0; (thread->undefined & low_bytes(REGISTERS / 8)) && i < COUNT_OF(calls); i++) {
        if (calls[i].number != call->number)
            continue;
        const char *names = calls[i].names;
        unsigned index = 0;
        for (append_word((char[sizeof calls->names]){0}, &names); *names; index++)
            check_argument(thread, index, calls[i].names, &names);
        if ((names = optional_argument(call)))
            check_argument(thread, index, calls[i].names, &names);
    }
    define_registers(thread, SYSCALL_OUTPUTS);
    if (ring_count)
        catch_up_with_rings();
}
