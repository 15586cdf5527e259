// Mask registers select elements of moves, gathers and scatters; compress and expand pack them.
// needs: avx512f avx512bw avx512vl
#include "arena.h"

const int indices[16] = {9, 1, -2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 20};
#define MASK(bits) "movabs $" #bits ", %rax; kmovq %rax, %k1; vmovdqu32 indices(%rip), %zmm17\n"

int main(void) {
    RUN("vmovdqu64 64(%rdi), %zmm31; vmovdqu8 %zmm0, 1(%rdi); kmovw %k1, (%rdi)\n"
        "vpaddd 8(%rdi){1to16}, %zmm0, %zmm0");
    reads(64, 64), writes(64, 1), writes(2, 0), reads(4, 8);
    RUN(MASK(0x8000000000000005) "vmovdqu8 128(%rdi), %zmm0{%k1}{z}; vmovdqu32 %ymm0, 32(%rdi){%k1}");
    reads(1, 128), reads(1, 130), reads(1, 191), writes(4, 32), writes(4, 40);
    RUN(MASK(0x8005) "vpgatherdd 64(%rdi, %zmm17, 4), %zmm0{%k1}");
    reads(4, 100), reads(4, 56), reads(4, 144);
    RUN(MASK(0x86) "vpscatterdq %zmm0, 64(%rdi, %ymm17, 8){%k1}");
    writes(8, 72), writes(8, 48), writes(8, 120);
    RUN(MASK(0x110) "vpcompressd %zmm0, 8(%rdi){%k1}; vpexpandq (%rdi), %zmm0{%k1}");
    writes(4, 8), writes(4, 12), reads(8, 0);
    RUN(MASK(
        6) "vpmovqb %zmm0, (%rdi){%k1}; vpcmpeqb (%rdi), %ymm16, %k2{%k1}; vpbroadcastd 4(%rdi), %zmm0{%k1}");
    writes(1, 1), writes(1, 2), reads(1, 1), reads(1, 2), reads(4, 4);
    RUN(MASK(0) "vmovdqu8 %zmm0, (%rdi){%k1}; vpaddd (%rdi){1to16}, %zmm0, %zmm0{%k1}");
}
