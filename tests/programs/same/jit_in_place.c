// Writable code changes with no system call: as a whole, behind a direct branch, by read(), and by itself.
#include "check.h"

int main(void) {
    char *code = map_pages(2, READ_WRITE | PROT_EXEC);
    memcpy(code + 64, "\xe8\xbb\xff\xff\xff\xc3", 6); /* call code; ret */
    memcpy(code + 80, "\xeb\xae", 2);                 /* jmp code */
    for (int round = 0; round < 100; round++) {
        write_constant_function(code, round);
        CHECK(call_code(code + 80) == round && call_code(code + 64) == round && call_code(code) == round);
    }

    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], "\x07", 1) == 1 && read(ends[0], code + 1, 1) == 1);
    CHECK(call_code(code) == 7);

    char *straddling = code + PAGE - 3;
    for (int round = 0; round < 3; round++) {
        write_constant_function(straddling, round << 24);
        CHECK(call_code(straddling) == round << 24);
    }

    memcpy(code + 128, "\xfe\x05\x03\x00\x00\x00\xeb\x00", 8); /* incb the immediate below; jmp .+2 */
    write_constant_function(code + 136, 0);
    for (int round = 1; round < 10; round++)
        CHECK(call_code(code + 128) == round);
}
