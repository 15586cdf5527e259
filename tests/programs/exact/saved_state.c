// Saving or restoring the processor's state is one access to the whole area, whose size varies with the CPU.
// needs: xsavec
#include "arena.h"

int main(void) {
    RUN("fxsave (%rdi); fxrstor (%rdi); fxsave64 512(%rdi)");
    writes(512, 0), reads(512, 0), writes(512, 512);
    RUN("mov $7, %eax; xor %edx, %edx; xsavec 0x1000(%rdi); xrstor 0x1000(%rdi)");
    writes(ANY_SIZE, 0x1000), reads(ANY_SIZE, 0x1000);
    RUN("mov $7, %eax; xor %edx, %edx; xsave 0x8000(%rdi); xrstor 0x8000(%rdi)");
    writes(ANY_SIZE, 0x8000), reads(ANY_SIZE, 0x8000);
}
