// Threads, TLS, constructors and destructors, in every kind of executable.
// builds: O0 no-pie static static-pie
#include "check.h"

static __thread int mine = 7;

__attribute__((constructor)) static void first(void) {
    puts("constructor");
}

__attribute__((destructor)) static void last(void) {
    puts("destructor");
}

static void *change_own_copy(void *unused) {
    CHECK(mine++ == 7);
    return &mine;
}

int main(void) {
    CHECK(join(start_thread(change_own_copy, NULL)) != &mine);
    printf("%d %.3f %u\n", mine, 1 / 3.0, churn());
}
