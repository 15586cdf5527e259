// Nothing logged before fork, vfork or exec is lost or doubled.
// builds: static
#include "arena.h"

static void store_thousand(long base) {
    for (long i = 0; i < 1000; i++)
        CELL(int, base + 4 * i) = 1;
}

int main(void) {
    store_thousand(0);
    pid_t child = fork();
    if (child == 0) {
        store_thousand(4000);
        execl("/bin/true", "true", NULL);
    }
    CHECK(reap(child) == 0);
    store_thousand(8000);
    if ((child = vfork()) == 0) {
        store_thousand(12000);
        _exit(0);
    }
    CHECK(reap(child) == 0);
    store_thousand(16000);
    execl("/missing", "missing", NULL);
    store_thousand(20000);
    for (long i = 0; i < 6000; i++)
        writes(4, 4 * i);
}
