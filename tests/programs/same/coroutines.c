// Contexts on small heap stacks switch back and forth, move to another thread, and longjmp skips frames.
// builds: O0 static
#include "check.h"

#include <setjmp.h>

static ucontext_t caller, coroutine;
static jmp_buf top;
static int produced;

static void dive(int depth) {
    if (depth == 0)
        longjmp(top, 1);
    if (depth > 0)
        dive(depth - 1);
    CHECK(depth < 0);
}

static void produce(void) {
    for (int value = 1;; value++) {
        if (!setjmp(top))
            dive(value % 9);
        produced = value;
        swapcontext(&coroutine, &caller);
    }
}

static void *consume(void *unused) {
    for (int i = 0; i < 500; i++) {
        int last = produced;
        CHECK(swapcontext(&caller, &coroutine) == 0 && produced == last + 1);
    }
    return NULL;
}

int main(void) {
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(16384), .ss_size = 16384};
    makecontext(&coroutine, produce, 0);
    consume(NULL);
    join(start_thread(consume, NULL));
    consume(NULL);
}
