// Children are killed at every stage of their start.
#include "check.h"

int main(void) {
    for (int round = 0; round < 60; round++) {
        pid_t child = fork();
        if (child == 0 && round % 2)
            execl("/bin/sleep", "sleep", "100", NULL);
        while (child == 0)
            join(start_thread(churn_thread, NULL));
        usleep(round / 2 * 100);
        CHECK(kill(child, SIGKILL) == 0 && reap(child) == -SIGKILL);
    }
}
