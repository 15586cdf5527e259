// A sandbox's start: in new IPC and PID namespaces, threads, children and programs still run.
#include "check.h"

int main(void) {
    skip_unless(unshare(CLONE_NEWIPC | CLONE_NEWPID | (getuid() ? CLONE_NEWUSER : 0)) == 0);
    pid_t child = fork();
    if (child != 0)
        return reap(child);
    CHECK(getpid() == 1);
    join(start_thread(churn_thread, NULL));
    CHECK(system("echo $$") == 0);
}
