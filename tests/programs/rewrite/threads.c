/* One thread runs from before the first library is loaded. It takes a signal, and loads the second. */
#include "marks.h"

#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static pthread_barrier_t loaded;
static volatile sig_atomic_t handled;

static void on_signal(int number) {
    handled = number;
}

static void *early_thread(void *path) {
    dprintf(2, "early thread %d\n", gettid());
    pthread_barrier_wait(&loaded);
    raise(SIGUSR1);
    return dlsym(dlopen(path, RTLD_NOW), "work");
}

static void *late_thread(void *work) {
    ((void (*)(void))work)();
    pthread_barrier_wait(&loaded);
    for (;;)
        ;
}

int main(int argc, char **argv) {
    pthread_t early, late;
    void *second_work;
    assert(argc == 3);
    signal(SIGUSR1, on_signal);
    pthread_barrier_init(&loaded, NULL, 3);
    pthread_create(&early, NULL, early_thread, argv[2]);
    pthread_create(&late, NULL, late_thread, dlsym(dlopen(argv[1], RTLD_NOW), "work"));
    pthread_barrier_wait(&loaded);
    pthread_join(early, &second_work);
    assert(handled == SIGUSR1);
    ((void (*)(void))second_work)();
    return 0;
}
