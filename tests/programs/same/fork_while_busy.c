// A thread forks while others log and generate code; each child then does both itself.
#include "check.h"

static volatile bool done;

static void generate(char *page, int value) {
    protect(page, READ_WRITE);
    write_constant_function(page, value);
    protect(page, PROT_READ | PROT_EXEC);
    CHECK(call_code(page) == value);
}

static void *keep_generating(void *page) {
    for (int value = 0; !done; value++)
        generate(page, value);
    return NULL;
}

static void *keep_forking(void *unused) {
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child == 0) {
            generate(map_pages(1, READ_WRITE), round);
            _exit((int)(long)join(start_thread(churn_thread, (void *)8)));
        }
        CHECK(reap(child) == 8);
    }
    done = true;
    return NULL;
}

int main(void) {
    pthread_t generator = start_thread(keep_generating, map_pages(1, READ_WRITE));
    join(start_thread(keep_forking, NULL));
    join(generator);
}
