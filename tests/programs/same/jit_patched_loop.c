// One thread patches the loop that another is running, as a JIT does to reach a safepoint.
#include "check.h"

static volatile int entered;

static void *run(void *code) {
    ((void (*)(volatile int *))code)(&entered);
    return NULL;
}

int main(void) {
    char *code = map_pages(1, READ_WRITE | PROT_EXEC);
    memcpy(code, "\xc6\x07\x01\xeb\xfb\xc3", 6); /* 1: movb $1, (%rdi); jmp 1b; ret */
    pthread_t thread = start_thread(run, code);
    while (!entered)
        sched_yield();
    __atomic_store_n(code + 4, 0, __ATOMIC_SEQ_CST);
    join(thread);
}
