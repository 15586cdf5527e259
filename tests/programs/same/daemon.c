// A daemon outlives its parents, in a new session and another directory, and still runs programs.
#include "check.h"

int main(void) {
    pid_t first = getpid();
    if (fork() != 0)
        return 0;
    CHECK(setsid() > 0);
    if (fork() != 0)
        return 0;
    CHECK(chdir("/") == 0 && close(0) == 0 && clearenv() == 0 && getppid() != first);
    usleep(200000);
    churn();
    execl("/bin/echo", "echo", "still here", NULL);
}
