// The main thread ends first; the last thread starts another and a child, and its status is the process's.
// status: 12
#include "check.h"

static void *outlive(void *main_thread) {
    join((pthread_t)main_thread);
    join(start_thread(churn_thread, NULL));
    CHECK(system("echo from a child") == 0);
    exit(12);
}

int main(void) {
    start_thread(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}
