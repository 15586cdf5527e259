/* How the runtime finds its way around the library, which is never relocated. */
#include "engine/replacements/common.h"

#include <sys/syscall.h>

uint64_t replacement_imports[IMPORT_COUNT] __attribute__((section(".data")));

REPLACEMENT(void, free_caches, int status) {
    if (replacement_imports[IMPORT_FREE_CXX])
        ((void (*)(void))replacement_imports[IMPORT_FREE_CXX])();
    if (replacement_imports[IMPORT_FREE_LIBC])
        ((void (*)(void))replacement_imports[IMPORT_FREE_LIBC])();
    call_kernel_with(SYS_exit_group, status);
    __builtin_trap();
}

/* A real return keeps the processor's predictor in step with the call. */
REPLACEMENT(void, only_return, void) {}

#define DISTANCE_TO(name) ".long replacement_" #name " - replacement_directory\n"
__asm__(".pushsection .rodata\n"
        ".balign 4\n"
        ".globl replacement_directory\n"
        ".hidden replacement_directory\n"
        "replacement_directory:\n" DISTANCE_TO(imports) DISTANCE_TO(free_caches) DISTANCE_TO(only_return)
            CHECK_STRING_ROUTINES(DISTANCE_TO) ".popsection\n");
