// A server's start: root becomes another user, then makes threads and children and runs a program.
#include "check.h"

#include <grp.h>

int main(void) {
    skip_unless(getuid() == 0 && setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
    join(start_thread(churn_thread, NULL));
    pid_t child = fork();
    if (child == 0)
        return join(start_thread(churn_thread, NULL)) != NULL;
    CHECK(reap(child) == 0 && chdir("/") == 0);
    CHECK(system("id -u") == 0);
}
