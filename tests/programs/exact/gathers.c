// A gather reads its active elements, lowest first, by signed indices; inactive ones may point anywhere.
// needs: avx2
#include "arena.h"

const int alternate[8] = {-1, 0, -1, 0, -1, 0, -1, 0};
const int narrow[8] = {5, INT32_MAX, -3, INT32_MIN, 5, 1 << 30, 0, 1 << 29}, small[4] = {3, -1, 2, 9};
const long wide[4] = {7, -2, 0, 1};
const int across_pages[4] = {0x1000, 0x1008, 0x2000, 0x1010};

#define ALL "vpcmpeqd %ymm2, %ymm2, %ymm2\n"

int main(void) {
    RUN("vmovdqu narrow(%rip), %ymm1; vmovdqu alternate(%rip), %ymm2\n"
        "vpgatherdd %ymm2, 100(%rdi, %ymm1, 4), %ymm0");
    reads(4, 120), reads(4, 88), reads(4, 120), reads(4, 100);
    RUN(ALL "vmovdqu small(%rip), %xmm15; mov %rdi, %r11; vgatherdpd %ymm2, 64(%r11, %xmm15, 8), %ymm0");
    reads(8, 88), reads(8, 56), reads(8, 80), reads(8, 136);
    RUN(ALL "vmovdqu small(%rip), %xmm1; vpgatherdq %xmm2, 64(%rdi, %xmm1, 1), %xmm0");
    reads(8, 67), reads(8, 63);
    RUN(ALL "vmovdqu wide(%rip), %ymm1; vpgatherqd %xmm2, 64(%rdi, %ymm1, 2), %xmm0");
    reads(4, 78), reads(4, 60), reads(4, 64), reads(4, 66);
    RUN(ALL "vmovdqu wide(%rip), %xmm1; vgatherqps %xmm2, 64(%rdi, %xmm1, 2), %xmm0");
    reads(4, 78), reads(4, 60);
    RUN(ALL "vmovq %rdi, %xmm4; vpbroadcastq %xmm4, %xmm4; vpgatherqq %xmm2, 8(, %xmm4, 1), %xmm0");
    reads(8, 8), reads(8, 8);
    RUN(ALL
        "vmovdqu wide(%rip), %xmm1; vpxor %xmm2, %xmm2, %xmm2; vpgatherqq %xmm2, (%rdi, %xmm1, 1), %xmm0");

    guard(0x2000, PROT_NONE);
    CELL(int, 0x1000) = 0, writes(4, 0x1000); /* so that the kernel has no fault of its own to serve */
    RUN(ALL "vmovdqu across_pages(%rip), %xmm1; vpgatherdd %xmm2, (%rdi, %xmm1, 1), %xmm0");
    reads(4, 0x1000), reads(4, 0x1008), faults(), reads(4, 0x2000), reads(4, 0x1010);
}
