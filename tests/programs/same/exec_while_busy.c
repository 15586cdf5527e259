// Threads start programs at the same moment; no child finds a descriptor that it was not given.
#include "check.h"

#include <spawn.h>

static void *spawn_many(void *path) {
    for (int round = 0; round < 25; round++) {
        pid_t child;
        CHECK(posix_spawn(&child, path, NULL, NULL, (char *[]){path, "child", NULL}, environ) == 0);
        CHECK(reap(child) == 0);
    }
    return NULL;
}

int main(int count, char **arguments) {
    if (count > 1) {
        for (int descriptor = 3; descriptor < 64; descriptor++)
            CHECK(fcntl(descriptor, F_GETFD) == -1);
        return 0;
    }
    CHECK(close_range(3, ~0U, 0) == 0);
    pthread_t others[] = {start_thread(spawn_many, arguments[0]), start_thread(spawn_many, arguments[0])};
    spawn_many(arguments[0]);
    join(others[0]), join(others[1]);
}
