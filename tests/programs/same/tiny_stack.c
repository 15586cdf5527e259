// Code runs on a 16-byte stack, and with no stack at all, through new code, system calls and signals.
// times: exact
#include "check.h"

volatile int ticks;
long saved;

void on_stack(char *top), without_stack(void);
// clang-format off
__asm__(FUNCTION(on_stack) "xchg %rdi, %rsp; push %rdi\n"
        "1: lea leaf(%rip), %rax; call *%rax; cmpl $100, ticks(%rip); jb 1b; pop %rsp; ret" END(on_stack)
        FUNCTION(leaf) "mov $39, %eax; syscall; ret" END(leaf));
__asm__(FUNCTION(without_stack) "mov %rsp, saved(%rip); mov $1, %esp\n"
        "lea counting(%rip), %rax; jmp *%rax" END(without_stack)
        FUNCTION(counting) "1: inc %rsp; mov $39, %eax; syscall; cmpl $200, ticks(%rip); jb 1b\n"
        "mov saved(%rip), %rsp; ret" END(counting));
// clang-format on

static void tick(int number, siginfo_t *info, void *context) {
    ticks++;
}

int main(void) {
    char *pages = map_pages(2, READ_WRITE);
    protect(pages, PROT_NONE);
    use_alternate_stack();
    handle(SIGALRM, tick, SA_ONSTACK);
    set_timer(ITIMER_REAL, 200);
    on_stack(pages + PAGE + 16);
    without_stack();
}
