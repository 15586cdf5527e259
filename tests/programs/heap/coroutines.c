// Two coroutines on allocated stacks; each is resumed on another thread.
// site: step 4 10 10
// stack: step coroutine __start_context
#include "keep.h"

#include <pthread.h>
#include <stdlib.h>
#include <ucontext.h>

static ucontext_t contexts[2], home;

APART static void step(void) {
    static size_t size;
    KEEP(malloc(++size));
}

static void coroutine(int number) {
    for (;;) {
        step();
        swapcontext(&contexts[number], &home);
    }
}

static void *resume_both(void *unused) {
    for (int i = 0; i < 2; i++)
        swapcontext(&home, &contexts[i]);
    return unused;
}

int main(void) {
    for (int i = 0; i < 2; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
        makecontext(&contexts[i], (void (*)(void))coroutine, 1, i);
    }
    resume_both(NULL);
    pthread_t other;
    pthread_create(&other, NULL, resume_both, NULL);
    return pthread_join(other, NULL);
}
