// One access for each element and operand, the source's first, in either direction, and none for a zero
// count.
// heavy: yes
#include "arena.h"

static void copies(int size, long from, long to, int count, int direction) {
    for (long i = 0; i < count; i++)
        reads(size, from + i * size * direction), writes(size, to + i * size * direction);
}

int main(void) {
    const int counts[] = {0, 1, 2, 4096};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        RUN_WITH(counts[i],
                 "mov %rsi, %rcx; lea 0x8000(%rdi), %rsi; rep movsb; movb $1, (%rdi, %rcx); mov (%rsi), %al");
        copies(1, 0x8000, 0, counts[i], 1), writes(1, counts[i]), reads(1, 0x8000 + counts[i]);
        RUN_WITH(counts[i],
                 "mov %rsi, %rcx; lea 0x20000(%rdi), %rsi; add $0x30000, %rdi; std; rep movsq; cld");
        copies(8, 0x20000, 0x30000, counts[i], -1);
    }
    RUN("add $64, %rdi; lea 64(%rdi), %rsi; std; stosw; stosw; lodsl; cmpsq; cld; scasb; movsl");
    writes(2, 64), writes(2, 62), reads(4, 128), reads(8, 124), reads(8, 60), reads(1, 52),
        copies(4, 116, 53, 1, 1);
    RUN("mov %rdi, %rsi; mov $2, %ecx; rep lodsq; mov $2, %ecx; repne stosl");
    reads(8, 0), reads(8, 8), writes(4, 0), writes(4, 4);

    CELL(char, 0x40003) = 'x';
    writes(1, 0x40003);
    CHECK(RUN("add $0x40000, %rdi; mov $'x', %al; mov $-1, %rcx; repne scasb; mov %rcx, %rax") == -5);
    reads(1, 0x40000), reads(1, 0x40001), reads(1, 0x40002), reads(1, 0x40003);
    CHECK(RUN("lea 0x40000(%rdi), %rsi; add $0x50000, %rdi; mov $9, %ecx; repe cmpsw; mov %rcx, %rax") == 7);
    reads(2, 0x40000), reads(2, 0x50000), reads(2, 0x40002), reads(2, 0x50002);
}
