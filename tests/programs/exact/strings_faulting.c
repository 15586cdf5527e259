// A string instruction that faults half-way counts each element once, on its own side of the handler.
#include "arena.h"

int main(void) {
    guard(0x2000, PROT_NONE);
    RUN("add $0x2000 - 16, %rdi; mov $4, %ecx; rep stosq");
    writes(8, 0x1ff0), writes(8, 0x1ff8), faults(), writes(8, 0x2000), writes(8, 0x2008);

    guard(0x2000, PROT_READ);
    RUN("mov %rdi, %rsi; add $0x2000 - 4, %rdi; mov $2, %ecx; rep movsl");
    reads(4, 0), writes(4, 0x1ffc), faults(), reads(4, 4), writes(4, 0x2000);

    guard(0x2000, PROT_NONE);
    RUN("lea 0x3000(%rdi), %rsi; add $64, %rdi; mov $2, %ecx; std; repe cmpsb; cld");
    reads(1, 0x3000), reads(1, 64), faults(), reads(1, 0x2fff), reads(1, 63);

    guard(0x2000, PROT_NONE);
    RUN("movb $1, (%rdi); add $0x2000, %rdi; mov $2, %ecx; rep stosb");
    writes(1, 0), faults(), writes(1, 0x2000), writes(1, 0x2001);
}
