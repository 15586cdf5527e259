// Threads send each other signals of several kinds, fault signals among them, while they fault themselves.
// times: exact
// heavy: yes
#include "check.h"

#include <semaphore.h>

enum { ROUNDS = 1500 };
static sem_t answered;
static volatile bool done;

static void answer(int number, siginfo_t *info, void *context) {
    if (info->si_code > 0)
        SAVED(context, RIP) += 2;
    else
        sem_post(&answered);
}

static void *keep_faulting(void *unused) {
    while (!done) {
        __asm__ volatile("ud2");
        getppid();
    }
    return NULL;
}

int main(void) {
    const int numbers[] = {SIGUSR1, SIGSEGV, SIGTRAP, SIGRTMIN};
    CHECK(sem_init(&answered, 0, 0) == 0);
    handle(SIGILL, answer, 0);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        handle(numbers[i], answer, 0);
    pthread_t thread = start_thread(keep_faulting, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            CHECK(pthread_kill(thread, numbers[(round + i) % COUNT_OF(numbers)]) == 0);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            CHECK(sem_wait(&answered) == 0);
    }
    done = true;
    join(thread);
}
