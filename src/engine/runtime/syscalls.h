/* The program's system calls. Handlers return the result, a negated errno or RESTART_SYSCALL. */
#pragma once

#include "engine/runtime/runtime.h"

struct syscall {
    long number;
    uint64_t arguments[6];
    bool sets_registers; /* the handler has put the whole state in place */
    bool starts_thread;  /* it returns in a forked child, whose log does not hold the call */
};

typedef long syscall_handler(struct thread *thread, struct syscall *call);

void run_syscall(struct thread *thread);

/* Hands the call to the kernel, unless a signal has to be delivered first. */
long pass_on(struct thread *thread, struct syscall *call);

/* The architecture's assembly. */
long program_syscall(long number, const uint64_t arguments[6]);
extern const char program_syscall_test[], program_syscall_end[], program_syscall_restart[];

/* memory.c */
long emulate_mmap(struct thread *thread, struct syscall *call);
long emulate_munmap(struct thread *thread, struct syscall *call);
long emulate_brk(struct thread *thread, struct syscall *call);
long emulate_shmdt(struct thread *thread, struct syscall *call);
long emulate_madvise(struct thread *thread, struct syscall *call);
long emulate_mprotect(struct thread *thread, struct syscall *call);
long emulate_mremap(struct thread *thread, struct syscall *call);
long emulate_shmat(struct thread *thread, struct syscall *call);

/* clone.c */
long emulate_clone(struct thread *thread, struct syscall *call);
long emulate_exit(struct thread *thread, struct syscall *call);
long emulate_wait(struct thread *thread, struct syscall *call);
long emulate_namespace_change(struct thread *thread, struct syscall *call);

/* exec.c */
long emulate_exec(struct thread *thread, struct syscall *call);

/* identity.c */
bool names_own_executable(const struct thread *thread, uint64_t path);
long emulate_readlink(struct thread *thread, struct syscall *call);
long emulate_path_call(struct thread *thread, struct syscall *call);

/* seccomp.c */
long emulate_seccomp(struct thread *thread, struct syscall *call);

/* thread_names.c */
void follow_thread_names(struct thread *thread, const struct syscall *call, long result);
