// Every combination of flags and every register survives each kind of branch, a loop and an atomic.
// times: exact
#include "registers.h"

greg_t after[FILLED_REGISTERS];
long cell;

long carry_flags(long flags);
// clang-format off
__asm__(FUNCTION(carry_flags) SAVE_REGISTERS "push %rdi; popf\n" FILL_REGISTERS
        "call leaf; call *leaf_pointer(%rip); jmp *label_pointer(%rip)\n"
        "1: xchg %rax, cell(%rip); xchg %rax, cell(%rip)\n"
        "push %rcx; mov $3000, %ecx; 2: mov %rcx, cell(%rip); loop 2b; rep stosb; shl %cl, %rax; pop %rcx\n"
        STORE_REGISTERS(after) "mov $39, %eax; syscall; pushf; pop %rax\n"
        "cld\n" RESTORE_REGISTERS "ret" END(carry_flags)
        FUNCTION(leaf) "ret" END(leaf) ".data; leaf_pointer: .quad leaf; label_pointer: .quad 1b; .text");
// clang-format on

int main(void) {
    const long all = ARITHMETIC_FLAGS | DIRECTION_FLAG;
    for (long flags = all; flags; flags = (flags - 1) & all) {
        CHECK((carry_flags(flags) & all) == flags);
        check_filled(after, 0);
    }
}
