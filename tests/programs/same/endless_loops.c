// A signal gets into every shape of endless loop, even one that touches no memory.
#include "check.h"

#include <setjmp.h>

void to_itself(void), conditional(void), indirect(void), by_return(void), ping(void), counted(void);
__asm__(FUNCTION(to_itself) "1: jmp 1b" END(to_itself));
__asm__(FUNCTION(conditional) "xor %eax, %eax; 1: jz 2f; ret; 2: jz 1b; ret" END(conditional));
__asm__(FUNCTION(indirect) "lea 1f(%rip), %rax; 1: jmp *%rax" END(indirect));
__asm__(FUNCTION(by_return) "lea 1f(%rip), %rax; 1: push %rax; ret" END(by_return));
__asm__(FUNCTION(ping) "jmp pong" END(ping) FUNCTION(pong) "jmp ping" END(pong));
__asm__(FUNCTION(counted) "xor %ecx, %ecx; 1: loop 1b; ret" END(counted));
void by_call(void);
__asm__(FUNCTION(by_call) "push %rax; 1: pop %rax; call 1b" END(by_call));

static sigjmp_buf out;

static void leave(int number, siginfo_t *info, void *context) {
    siglongjmp(out, 1);
}

static void escape_from(void (*loop)(void)) {
    if (sigsetjmp(out, 1))
        return;
    ualarm(20000, 0);
    loop();
    CHECK(false);
}

int main(void) {
    void (*const loops[])(void) = {to_itself, conditional, indirect, by_return, ping, counted, by_call};
    handle(SIGALRM, leave, 0);
    for (size_t i = 0; i < COUNT_OF(loops); i++)
        escape_from(loops[i]);
}
