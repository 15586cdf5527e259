// Generated code changes without a store or a new protection: by madvise, and through /proc/self/mem.
#include "check.h"

int constant(void);
__asm__(FUNCTION(constant) "mov $1, %eax; ret" END(constant));

int main(void) {
    char code[8] = {0};
    int file = memfd_create("code", 0), memory = open("/proc/self/mem", O_RDWR);
    write_constant_function(code, 1);
    CHECK(write(file, code, sizeof code) == sizeof code);
    char *page = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, file, 0);
    write_constant_function(page, 2);
    protect(page, PROT_READ | PROT_EXEC);
    CHECK(call_code(page) == 2);
    CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0 && call_code(page) == 1);

    page = map_pages(1, READ_WRITE);
    write_constant_function(page, 1);
    protect(page, PROT_READ | PROT_EXEC);
    CHECK(call_code(page) == 1 && constant() == 1);
    skip_unless(pwrite(memory, "\3", 1, (off_t)page + 1) == 1);
    CHECK(call_code(page) == 3);
    CHECK(pwrite(memory, "\4", 1, (off_t)constant + 1) == 1 && constant() == 4);
}
