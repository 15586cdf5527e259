/* A filter binds the runtime too. If it would refuse a call that the runtime needs, the program goes on
 * natively. */
#include "engine/runtime/detach.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/syscalls.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

#define EVERY_PROTECTION (PROT_READ | PROT_WRITE | PROT_EXEC)

static const struct {
    int number;
    uint64_t arguments[4];
} needed_calls[] = {
    {SYS_arch_prctl, {ARCH_SET_GS}},
    {SYS_brk, {0}},
    {SYS_close, {0}},
    {SYS_faccessat, {0}},
    {SYS_fgetxattr, {0}},
    {SYS_fstat, {0}},
    {SYS_futex, {0, FUTEX_WAIT}},
    {SYS_futex, {0, FUTEX_WAIT_PRIVATE}},
    {SYS_futex, {0, FUTEX_WAKE}},
    {SYS_futex, {0, FUTEX_WAKE_PRIVATE}},
    {SYS_getcwd, {0}},
    {SYS_getegid, {0}},
    {SYS_geteuid, {0}},
    {SYS_getpid, {0}},
    {SYS_getrlimit, {0}},
    {SYS_gettid, {0}},
    {SYS_madvise, {0, 0, MADV_POPULATE_WRITE}},
    {SYS_mincore, {0}},
    {SYS_mmap, {0, 0, EVERY_PROTECTION, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE}},
    {SYS_mprotect, {0}},
    {SYS_mremap, {0}},
    {SYS_munmap, {0}},
    {SYS_nanosleep, {0}},
    {SYS_newfstatat, {0}},
    {SYS_openat, {0, 0, O_RDONLY | O_CLOEXEC}},
    {SYS_pread64, {0}},
    {SYS_read, {0}},
    {SYS_readlink, {0}},
    {SYS_rt_sigaction, {0}},
    {SYS_rt_sigprocmask, {0}},
    {SYS_rt_sigreturn, {0}},
    {SYS_rt_tgsigqueueinfo, {0}},
    {SYS_sched_yield, {0}},
    {SYS_shmat, {0}},
    {SYS_shmctl, {0}},
    {SYS_sigaltstack, {0}},
    {SYS_tgkill, {0}},
};

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t load(const struct machine *machine, struct sock_filter step,
                     const struct seccomp_data *data) {
    switch (BPF_MODE(step.code)) {
    case BPF_ABS:
        return step.k < sizeof *data ? ((const uint32_t *)data)[step.k / 4] : 0;
    case BPF_MEM:
        return machine->memory[step.k % BPF_MEMWORDS];
    case BPF_LEN:
        return sizeof *data;
    default:
        return step.k;
    }
}

static uint32_t compute(unsigned operation, uint32_t a, uint32_t b) {
    const uint32_t results[16] = {
        [BPF_ADD >> 4] = a + b,         [BPF_SUB >> 4] = a - b,       [BPF_MUL >> 4] = a * b,
        [BPF_DIV >> 4] = b ? a / b : 0, [BPF_OR >> 4] = a | b,        [BPF_AND >> 4] = a & b,
        [BPF_LSH >> 4] = a << b % 32,   [BPF_RSH >> 4] = a >> b % 32, [BPF_NEG >> 4] = -a,
        [BPF_XOR >> 4] = a ^ b,
    };
    return results[operation >> 4];
}

static uint32_t jump_distance(struct sock_filter step, uint32_t a, uint32_t b) {
    const bool holds[16] = {
        [BPF_JEQ >> 4] = a == b, [BPF_JGT >> 4] = a > b, [BPF_JGE >> 4] = a >= b, [BPF_JSET >> 4] = a & b};
    if (BPF_OP(step.code) == BPF_JA)
        return step.k;
    return holds[BPF_OP(step.code) >> 4] ? step.jt : step.jf;
}

static uint32_t run_filter(const struct sock_fprog *filter, const struct seccomp_data *data) {
    struct machine machine = {0};
    struct sock_filter step;
    for (uint64_t i = 0; i < filter->len && read_program(&step, (uint64_t)&filter->filter[i], sizeof step);
         i++) {
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;
        unsigned class = BPF_CLASS(step.code);
        if (class == BPF_RET)
            return BPF_RVAL(step.code) == BPF_A ? machine.a : step.k;
        if (class == BPF_LD || class == BPF_LDX)
            *(class == BPF_LD ? &machine.a : &machine.x) = load(&machine, step, data);
        else if (class == BPF_ST || class == BPF_STX)
            machine.memory[step.k % BPF_MEMWORDS] = class == BPF_ST ? machine.a : machine.x;
        else if (class == BPF_ALU)
            machine.a = compute(BPF_OP(step.code), machine.a, operand);
        else if (class == BPF_JMP)
            i += jump_distance(step, machine.a, operand);
        else if (BPF_MISCOP(step.code) == BPF_TAX)
            machine.x = machine.a;
        else
            machine.a = machine.x;
    }
    return SECCOMP_RET_ALLOW; /* the kernel will refuse such a filter */
}

static bool allows_runtime(uint64_t address) {
    struct sock_fprog filter;
    if (!read_program(&filter, address, sizeof filter))
        return true;
    for (size_t i = 0; i < COUNT_OF(needed_calls); i++) {
        struct seccomp_data data = {
            needed_calls[i].number, SECCOMP_MACHINE, (uint64_t)program_syscall_end, {0}};
        memcpy(data.args, needed_calls[i].arguments, sizeof needed_calls[i].arguments);
        uint32_t action = run_filter(&filter, &data) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
            return false;
    }
    return true;
}

static bool forbids_runtime(const struct syscall *call) {
    const uint64_t *arguments = call->arguments;
    int request = (int)arguments[0];
    if (call->number == SYS_seccomp)
        return (request == SECCOMP_SET_MODE_STRICT && !arguments[1] && !arguments[2]) ||
               (request == SECCOMP_SET_MODE_FILTER && !allows_runtime(arguments[2]));
    if (request == PR_SET_SYSCALL_USER_DISPATCH)
        return arguments[1] != PR_SYS_DISPATCH_OFF;
    return request == PR_SET_SECCOMP &&
           (arguments[1] == SECCOMP_MODE_STRICT ||
            (arguments[1] == SECCOMP_MODE_FILTER && !allows_runtime(arguments[2])));
}

long emulate_seccomp(struct thread *thread, struct syscall *call) {
    if (!forbids_runtime(call))
        return pass_on(thread, call);
    detach(thread, GAP_SECCOMP);
    return RESTART_SYSCALL;
}
