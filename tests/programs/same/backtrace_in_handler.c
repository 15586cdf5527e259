// An unwinder walks from a handler through the signal frame into the code that faulted.
// flags: -rdynamic -fno-optimize-sibling-calls
#include "check.h"

#include <dlfcn.h>
#include <execinfo.h>

void print_stack(int number, siginfo_t *info, void *context) {
    void *frames[16];
    int count = backtrace(frames, COUNT_OF(frames));
    CHECK(count >= 5 && frames[2] == (void *)SAVED(context, RIP));
    for (int i = 0; i < count; i++) {
        Dl_info place;
        CHECK(dladdr(frames[i], &place));
        printf("%s %#tx\n", place.dli_sname ?: "?", (char *)frames[i] - (char *)place.dli_fbase);
    }
    exit(0);
}

__attribute__((noinline)) int inner(int *volatile pointer) {
    return *pointer;
}

__attribute__((noinline)) int outer(void) {
    return inner(NULL) + 1;
}

int main(void) {
    handle(SIGSEGV, print_stack, 0);
    outer();
    return 1;
}
