/* Marks each step of its life, and ends in the way that its argument names. */
#include "marks.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

void work(void);

void call_back(void) {
    MARK("call-back");
}

#ifdef PREINIT
static void start_early(void) {
    MARK("preinit");
}

__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = start_early;
#endif

__attribute__((constructor)) static void construct(void) {
    MARK("constructor");
}

__attribute__((destructor)) static void destruct(void) {
    MARK("destructor");
}

int main(int argc, char **argv) {
    const char *ending = argc > 1 ? argv[1] : "";
    MARK("main");
    work();
    if (strcmp(ending, "_exit") == 0)
        _exit(3);
    if (strcmp(ending, "exec") == 0)
        execl("/bin/sh", "sh", "-c", "exit 4", NULL);
    if (strcmp(ending, "again") == 0)
        execl("/proc/self/exe", argv[0], NULL);
    if (strcmp(ending, "crash") == 0)
        *(volatile int *)8 = 0;
    if (strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(ending, "daemon") == 0 && fork() == 0) {
        usleep(200 * 1000);
        MARK("daemon");
    }
    return 0;
}
