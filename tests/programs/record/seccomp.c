// Allows itself only write and exit_group, or with an argument everything but getppid, then logs a great
// deal.
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))
#define OTHERWISE(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define ON(number, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), OTHERWISE(verdict)

static struct sock_filter strict[] = {LOAD_NUMBER, ON(SYS_write, SECCOMP_RET_ALLOW),
                                      ON(SYS_exit_group, SECCOMP_RET_ALLOW),
                                      OTHERWISE(SECCOMP_RET_KILL_PROCESS)};
static struct sock_filter lenient[] = {LOAD_NUMBER, ON(SYS_getppid, SECCOMP_RET_TRAP),
                                       OTHERWISE(SECCOMP_RET_ALLOW)};

static void emulate(int number, siginfo_t *info, void *context) {
    CHECK(info->si_syscall == SYS_getppid && info->si_call_addr == (void *)SAVED(context, RIP));
    CHECK(memcmp((char *)info->si_call_addr - 2, "\x0f\x05", 2) == 0);
    SAVED(context, RAX) = 42;
}

int main(int count, char **arguments) {
    struct sock_fprog program = {COUNT_OF(strict), strict};
    if (count > 1)
        program = (struct sock_fprog){COUNT_OF(lenient), lenient};
    handle(SIGSYS, emulate, 0);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    skip_unless(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    for (int i = 0; i < 20; i++)
        churn();
    CHECK(count == 1 || getppid() == 42);
    CHECK(write(1, "finished\n", 9) == 9);
    _exit(0);
}
