// A child can be stopped and continued, and its parent sees both.
#include "check.h"

int main(void) {
    int ends[2], status;
    char byte;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0)
        return raise(SIGSTOP) == 0 && read(ends[0], &byte, 1) == 1 ? 5 : 6;
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(kill(child, SIGCONT) == 0);
    CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    CHECK(write(ends[1], "x", 1) == 1 && reap(child) == 5);
}
