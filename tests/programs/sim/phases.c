/* Works alone for long, through all that changes names, and then shares a line falsely with a second thread.
 * With -DPLUGIN=NAME it is a library instead. The arguments are libraries to load in turn. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { NODES = 1 << 13, ROUNDS = 400, BUMPS = 20000 };

struct node {
    struct node *next;
    long visits[7];
};

static inline __attribute__((always_inline)) void walk(void) {
    for (int round = 0; round < ROUNDS; round++) {
        struct node *nodes = calloc(NODES, sizeof *nodes);
        for (int i = 0; i < NODES; i++)
            nodes[i].next = &nodes[(i * 5 + 1) % NODES];
        volatile struct node *node = nodes;
        for (int i = 0; i < 2 * NODES; i++)
            node = node->next; /* CHASE */
        free(nodes);
        usleep(round % 50 ? 0 : 3000);
    }
}

#ifdef PLUGIN
__attribute__((noipa)) static void PLUGIN(void) {
    walk();
}

void work(void) {
    PLUGIN();
}
#else
_Alignas(64) volatile long counters[2];

static void *bump(void *counter) {
    for (int i = 0; i < BUMPS; i++)
        ++*(volatile long *)counter;
    return NULL;
}

int main(int argc, char **argv) {
    walk();
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        ((void (*)(void))dlsym(library, "work"))();
        dlclose(library);
    }
    pthread_t other;
    pthread_create(&other, NULL, bump, (void *)&counters[1]);
    bump((void *)&counters[0]);
    return pthread_join(other, NULL);
}
#endif
