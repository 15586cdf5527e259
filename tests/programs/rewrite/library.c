/* A library with a constructor and a destructor, in whichever form the test chooses. */
#include "marks.h"

#ifndef NAME
#define NAME "library"
#endif
#ifndef LINKAGE
#define LINKAGE static
#endif

void call_back(void) __attribute__((weak));

#ifndef BARE
__attribute__((constructor)) LINKAGE void construct(void) {
    MARK(NAME "-constructor");
    if (call_back)
        call_back();
}

__attribute__((destructor)) LINKAGE void destruct(void) {
    MARK(NAME "-destructor");
}
#endif

void work(void) {
    MARK(NAME "-work");
}
