// After chroot to an empty directory, without /proc or the store, new code, threads and children still run.
#include "check.h"

#include <sys/stat.h>

int main(void) {
    mkdir("empty", 0700);
    skip_unless((getuid() == 0 || unshare(CLONE_NEWUSER) == 0) && chroot("empty") == 0 && chdir("/") == 0);
    CHECK(access("/proc", F_OK) == -1);
    join(start_thread(churn_thread, NULL));
    pid_t child = fork();
    printf("%a %u\n", strtod("0.1", NULL), churn());
    return child ? reap(child) : 0;
}
