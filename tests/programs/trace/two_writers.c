/* The main thread writes cells[0] 1000 times, and then another writes cells[1] 2000 times. */
#include <pthread.h>

volatile long cells[2];

static void *write_second(void *unused) {
    for (int i = 0; i < 2000; i++)
        cells[1] = i;
    return unused;
}

int main(void) {
    pthread_t other;
    for (int i = 0; i < 1000; i++)
        cells[0] = i;
    return pthread_create(&other, NULL, write_second, NULL) || pthread_join(other, NULL);
}
