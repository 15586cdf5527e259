// Usage: scale WHAT COUNT. Makes that many accesses, or threads or children, all alive together or in turn.
#include "check.h"

static int gate[2];

static void make_accesses(long count) {
    static volatile unsigned cells[4096];
    for (long i = 0; i < count / 2; i++)
        cells[cells[i % 4096] % 4096] = (unsigned)i * 5;
}

/* Works a little, then waits until the gate is closed. */
static void *work(void *unused) {
    char byte;
    make_accesses(10000);
    CHECK(read(gate[0], &byte, 1) == 0);
    return NULL;
}

static void make_threads(long count, bool together) {
    pthread_t *threads = calloc(count, sizeof *threads);
    for (long i = 0; i < count; i++) {
        threads[i] = start_thread(work, NULL);
        if (!together)
            join(threads[i]);
    }
    close(gate[1]);
    for (long i = 0; together && i < count; i++)
        join(threads[i]);
}

static void make_children(long count, bool together) {
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0) {
            close(gate[1]);
            work(NULL);
            execl("/bin/true", "true", NULL);
        }
        CHECK(child > 0 && (together || reap(child) == 0));
    }
    close(gate[1]);
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

int main(int count, char **arguments) {
    CHECK(count == 3 && pipe(gate) == 0);
    const char *what = arguments[1];
    long amount = atol(arguments[2]);
    bool together = strstr(what, "together");
    if (!together)
        close(gate[1]);
    if (strstr(what, "threads"))
        make_threads(amount, together);
    else if (strstr(what, "children"))
        make_children(amount, together);
    else
        make_accesses(amount);
}
