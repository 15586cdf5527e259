// Globals are reached relative to rip, whatever follows the displacement, or by absolute address.
// builds: O0 no-pie static static-pie
__attribute__((used, aligned(4096))) static char globals[1 << 20];
#define ARENA globals
#include "arena.h"

int main(void) {
    RUN("mov globals + 8(%rip), %r11; movb $1, globals + 1(%rip); movl $1, globals + 4(%rip)");
    reads(8, 8), writes(1, 1), writes(4, 4);
    RUN("pshufd $0, globals + 16(%rip), %xmm0; lock addw $300, globals + 2(%rip); push globals(%rip)");
    reads(16, 16), updates(2, 2), reads(8, 0);
    RUN("lea globals + 64(%rip), %rax; lea 1f(%rip), %rcx; mov %rcx, (%rax)\n"
        "jmp *globals + 64(%rip); ud2; 1:");
    writes(8, 64), reads(8, 64);
    for (int i = 0; i < 10; i++)
        CELL(int, 400 * i) = i, writes(4, 400 * i);
}
