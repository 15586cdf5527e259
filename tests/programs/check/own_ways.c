/* A correct program with its own ways of handling memory. free_sized comes from a library. */
#include "check.h"

#include <malloc.h>
#include <sys/epoll.h>
#include <sys/resource.h>

void free_sized(void *block, size_t size);

static void *volatile kept;

/* It only shares an allocator's name. */
static __attribute__((noinline)) long own_valloc(long number) __asm__("valloc");
static long own_valloc(long number) {
    return number + (kept != NULL);
}

static void count_the_heap(void) {
    size_t before = mallinfo2().uordblks;
    kept = malloc(50000);
    CHECK(mallinfo2().uordblks >= before + 50000);
    free_sized(kept, 50000);
    CHECK(mallinfo2().uordblks < before + 50000);
    kept = NULL;
}

static void pass_an_unused_pointer(void) {
    int set = epoll_create1(0), ends[2];
    struct epoll_event *event = kept = calloc(1, sizeof *event);
    CHECK(pipe(ends) == 0 && epoll_ctl(set, EPOLL_CTL_ADD, ends[0], event) == 0);
    free(event);
    CHECK(epoll_ctl(set, EPOLL_CTL_DEL, ends[0], kept) == 0); /* NOLINT */
    kept = NULL;
}

static void live_within(__rlimit_resource_t resource) {
    struct rlimit limit = {1UL << 31, 1UL << 31}, seen;
    CHECK(setrlimit(resource, &limit) == 0 && getrlimit(resource, &seen) == 0);
    CHECK(seen.rlim_cur == limit.rlim_cur);
    CHECK((kept = malloc(1 << 20)));
    free(kept);
    join(start_thread(churn_thread, NULL));
}

int main(void) {
    CHECK(own_valloc(getpid()) == getpid());
    count_the_heap();
    pass_an_unused_pointer();
    live_within(RLIMIT_AS);
    live_within(RLIMIT_DATA);
    execl("/bin/echo", "echo", "done", NULL);
    return 1;
}
