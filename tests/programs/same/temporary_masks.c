// Calls that wait under a mask of their own run the handler under it, then put the old one back.
#include "check.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

static volatile int handled;

static void note(int number, siginfo_t *info, void *context) {
    CHECK(is_blocked(SIGHUP) && !is_blocked(SIGUSR2));
    CHECK(sigismember(&((ucontext_t *)context)->uc_sigmask, SIGUSR2));
    handled++;
}

static int wait_under(int way, const sigset_t *mask) {
    struct epoll_event event;
    switch (way) {
    case 0:
        return sigsuspend(mask);
    case 1:
        return ppoll(NULL, 0, NULL, mask);
    case 2:
        return pselect(0, NULL, NULL, NULL, NULL, mask);
    default:
        return epoll_pwait(epoll_create1(0), &event, 1, -1, mask);
    }
}

int main(void) {
    sigset_t temporary = only_signal(SIGHUP);
    handle(SIGUSR1, note, 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    mask_signal(SIG_BLOCK, SIGUSR2);
    for (int way = 0; way < 4; way++) {
        raise(SIGUSR1);
        CHECK(handled == way);
        CHECK(wait_under(way, &temporary) == -1 && errno == EINTR && handled == way + 1);
        CHECK(is_blocked(SIGUSR1) && is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
    }
}
