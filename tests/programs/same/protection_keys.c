// Protection keys deny access, a handler starts with the default rights, and returning restores the old ones.
// needs: ospke
#include "check.h"

static int key;
static volatile int faults;

static void allow(int number, siginfo_t *info, void *context) {
    CHECK(info->si_code == SEGV_PKUERR && (int)info->si_pkey == key && pkey_get(key) == PKEY_DISABLE_ACCESS);
    CHECK(pkey_mprotect(info->si_addr, PAGE, READ_WRITE, 0) == 0);
    faults++;
}

int main(void) {
    volatile char *page = map_pages(1, READ_WRITE);
    skip_unless((key = pkey_alloc(0, PKEY_DISABLE_WRITE)) > 0);
    CHECK(pkey_mprotect((void *)page, PAGE, READ_WRITE, key) == 0);
    handle(SIGSEGV, allow, 0);
    page[0] = (char)(page[1] + 1);
    CHECK(faults == 1 && pkey_get(key) == PKEY_DISABLE_WRITE);
}
