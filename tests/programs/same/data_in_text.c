// Tables inside a function read back unchanged, whether or not they decode, and so does the code itself.
// builds: no-pie static-pie
#include "check.h"

const unsigned char *table_inside(void);
// clang-format off
__asm__(FUNCTION(table_inside) ".cfi_startproc; lea 1f(%rip), %rax; test %rax, %rax; jnz 2f\n"
        "1: .rept 16; .byte 0x48, 0x8b, 0x07, 0x8b, 0x04, 0x24; .endr; .fill 32, 1, 0x06\n"
        "2: ret; .cfi_endproc" END(table_inside));
// clang-format on

static unsigned checksum(const unsigned char *bytes, size_t size) {
    unsigned sum = 0;
    while (size--)
        sum = sum * 31 + *bytes++;
    return sum;
}

int main(void) {
    printf("%x %x\n", checksum(table_inside(), 128), checksum((const void *)main, 32));
}
