// With the addr32 prefix an address wraps at 32 bits, also for strings, xlat and bit offsets.
// builds: no-pie
#define ARENA ((char *)0x70000000)
#include "arena.h"

#define DIRTY "movabs $0xabcd00000000, %rdx; add %rdx, %rdi\n"

int main(void) {
    RUN("movl $1, 0x70000010; addr32 mov 0x70000020, %eax");
    writes(4, 16), reads(4, 32);
    RUN(DIRTY "mov 8(%edi), %rax; mov $-1, %ecx; incb 20(%edi, %ecx, 4)\n"
              "mov $0xf0000000, %eax; movb $1, 0x80000007(%eax)");
    reads(8, 8), updates(1, 16), writes(1, 7);
    RUN(DIRTY "lea 64(%rdi), %rsi; lea 2(%rdx), %rcx; addr32 rep movsw; addr32 lodsb; movb $1, (%rsi)");
    reads(2, 64), writes(2, 0), reads(2, 66), writes(2, 2), reads(1, 68), writes(1, 69);
    RUN(DIRTY "mov %rdx, %rcx; addr32 rep stosb");
    RUN(DIRTY "mov %rdi, %rbx; mov $3, %eax; addr32 xlat; mov $-1, %eax; bt %eax, 64(%edi)");
    reads(1, 3), reads(4, 60);
}
