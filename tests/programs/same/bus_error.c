// Touching a mapping past the end of its file raises SIGBUS, and the access works once the file has grown.
#include "check.h"

static int file;
static void *volatile address;

static void grow(int number, siginfo_t *info, void *context) {
    address = info->si_addr;
    CHECK(ftruncate(file, PAGE) == 0);
}

int main(void) {
    file = memfd_create("empty", 0);
    volatile char *page = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, 0);
    handle(SIGBUS, grow, 0);
    page[5] = 9;
    CHECK(address == page + 5 && page[5] == 9);
}
