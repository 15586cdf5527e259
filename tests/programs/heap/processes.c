// A block that a child inherits still counts once, whatever the child does with it.
// site: before_fork 2 200 100
// site: in_child 2 14 14
// stack: in_child main
#include "keep.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

APART static void *before_fork(void) {
    return KEEP(malloc(100));
}

APART static void in_child(void) {
    KEEP(malloc(7));
}

int main(int argc, char **argv) {
    if (argc > 1) {
        in_child();
        return 0;
    }
    void *freed_by_child = before_fork(), *freed_by_parent = before_fork();
    if (fork() == 0) {
        free(freed_by_child);
        in_child();
        execl(argv[0], argv[0], "again", NULL);
        abort();
    }
    wait(NULL);
    free(freed_by_parent);
    return 0;
}
