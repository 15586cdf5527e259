// Ends as its argument says while two workers still run, after all three threads have stored 1,000 times.
#include "arena.h"

#include <sys/resource.h>

static _Atomic int finished;

static void *work(void *base) {
    for (long i = 0; i < 1000; i++)
        CELL(int, (long)base + 4 * i) = 1;
    churn(); // a killed thread loses what it has logged since its last stamp
    finished++;
    while (base == (void *)4000)
        churn();
    while (base)
        pause();
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 2 && setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    start_thread(work, (void *)4000);
    start_thread(work, (void *)8000);
    while (finished < 2)
        sched_yield();
    work(NULL);
    if (strcmp(arguments[1], "exit") == 0)
        _exit(3);
    if (strcmp(arguments[1], "abort") == 0)
        abort();
    if (strcmp(arguments[1], "kill") == 0)
        raise(SIGKILL);
    if (strcmp(arguments[1], "crash") == 0)
        RUN("mov 0, %eax");
    if (strcmp(arguments[1], "exec") == 0)
        execl("/bin/true", "true", NULL);
    dprintf(1, "%d\n", getpid());
    pause();
}
