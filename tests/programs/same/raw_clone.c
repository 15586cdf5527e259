// A thread made by the bare system call, without TLS, starts with its creator's registers and its own stack.
// builds: static
#include "registers.h"

#include <linux/futex.h>

greg_t in_child[FILLED_REGISTERS];
char *child_stack;
volatile int running = 1;
long stores;

void spawn(char *stack, long flags);
// clang-format off
__asm__(FUNCTION(spawn) SAVE_REGISTERS "push %rdi; push %rsi\n" FILL_REGISTERS
        "pop %rdi; pop %rsi; lea running(%rip), %r10; mov $56, %eax; syscall; test %rax, %rax; jz 1f\n"
        RESTORE_REGISTERS "ret\n"
        "1:" STORE_REGISTERS(in_child) "mov %rsp, child_stack(%rip)\n"
        "mov $1000000, %ecx; 2: incq stores(%rip); loop 2b; mov $60, %eax\n"
        "xor %edi, %edi; syscall" END(spawn));
// clang-format on

int main(void) {
    const long flags =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
    char *stack = map_pages(1, READ_WRITE) + 64;
    spawn(stack, flags);
    churn();
    while (running)
        syscall(SYS_futex, &running, FUTEX_WAIT, 1, NULL);
    CHECK(stores == 1000000 && child_stack == stack);
    CHECK(in_child[REG_RSI] == (greg_t)stack && in_child[REG_RDI] == flags &&
          in_child[REG_R10] == (greg_t)&running);
    const int kept[] = {REG_R9, REG_R12, REG_R13, REG_R14, REG_R15, REG_RBP, REG_RBX, REG_RDX};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        CHECK(in_child[kept[i]] == in_child[REG_R8] + kept[i]);
}
