// Cancelling a blocked or a spinning thread, and pthread_exit, unwind through every frame's cleanup.
// flags: -fexceptions -fasynchronous-unwind-tables
// builds: O0 static
#include "check.h"

static volatile bool ready;
static int cleaned;

static void clean(int *depth) {
    CHECK(*depth == cleaned++);
}

static void block(void) {
    ready = true;
    pause();
}

static void spin(void) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (ready = true;;)
        continue;
}

static void leave(void) {
    ready = true;
    pthread_exit(PTHREAD_CANCELED);
}

__attribute__((noinline)) static void descend(int levels, void (*volatile bottom)(void)) {
    int depth __attribute__((cleanup(clean))) = levels;
    depth ? descend(depth - 1, bottom) : bottom();
}

static void *body(void *bottom) {
    descend(2, bottom);
    return NULL;
}

int main(void) {
    void (*const bottoms[])(void) = {block, spin, leave};
    for (size_t i = 0; i < COUNT_OF(bottoms); i++) {
        ready = false, cleaned = 0;
        pthread_t thread = start_thread(body, bottoms[i]);
        while (!ready)
            sched_yield();
        usleep(5000);
        pthread_cancel(thread);
        CHECK(join(thread) == PTHREAD_CANCELED && cleaned == 3);
    }
}
