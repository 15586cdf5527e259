// Libraries that are loaded late take turns at one address. Built with -DGRAB=NAME, this is such a library.
#include "keep.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef GRAB
void GRAB(size_t size) {
    KEEP(malloc(size));
}
#else
int main(int argc, char **argv) {
    for (int i = 1; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], RTLD_NOW);
        void (*grab)(size_t) = (void (*)(size_t))dlsym(library, argv[i + 1]);
        printf("%p\n", (void *)grab);
        grab(111 * i);
        dlclose(library);
    }
    return 0;
}
#endif
