// Code on the stack changes its own next instruction, through the stack pointer.
// flags: -z execstack
#include "check.h"

int main(void) {
    char code[32];
    /* mov %rsp, %rdx; lea the immediate below, %rsp; incb (%rsp); mov $0, %eax; mov %rdx, %rsp; ret */
    memcpy(code, "\x48\x89\xe2\x48\x8d\x25\x04\x00\x00\x00\xfe\x04\x24\xb8\0\0\0\0\x48\x89\xd4\xc3", 22);
    for (int round = 1; round < 10; round++) {
        __asm__ volatile("" : : "r"(code) : "memory");
        CHECK(call_code(code) == round);
    }
}
