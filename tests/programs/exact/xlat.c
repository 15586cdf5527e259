// xlat indexes by al alone, unsigned, before it overwrites it.
#include "arena.h"

int main(void) {
    CELL(char, 100 + 0xf0) = 5;
    writes(1, 100 + 0xf0);
    CHECK(RUN("lea 100(%rdi), %rbx; mov $0x12f0, %eax; xlat; xlat; movb $1, (%rdi, %rax)") == 0x1200);
    reads(1, 100 + 0xf0), reads(1, 105), writes(1, 0x1200);
}
