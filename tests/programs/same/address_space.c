// brk grows and shrinks, the stack is where libc says, and large reservations and fixed addresses are free.
// builds: no-pie static static-pie
#include "check.h"

static void check_break(void) {
    char *start = sbrk(0);
    CHECK(sbrk(256 << 20) == start);
    start[(256 << 20) - 1] = start[2 * PAGE] = 1;
    CHECK(brk(start) == 0 && sbrk(4 * PAGE) == start && start[2 * PAGE] == 0);
    CHECK(syscall(SYS_brk, 1) == (long)start + 4 * PAGE);
}

static void check_stack(void) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &bottom, &size) == 0);
    CHECK((size_t)((char *)&size - (char *)bottom) < size);
    volatile char large[6 << 20];
    for (long i = sizeof large - 1; i >= 0; i -= PAGE)
        large[i] = 1;
}

int main(void) {
    check_break();
    check_stack();
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const uintptr_t popular[] = {0x7fff8000, 0xc000000000, 0x100000000000, 0x600000000000};
    for (size_t i = 0; i < COUNT_OF(popular); i++)
        CHECK(mmap((void *)popular[i], 1 << 30, PROT_NONE, flags, -1, 0) == (void *)popular[i]);
    CHECK(mmap(NULL, 1L << 43, PROT_NONE, flags, -1, 0) != MAP_FAILED);
    CHECK(mmap(NULL, 64 << 20, READ_WRITE, flags | MAP_32BIT, -1, 0) < (void *)(1L << 31));
}
