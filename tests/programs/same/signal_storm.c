// Signals rain on threads that start, end, allocate, fork and meet new code.
// times: exact
#include "check.h"

static _Atomic int ticks;

static void tick(int number, siginfo_t *info, void *context) {
    ticks++;
}

static int compare(const void *one, const void *other) {
    return *(const char *)one - *(const char *)other;
}

static void *work(void *seed) {
    char *text;
    CHECK(asprintf(&text, "%ld %g %a", (long)seed, (long)seed / 7.0, 1.5) > 0);
    qsort(text, strlen(text), 1, compare);
    return text;
}

int main(void) {
    handle(SIGALRM, tick, SA_RESTART);
    set_timer(ITIMER_REAL, 200);
    for (long round = 0; round < 100; round++) {
        pthread_t threads[] = {start_thread(work, (void *)round), start_thread(work, (void *)-round)};
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            puts(join(threads[i]));
        if (round % 20 == 0) {
            pid_t child = fork();
            if (child == 0)
                _exit(3);
            CHECK(reap(child) == 3);
        }
    }
    CHECK(ticks > 0);
}
