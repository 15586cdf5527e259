// A masked move touches its active elements only, lowest first.
// needs: avx2
#include "arena.h"

const int mask[8] = {-1, 0, 1, INT32_MIN, 0, 0, 0, -1};
const char byte_mask[16] = {0, -1, 1, 0, 0, 0, 0, -128, 0, 0, 0, 0, 0, 0, 0, -1};

int main(void) {
    RUN("vmovdqu mask(%rip), %ymm1; vmaskmovps 8(%rdi), %ymm1, %ymm1");
    reads(4, 8), reads(4, 20), reads(4, 36);
    RUN("vmovdqu mask(%rip), %ymm12; vpmaskmovq %ymm0, %ymm12, (%rdi); vpmaskmovd %xmm0, %xmm12, 64(%rdi)");
    writes(8, 8), writes(8, 24), writes(4, 64), writes(4, 76);
    RUN("vpxor %ymm1, %ymm1, %ymm1; vmaskmovpd (%rdi), %ymm1, %ymm0; xor %eax, %eax\n"
        "vmaskmovps %ymm0, %ymm1, (%rax)");
    RUN("movdqu byte_mask(%rip), %xmm1; maskmovdqu %xmm1, %xmm0; add $32, %rdi; vmaskmovdqu %xmm1, %xmm0");
    writes(1, 1), writes(1, 7), writes(1, 15), writes(1, 33), writes(1, 39), writes(1, 47);
    RUN("movq byte_mask(%rip), %mm1; maskmovq %mm1, %mm0; emms");
    writes(1, 1), writes(1, 7);
    guard(0x2000, PROT_NONE);
    RUN("vmovdqu mask(%rip), %ymm1; vmaskmovps 0x2000 - 16(%rdi), %ymm1, %ymm0");
    faults(), reads(4, 0x1ff0), reads(4, 0x1ffc), reads(4, 0x200c);
}
