// One function with 20,000 branches, and one with 20,000 accesses and no branch.
// times: exact
#include "check.h"

long branchy(const char *cells), straight(const char *cells);
// clang-format off
__asm__(FUNCTION(branchy) "xor %eax, %eax\n"
        ".rept 20000; testb $1, (%rdi); jz 1f; inc %rax; 1: inc %rdi; .endr; ret" END(branchy));
__asm__(FUNCTION(straight) "xor %eax, %eax\n"
        ".rept 20000; movzbl (%rdi, %rax), %edx; lea 1(%rax, %rdx), %rax; .endr; ret" END(straight));
// clang-format on

int main(void) {
    static char cells[60000];
    for (size_t i = 0; i < sizeof cells; i++)
        cells[i] = (char)(i % 3);
    for (int round = 0; round < 5; round++)
        printf("%ld %ld\n", branchy(cells + round), straight(cells + round));
}
