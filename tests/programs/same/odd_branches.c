// Return addresses are the original ones, and calls, returns and jumps may be used in unusual ways.
// builds: no-pie
#include "check.h"

#define RETURNS_42(name, code) \
    long name(void);           \
    __asm__(FUNCTION(name) code END(name))

RETURNS_42(own_pc, "call 1f; 1: pop %rax; lea 1b - 42(%rip), %rdx; sub %rdx, %rax; ret");
RETURNS_42(inline_data, "call 1f; .quad 42; 1: pop %rax; mov (%rax), %rax; ret");
RETURNS_42(skipping_return, "call 1f; ud2; mov $42, %eax; ret; 1: addq $2, (%rsp); ret");
RETURNS_42(retpoline,
           "lea 3f(%rip), %r11; call 2f; 1: pause; jmp 1b; 2: mov %r11, (%rsp); ret; 3: mov $42, %eax; ret");
RETURNS_42(popping_return, "push $42; push $0; call 1f; ret; 1: mov 16(%rsp), %rax; ret $16");
RETURNS_42(two_frames_up, "call 1f; ret; 1: call 2f; ud2; 2: pop %rax; mov $42, %eax; ret");
RETURNS_42(call_from_stack,
           "lea 1f(%rip), %rax; push %rax; call *(%rsp); pop %rdx; ret; 1: mov $42, %eax; ret");
RETURNS_42(call_from_red_zone,
           "lea 1f(%rip), %rax; mov %rax, -8(%rsp); call *-8(%rsp); ret; 1: mov $42, %eax; ret");
RETURNS_42(into_instruction, "jmp 1f + 2; 1: movabs $0x9090c30000002ab8, %rax; ud2");
RETURNS_42(past_prefix, "push $41; xor %eax, %eax; jz 1f; lock; 1: incq (%rsp); pop %rax; ret");
RETURNS_42(both_decodings,
           "xor %eax, %eax; 1: .byte 0xb1; 2: .byte 0x90; add $21, %eax; cmp $21, %eax; je 2b; ret");
RETURNS_42(counters, "xor %eax, %eax; movabs $1 << 32, %rcx; jrcxz 2f; jecxz 1f; ret\n"
                     "1: mov $50, %ecx; 3: inc %eax; cmp $42, %eax; loopne 3b; 2: ret");
RETURNS_42(
    prefixed,
    "lea 1f(%rip), %rax; notrack jmp *%rax; 1: endbr64; bnd call 2f; rep ret; 2: mov $42, %eax; bnd ret");

int main(void) {
    long (*const functions[])(void) = {own_pc,           inline_data,   skipping_return, retpoline,
                                       popping_return,   two_frames_up, call_from_stack, call_from_red_zone,
                                       into_instruction, past_prefix,   both_decodings,  counters,
                                       prefixed};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        CHECK(functions[i]() == 42 && functions[i]() == 42);
}
