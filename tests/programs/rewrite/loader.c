/* Loads, calls and unloads each library that it is given, and checks that memtick's start left no mark. */
#include "marks.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char signal_stack[1 << 16];
static volatile sig_atomic_t children, handled_on_stack;

static void on_signal(int number) {
    char here;
    children += number == SIGCHLD;
    handled_on_stack += &here > signal_stack && &here < signal_stack + sizeof signal_stack;
}

int main(int argc, char **argv) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGCHLD, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    int free_fd = dup(1);
    close(free_fd);
    char *volatile earlier = strdup("allocated before any library");
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        assert(library);
        ((void (*)(void))dlsym(library, "work"))();
        dlclose(library);
    }
    MARK("loader");
    free(realloc(earlier, 100));
    raise(SIGUSR1);
    sigaction(SIGUSR1, NULL, &action);
    assert(handled_on_stack == 1 && action.sa_handler == on_signal);
    assert(!children && waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    assert(dup(1) == free_fd);
    return 0;
}
