/* Calls `entry` in the library argv[2], after its code has lost its file in the way that argv[1] says. */
#include "check.h"

#include <dlfcn.h>
#include <sys/sendfile.h>

/* As loaders do that put text on huge pages. */
static void copy_in_place(const void *code) {
    char *page = (char *)((uintptr_t)code & -(uintptr_t)PAGE);
    char *copy = memcpy(map_pages(1, READ_WRITE), page, PAGE);
    protect(copy, PROT_READ | PROT_EXEC);
    CHECK(mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) == page);
}

int main(int argc, char **argv) {
    char path[64];
    snprintf(path, sizeof path, "%s", argv[2]);
    if (strcmp(argv[1], "memfd") == 0) {
        int file = memfd_create("library", 0);
        CHECK(sendfile(file, open(path, O_RDONLY), NULL, 1 << 20) > 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    int (*entry)(void) = dlsym(dlopen(path, RTLD_NOW), "entry");
    if (strcmp(argv[1], "copied") == 0)
        copy_in_place(entry);
    else
        unlink(argv[2]);
    return entry();
}
