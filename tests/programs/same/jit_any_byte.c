// A change to any one byte of writable code is seen, whatever the code's length, and disturbs no register.
#include "check.h"

enum { LONGEST = 40, COMPLEMENT_CARRY = 0xf5, NOTHING = 0x90 };

int main(void) {
    unsigned char *code = (unsigned char *)map_pages(1, READ_WRITE | PROT_EXEC);
    int (*function)(int, int, int, int) = (int (*)(int, int, int, int))code;
    memcpy(code, "\x31\xc0\xeb\x00", 4); /* xor eax, eax; jmp .+2 */
    for (int length = 1; length <= LONGEST; length++) {
        memset(code + 4, COMPLEMENT_CARRY, (size_t)length);
        memcpy(code + 4 + length, "\xeb\x00\x11\xd0\x01\xc8\xc3",
               7); /* jmp .+2; adc eax, edx; add eax, ecx */
        for (int changed = 0; changed < length; changed++) {
            CHECK(function(0, 0, 10, 100) == 110 + length % 2);
            code[4 + changed] = NOTHING;
            CHECK(function(0, 0, 10, 100) == 111 - length % 2);
            code[4 + changed] = COMPLEMENT_CARRY;
        }
    }
}
