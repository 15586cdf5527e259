// A range that the program frees is still free when it maps it again, whatever the runtime needed meanwhile.
#include "check.h"

enum { PAGES = 256 << 10 }; /* enough for any of the runtime's own mappings */

int main(void) {
    char *code = map_pages(1, READ_WRITE | PROT_EXEC), *range = map_pages(PAGES, PROT_NONE);
    CHECK(munmap(range, (size_t)PAGES * PAGE) == 0);
    *code = (char)0xc3; /* ret */
    ((void (*)(void))code)();
    CHECK(mmap(range, (size_t)PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
               0) == range);
}
