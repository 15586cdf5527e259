// A parent traces its child with ptrace, through a stop, an exec and the exit.
#include "check.h"

#include <sys/ptrace.h>

static volatile long answer = 1;

int main(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        skip_unless(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        raise(SIGSTOP);
        CHECK(answer == 42);
        execl("/bin/false", "false", NULL);
    }
    CHECK(waitpid(child, &status, 0) == child);
    skip_unless(WIFSTOPPED(status));
    CHECK(ptrace(PTRACE_POKEDATA, child, &answer, 42) == 0 && ptrace(PTRACE_CONT, child, 0, 0) == 0);
    CHECK(waitpid(child, &status, 0) == child && WSTOPSIG(status) == SIGTRAP);
    CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0 && reap(child) == 1);
}
