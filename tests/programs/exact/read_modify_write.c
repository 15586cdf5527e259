// An update is a read and then a write, locked or not, even when it changes nothing.
// needs: cx16
#include "arena.h"

int main(void) {
    RUN("incb (%rdi); notw 2(%rdi); addl $0, 4(%rdi); negq 8(%rdi); xor %ecx, %ecx; shll %cl, 16(%rdi)");
    updates(1, 0), updates(2, 2), updates(4, 4), updates(8, 8), updates(4, 16);
    RUN("lock orl $1, (%rdi); lock xadd %rax, 8(%rdi); xchg %cl, 16(%rdi); shld $3, %rax, 24(%rdi)");
    updates(4, 0), updates(8, 8), updates(1, 16), updates(8, 24);
    RUN("mov %rdi, %r11; xchg %r11, 64(%r11); mov %rdi, %rax; lock xadd %rax, 72(%rax)");
    updates(8, 64), updates(8, 72);
    CHECK(RUN("mov $5, %eax; mov $7, %ecx; lock cmpxchg %ecx, 128(%rdi); lock cmpxchg %ecx, 128(%rdi)\n"
              "cmpxchg %ecx, 128(%rdi)") == 7);
    updates(4, 128), updates(4, 128), updates(4, 128);
    CHECK(
        RUN("mov $1, %eax; mov $2, %ebx; mov $3, %ecx; lock cmpxchg16b 256(%rdi); lock cmpxchg16b 256(%rdi)\n"
            "cmpxchg8b 256(%rdi); mov 264(%rdi), %rax") == 3);
    updates(16, 256), updates(16, 256), updates(8, 256), reads(8, 264);
}
