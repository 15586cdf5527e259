// A resolver that uses a global runs while the program is still being relocated.
// flags: -Wl,-z,now
// builds: no-pie static static-pie
#include "check.h"

static volatile int resolved;

static int answer(void) {
    return 41 + resolved;
}

__attribute__((used)) static int (*resolve(void))(void) {
    resolved = resolved ?: 1;
    return answer;
}

int chosen(void) __attribute__((ifunc("resolve")));

int main(void) {
    CHECK(chosen() == 42);
}
