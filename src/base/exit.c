#include "base/exit.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

void die_by_signal(int number) {
    sigset_t set;
    prctl(PR_SET_DUMPABLE, 0); /* a core file is the program's to leave */
    signal(number, SIG_DFL);
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    _exit(128 + number);
}

void exit_like(int wait_status) {
    if (WIFEXITED(wait_status))
        exit(WEXITSTATUS(wait_status));
    fflush(NULL);
    die_by_signal(WTERMSIG(wait_status));
}
