// Address arithmetic, hints and the kernel's copies are not accesses; unused and unchosen loads are.
// needs: clflushopt
#include "arena.h"

int main(void) {
    RUN("lea 8(%rdi), %rax; nopl (%rdi); nopw 8(%rdi, %rsi); prefetcht0 (%rdi)\n"
        "prefetchnta (%rdi); prefetchw (%rdi)");
    RUN("clflush (%rdi); clflushopt (%rdi); mfence; .byte 0x0f, 0x1c, 0x07; .byte 0x0f, 0x19, 0x07");
    CHECK(read(open("/dev/zero", O_RDONLY), ARENA, 100) == 100);
    RUN("xor %eax, %eax; cmovnz (%rdi), %rax; cmovz 8(%rdi), %eax");
    reads(8, 0), reads(4, 8);
    RUN("mov 16(%rdi), %rax; mov 16(%rdi), %rax; xor %eax, %eax");
    reads(8, 16), reads(8, 16);
}
