// A branch to memory that cannot run faults at the target; one whose stack is missing faults at the branch.
#include "check.h"

#include <setjmp.h>

void call_on_stack(void *stack), return_on_stack(void *stack);
extern char the_call[], the_return[];
__asm__(FUNCTION(call_on_stack) "mov %rdi, %rsp; the_call: call call_on_stack" END(call_on_stack));
__asm__(FUNCTION(return_on_stack) "mov %rdi, %rsp; the_return: ret" END(return_on_stack));

static sigjmp_buf out;
static char *pc, *address, *stack;
static char data[] = "\xc3";

static void on_fault(int number, siginfo_t *info, void *context) {
    pc = (char *)SAVED(context, RIP), stack = (char *)SAVED(context, RSP), address = info->si_addr;
    printf("code %d\n", info->si_code);
    siglongjmp(out, 1);
}

static void provoke(void *function, void *argument) {
    if (sigsetjmp(out, 1))
        return;
    ((void (*)(void *))function)(argument);
    CHECK(false);
}

int main(void) {
    char *pages = map_pages(2, READ_WRITE), *guard = pages + PAGE;
    use_alternate_stack();
    handle(SIGSEGV, on_fault, SA_ONSTACK);
    protect(guard, PROT_NONE);
    char *const targets[] = {NULL, data, pages, guard, (char *)0x700000000};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        provoke(targets[i], NULL);
        CHECK(pc == targets[i] && address == targets[i]);
    }
    provoke(call_on_stack, guard + 64);
    CHECK(pc == the_call && stack == guard + 64 && address == guard + 56);
    provoke(return_on_stack, guard);
    CHECK(pc == the_return && stack == guard && address == guard);
    provoke((void *)0x8000000000000000, NULL);

    memcpy(guard - 3, "\x90\xb8\x01", 3); /* nop, then a mov that runs into the guard page */
    protect(pages, PROT_READ | PROT_EXEC);
    provoke(guard - 3, NULL);
    CHECK(pc == guard - 2 && address == guard);
}
