// With every signal blocked, as worker threads have them, bad pointers still give EFAULT and code still
// changes.
#include "check.h"

int main(void) {
    sigset_t all;
    sigfillset(&all);
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    char *bad = map_pages(1, PROT_NONE);
    CHECK(open(bad, O_RDONLY) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_statx, 0, NULL, 0, 0, NULL) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8) == -1 && errno == EFAULT);
    CHECK(execve(bad, (char *[]){"bad", NULL}, environ) == -1 && errno == EFAULT);

    int file = memfd_create("short", 0);
    char code[8] = {0};
    write_constant_function(code, 5);
    CHECK(pwrite(file, code, sizeof code, PAGE - sizeof code) == sizeof code);
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    CHECK(call_code(pages + PAGE - sizeof code) == 5);
}
