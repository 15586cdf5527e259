// Real-time signals arrive once each, in order and with their values, by handler, sigwaitinfo or signalfd.
#include "check.h"

#include <sys/signalfd.h>

enum { COUNT = 500 };
static volatile int received;

static void count(int number, siginfo_t *info, void *context) {
    CHECK(info->si_code == SI_QUEUE && info->si_value.sival_int == received);
    received++;
}

static void send(pid_t target, int value) {
    while (sigqueue(target, SIGRTMIN, (union sigval){.sival_int = value}) != 0)
        CHECK(errno == EAGAIN);
}

int main(void) {
    handle(SIGRTMIN, count, 0);
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < COUNT; i++)
            send(getppid(), i);
        return 0;
    }
    while (received < COUNT)
        continue;
    CHECK(reap(child) == 0);

    sigset_t set = only_signal(SIGRTMIN);
    siginfo_t info;
    struct signalfd_siginfo record;
    mask_signal(SIG_BLOCK, SIGRTMIN);
    send(getpid(), 1);
    send(getpid(), 2);
    CHECK(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_value.sival_int == 1);
    CHECK(read(signalfd(-1, &set, 0), &record, sizeof record) == sizeof record && record.ssi_int == 2);
    CHECK(received == COUNT);
}
