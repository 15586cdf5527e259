// The program closes or replaces every descriptor, then allows itself no more; its own file stays clean.
// builds: static
#include "check.h"

#include <sys/resource.h>
#include <sys/stat.h>

static void carry_on(void) {
    join(start_thread(churn_thread, NULL));
    pid_t child = fork();
    if (child == 0)
        _exit(churn() != 0);
    CHECK(reap(child) == 1);
}

int main(void) {
    struct stat status;
    CHECK(close_range(3, ~0U, 0) == 0);
    CHECK(open("own", O_RDWR | O_CREAT | O_TRUNC, 0600) == 3);
    carry_on();
    for (int descriptor = 4; descriptor < 1024; descriptor++)
        CHECK(close(descriptor) == -1 && dup2(3, descriptor) == descriptor);
    carry_on();
    CHECK(system("echo still running") == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    carry_on();
    CHECK(fstat(3, &status) == 0 && status.st_size == 0);
}
