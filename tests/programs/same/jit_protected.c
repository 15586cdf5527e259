// Generated code is replaced under W^X, by unmapping, by mapping over it, and by moving it.
#include "check.h"

static char in_bss[PAGE] __attribute__((aligned(PAGE)));

static void rewrite_and_run(char *page, int value) {
    protect(page, READ_WRITE);
    write_constant_function(page, value);
    protect(page, PROT_READ | PROT_EXEC);
    CHECK(call_code(page) == value);
}

int main(void) {
    char *page = map_pages(1, READ_WRITE);
    const int fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    for (int round = 0; round < 50; round++) {
        rewrite_and_run(page, round);
        rewrite_and_run(in_bss, -round);
        if (round % 2)
            CHECK(munmap(page, PAGE) == 0);
        CHECK(mmap(page, PAGE, READ_WRITE, fixed, -1, 0) == page);
        rewrite_and_run(page, 100 + round);

        char *other = map_pages(1, READ_WRITE);
        rewrite_and_run(other, 200 + round);
        CHECK(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) == page);
        CHECK(call_code(page) == 200 + round);
    }
}
