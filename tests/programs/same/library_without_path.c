// A library is loaded from memory, and from a file that is already deleted.
// libraries: plugin
#include "check.h"

#ifdef LIBRARY
int answer(void) {
    return 42;
}
#else
#include <dlfcn.h>
#include <sys/sendfile.h>

static void load_copy_in(int file) {
    char path[32];
    CHECK(sendfile(file, open("lib/libplugin.so", O_RDONLY), NULL, 1 << 24) > 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library && call_code(dlsym(library, "answer")) == 42);
}

int main(void) {
    load_copy_in(memfd_create("plugin", 0));
    int file = open("deleted.so", O_RDWR | O_CREAT, 0700);
    CHECK(unlink("deleted.so") == 0);
    load_copy_in(file);
}
#endif
