// sigaction's flags and masks work and read back, for fault signals as for others.
#include "check.h"

static int depth;

static void nest(int number, siginfo_t *info, void *context) {
    printf("signal %d at depth %d, blocked %d, code %d\n", number, depth, is_blocked(number), info->si_code);
    if (depth++ == 0)
        raise(number);
    puts("leaving");
}

static void exercise(int number) {
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    for (int flags = 0; flags <= 1; flags++) {
        depth = 0;
        handle(number, nest, flags ? SA_NODEFER : 0);
        raise(number);
    }
    handle(number, nest, SA_RESETHAND | SA_RESTART);
    CHECK(sigaction(number, NULL, &action) == 0 && action.sa_sigaction == nest);
    printf("flags %#x\n", action.sa_flags);
    raise(number);
    CHECK(signal(number, SIG_IGN) == SIG_DFL);
    raise(number);

    sigset_t pending;
    handle(number, nest, 0);
    mask_signal(SIG_BLOCK, number);
    raise(number);
    CHECK(is_blocked(number) && sigpending(&pending) == 0 && sigismember(&pending, number));
    puts("unblocking");
    mask_signal(SIG_UNBLOCK, number);
}

int main(void) {
    const int numbers[] = {SIGUSR1, SIGSEGV, SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSYS, SIGRTMAX};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        exercise(numbers[i]);
    CHECK(signal(SIGKILL, SIG_IGN) == SIG_ERR && errno == EINVAL);
}
