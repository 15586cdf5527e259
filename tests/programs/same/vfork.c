// vfork shares memory but not signal actions, and its parent goes on after an exec, a failed exec or an exit.
// builds: O0 static
#include "check.h"

#include <spawn.h>

static volatile int shared, handled;

static void note(int number, siginfo_t *info, void *context) {
    handled++;
}

static int vfork_and_run(const char *program) {
    shared = 0;
    pid_t child = vfork();
    if (child == 0) {
        shared = 1;
        signal(SIGUSR1, SIG_DFL);
        if (program)
            execl(program, program, NULL);
        _exit(program ? errno : 9);
    }
    CHECK(shared == 1);
    return reap(child);
}

int main(void) {
    handle(SIGUSR1, note, 0);
    CHECK(vfork_and_run("/bin/false") == 1);
    CHECK(vfork_and_run("/missing") == ENOENT);
    CHECK(vfork_and_run(NULL) == 9);
    raise(SIGUSR1);
    handle(SIGUSR1, note, SA_RESTART);
    raise(SIGUSR1);
    CHECK(handled == 2);

    pid_t child;
    char *arguments[] = {"echo", "spawned", NULL};
    CHECK(posix_spawnp(&child, "echo", NULL, NULL, arguments, environ) == 0 && reap(child) == 0);
    CHECK(posix_spawn(&child, "/missing", NULL, NULL, arguments, environ) == ENOENT);
    CHECK(WEXITSTATUS(system("echo from a shell; exit 4")) == 4);
    printf("%u\n", churn());
}
