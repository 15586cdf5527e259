// Processes that share memory, descriptors or handlers with their parent in unusual combinations.
#include "check.h"

static volatile unsigned result;

static int body(void *unused) {
    result = churn();
    signal(SIGUSR1, SIG_IGN);
    return 7;
}

int main(void) {
    const int kinds[] = {0,           CLONE_VM,    CLONE_VM | CLONE_SIGHAND,
                         CLONE_FILES, CLONE_VFORK, CLONE_VM | CLONE_VFORK};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        result = 0;
        pid_t child = clone(body, map_pages(16, READ_WRITE) + 16 * PAGE, kinds[i] | SIGCHLD, NULL);
        unsigned own = churn();
        CHECK(reap(child) == 7);
        CHECK(result == (kinds[i] & CLONE_VM ? own : 0));
        CHECK(signal(SIGUSR1, SIG_DFL) == (kinds[i] & CLONE_SIGHAND ? SIG_IGN : SIG_DFL));
    }
}
