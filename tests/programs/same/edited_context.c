// What a handler writes into its context takes effect: registers, flags, vector registers and the mask.
#include "registers.h"

greg_t after[FILLED_REGISTERS];
long vector_after;
bool carry_after;

void trap(void);
// clang-format off
__asm__(FUNCTION(trap) SAVE_REGISTERS FILL_REGISTERS "clc; pxor %xmm3, %xmm3; ud2\n"
        "setc carry_after(%rip); movq %xmm3, vector_after(%rip)\n" STORE_REGISTERS(after) RESTORE_REGISTERS
        "ret" END(trap));
// clang-format on

static void edit(int number, siginfo_t *info, void *pointer) {
    ucontext_t *context = pointer;
    for (int i = 0; i < FILLED_REGISTERS; i++)
        context->uc_mcontext.gregs[i] += 100;
    SAVED(context, RIP) += 2;
    SAVED(context, EFL) |= 1;
    context->uc_mcontext.fpregs->_xmm[3].element[0] = 42;
    sigaddset(&context->uc_sigmask, SIGUSR2);
}

int main(void) {
    handle(SIGILL, edit, 0);
    trap();
    check_filled(after, 100);
    CHECK(carry_after && vector_after == 42 && is_blocked(SIGUSR2));
}
