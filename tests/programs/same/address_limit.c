// Under `ulimit -v`, a program starts, makes threads and has most of the limit to itself.
// builds: no-pie
#include "check.h"

#include <sys/resource.h>

int main(int count, char **arguments) {
    if (count == 1) {
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){512 << 20, 512 << 20}) == 0);
        join(start_thread(churn_thread, NULL));
        execl(arguments[0], arguments[0], "limited", NULL);
    }
    CHECK(count == 2);
    join(start_thread(churn_thread, NULL));
    map_pages((300 << 20) / PAGE, READ_WRITE);
    printf("%u\n", churn());
}
