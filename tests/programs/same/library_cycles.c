// Two libraries take turns at one address, with constructors and TLS; one is also loaded twice at once.
// libraries: first second
#include "check.h"

#ifdef LIBRARY
static __thread int calls;

__attribute__((constructor)) static void loaded(void) {
    calls = 10 * LIBRARY;
}

int identify(void) {
    return LIBRARY + calls++;
}
#else
#include <dlfcn.h>

static int identify_in(void *library) {
    CHECK(library);
    return call_code(dlsym(library, "identify"));
}

int main(void) {
    for (int round = 0; round < 40; round++) {
        void *library = dlopen(round % 2 ? "libsecond.so" : "libfirst.so", RTLD_NOW);
        CHECK(identify_in(library) == (round % 2 ? 22 : 11));
        CHECK(dlclose(library) == 0);
    }
    void *one = dlopen("libfirst.so", RTLD_LAZY), *other = dlmopen(LM_ID_NEWLM, "libfirst.so", RTLD_LAZY);
    CHECK(identify_in(one) == 11 && identify_in(other) == 11 && identify_in(one) == 12);
}
#endif
