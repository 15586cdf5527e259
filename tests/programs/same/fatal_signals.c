// The default action of a signal ends the process by that signal, however it came about.
// builds: static
#include "check.h"

#include <sys/resource.h>

static volatile int *volatile nowhere;

static void ignore(int number, siginfo_t *info, void *context) {}

static void fault_again(int number, siginfo_t *info, void *context) {
    *nowhere = 1;
}

static void die(int way) {
    switch (way) {
    case 0:
        break;
    case 1:
        mask_signal(SIG_BLOCK, SIGSEGV), handle(SIGSEGV, ignore, 0);
        break;
    case 2:
        signal(SIGSEGV, SIG_IGN);
        break;
    case 3:
        handle(SIGSEGV, fault_again, 0);
        break;
    case 4:
        handle(SIGSEGV, ignore, SA_RESETHAND);
        break;
    case 5: /* no room for the handler's frame */
        handle(SIGILL, ignore, 0);
        __asm__ volatile("xor %esp, %esp; ud2");
        break;
    case 6:
        handle(SIGABRT, ignore, 0), abort();
    case 7:
        __builtin_trap();
    case 8:
        __asm__ volatile("int3");
        break;
    case 9:
        raise(SIGTERM);
        break;
    default:
        raise(SIGKILL);
    }
    *nowhere = 1;
}

int main(void) {
    const int wanted[] = {SIGSEGV, SIGSEGV, SIGSEGV, SIGSEGV, SIGSEGV, SIGSEGV,
                          SIGABRT, SIGILL,  SIGTRAP, SIGTERM, SIGKILL};
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    for (int way = 0; way < (int)COUNT_OF(wanted); way++) {
        pid_t child = fork();
        if (child == 0)
            die(way);
        CHECK(reap(child) == -wanted[way]);
    }
}
