// Generated code is decoded as it was when it ran, in a mapping and in .bss.
#include "arena.h"

static char in_bss[PAGE] __attribute__((aligned(PAGE)));

static void generate_and_run(char *code) {
    for (int round = 0; round < 6; round++) {
        const char load[] = {(char)0x8b, 0x47, (char)round, (char)0xc3};  /* mov round(%rdi), %eax; ret */
        const char store[] = {(char)0x88, 0x47, (char)round, (char)0xc3}; /* mov %al, round(%rdi); ret */
        memcpy(code, round % 3 ? load : store, sizeof load);
        RUN_WITH(code, "call *%rsi");
        round % 3 ? reads(4, round) : writes(1, round);
    }
}

int main(void) {
    protect(in_bss, READ_WRITE | PROT_EXEC);
    generate_and_run(in_bss);
    generate_and_run(map_pages(1, READ_WRITE | PROT_EXEC));
}
