// sigaltstack's corners: bad arguments, SS_AUTODISARM, handlers without SA_ONSTACK, and a forked child.
#include "check.h"

#define SS_AUTODISARM (int)(1U << 31)

static stack_t stack;

static void report(int number, siginfo_t *info, void *context) {
    stack_t now;
    CHECK(sigaltstack(NULL, &now) == 0);
    printf("on it: %d, flags %#x\n", (size_t)((char *)&now - (char *)stack.ss_sp) < stack.ss_size,
           now.ss_flags);
}

int main(void) {
    stack = (stack_t){.ss_sp = map_pages(32, READ_WRITE), .ss_size = 100};
    CHECK(sigaltstack(&stack, NULL) == -1 && errno == ENOMEM);
    stack.ss_size = 32 * PAGE, stack.ss_flags = 64;
    CHECK(sigaltstack(&stack, NULL) == -1 && errno == EINVAL);
    handle(SIGUSR1, report, SA_ONSTACK);
    handle(SIGUSR2, report, 0);
    const int flags[] = {SS_AUTODISARM, SS_DISABLE, 0};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        stack.ss_flags = flags[i];
        CHECK(sigaltstack(&stack, NULL) == 0);
        raise(SIGUSR1);
        raise(SIGUSR2);
        report(0, NULL, NULL);
    }
    fflush(stdout);
    pid_t child = fork();
    return child ? reap(child) : raise(SIGUSR1);
}
