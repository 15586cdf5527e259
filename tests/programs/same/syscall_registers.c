// A system call leaves the next pc in rcx and the flags in r11, and keeps every register but those and rax.
#include "registers.h"

greg_t after[FILLED_REGISTERS];
void call_kernel(void);
extern char next[];
// clang-format off
__asm__(FUNCTION(call_kernel) SAVE_REGISTERS FILL_REGISTERS "push $0x8d5; popf\n"
        "mov $39, %eax; syscall; next:\n"
        STORE_REGISTERS(after) RESTORE_REGISTERS "ret" END(call_kernel));
// clang-format on

int main(void) {
    call_kernel();
    CHECK(after[REG_RAX] == getpid() && after[REG_RCX] == (greg_t)next);
    CHECK((after[REG_R11] & ARITHMETIC_FLAGS) == ARITHMETIC_FLAGS);
    for (int i = 0; i < FILLED_REGISTERS; i++)
        CHECK(i == REG_RAX || i == REG_RCX || i == REG_R11 || after[i] == after[0] + i);
}
