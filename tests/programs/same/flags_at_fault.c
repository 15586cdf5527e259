// A fault at a function's start shows the caller's flags, even though the function would never read them.
#include "check.h"

enum { STATUS_FLAGS = 0x8d5 };

void load_under_flags(const char *address, uint64_t flags);
// clang-format off
__asm__(FUNCTION(load_under_flags) "push %rsi; popfq; call load; ret" END(load_under_flags)
        FUNCTION(load) "mov (%rdi), %al; xor %eax, %eax; ret" END(load));
// clang-format on

static char *page;
static volatile uint64_t seen;

static void on_fault(int number, siginfo_t *info, void *context) {
    seen = (uint64_t)SAVED(context, EFL) & STATUS_FLAGS;
    protect(page, PROT_READ);
}

int main(void) {
    page = map_pages(1, PROT_NONE);
    handle(SIGSEGV, on_fault, 0);
    for (uint64_t flags = 0; flags <= STATUS_FLAGS; flags++) {
        if (flags & ~STATUS_FLAGS)
            continue;
        protect(page, PROT_NONE);
        load_under_flags(page, flags | 0x202);
        CHECK(seen == flags);
    }
}
