// Loads and stores of every width, whose size is the memory operand's and not the register's.
// needs: avx2 bmi2 movbe f16c
#include "arena.h"

int main(void) {
    RUN("mov (%rdi), %ah; mov 2(%rdi), %r11w; mov 4(%rdi), %ecx; mov 8(%rdi), %rax");
    reads(1, 0), reads(2, 2), reads(4, 4), reads(8, 8);
    RUN("movb $1, 1(%rdi); movw $1, 3(%rdi); movl $1, 5(%rdi); movq $1, 4093(%rdi); sete 9(%rdi)");
    writes(1, 1), writes(2, 3), writes(4, 5), writes(8, 4093), writes(1, 9);
    RUN("movzbq (%rdi), %rax; movswl (%rdi), %eax; movslq (%rdi), %rax\n"
        "movbe (%rdi), %ax; crc32b (%rdi), %eax");
    reads(1, 0), reads(2, 0), reads(4, 0), reads(2, 0), reads(1, 0);
    RUN("cmpb $0, (%rdi); test %eax, (%rdi); mulq (%rdi); imul $3, (%rdi), %ax; mulx (%rdi), %eax, %ecx");
    reads(1, 0), reads(4, 0), reads(8, 0), reads(2, 0), reads(4, 0);
    RUN("movss (%rdi), %xmm0; movhps (%rdi), %xmm0; movups 1(%rdi), %xmm0; vmovdqu 63(%rdi), %ymm9");
    reads(4, 0), reads(8, 0), reads(16, 1), reads(32, 63);
    RUN("vpbroadcastb (%rdi), %ymm0; vpmovzxbq (%rdi), %ymm0\n"
        "pinsrw $1, (%rdi), %xmm0; cvtps2pd (%rdi), %xmm0");
    reads(1, 0), reads(4, 0), reads(2, 0), reads(8, 0);
    RUN("pextrb $1, %xmm0, (%rdi); vextracti128 $1, %ymm0, (%rdi); vcvtps2ph $0, %xmm0, (%rdi)");
    writes(1, 0), writes(16, 0), writes(8, 0);
    RUN("movnti %eax, (%rdi); vmovntdq %ymm0, 32(%rdi); movq %mm0, (%rdi); emms; mov %ds, (%rdi)");
    writes(4, 0), writes(32, 32), writes(8, 0), writes(2, 0);
}
