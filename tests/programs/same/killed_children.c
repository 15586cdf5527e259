// Children are killed at every stage of their start, even those that share the parent's memory.
#include "check.h"

#include <sched.h>

static _Alignas(16) char stack[1 << 16];

static void kill_soon(pid_t child, int microseconds) {
    CHECK(child > 0);
    usleep(microseconds);
    CHECK(kill(child, SIGKILL) == 0 && reap(child) == -SIGKILL);
}

// It spends much of its time in the runtime, holding the lock that it shares with its parent.
static int keep_asking(void *unused) {
    for (;;)
        sigaction(SIGUSR1, NULL, &(struct sigaction){0});
}

int main(void) {
    for (int round = 0; round < 60; round++) {
        pid_t child = fork();
        if (child == 0 && round % 2)
            execl("/bin/sleep", "sleep", "100", NULL);
        while (child == 0)
            join(start_thread(churn_thread, NULL));
        kill_soon(child, round / 2 * 100);
    }
    for (int round = 0; round < 20; round++) {
        int apart = round % 2 && geteuid() == 0 ? CLONE_NEWPID : 0;
        pid_t child = clone(keep_asking, stack + sizeof stack, CLONE_VM | SIGCHLD | apart, NULL);
        if (child < 0) /* as in a container */
            child = clone(keep_asking, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
        kill_soon(child, round * 100);
        CHECK(sigaction(SIGUSR1, NULL, &(struct sigaction){0}) == 0);
    }
}
