// A blocking call is restarted under SA_RESTART and fails with EINTR otherwise; sleeps always fail.
// builds: static
#include "check.h"

#include <poll.h>
#include <time.h>

static int ends[2];
static volatile int ticks;

static void feed_on_fifth_tick(int number, siginfo_t *info, void *context) {
    if (++ticks == 5)
        CHECK(write(ends[1], "x", 1) == 1);
}

int main(void) {
    char byte;
    CHECK(pipe(ends) == 0);
    handle(SIGALRM, feed_on_fifth_tick, SA_RESTART);
    set_timer(ITIMER_REAL, 3000);
    CHECK(read(ends[0], &byte, 1) == 1 && ticks >= 5);

    struct timespec hour = {.tv_sec = 3600}, left;
    CHECK(nanosleep(&hour, &left) == -1 && errno == EINTR && left.tv_sec > 3000);
    CHECK(poll(NULL, 0, -1) == -1 && errno == EINTR);
    CHECK(pause() == -1 && errno == EINTR);

    handle(SIGALRM, feed_on_fifth_tick, 0);
    CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR);
}
