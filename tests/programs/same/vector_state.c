// Vector registers and the rounding mode survive handlers, system calls, new code and full logs.
// needs: avx2
// times: exact
// heavy: yes
#include "check.h"

#include <xmmintrin.h>

enum { DEFAULT_MXCSR = 0x1f80, ROUND_DOWN = 0x2000 };
unsigned char before[16][32], after[16][32];
volatile int ticks;

#define EACH_VECTOR ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"

void hold_vectors(void);
// clang-format off
__asm__(FUNCTION(hold_vectors) EACH_VECTOR "vmovdqu before + 32 * \\n(%rip), %ymm\\n; .endr\n"
        "1: mov $39, %eax; syscall; lea 2f(%rip), %rax; call *%rax\n"
        "cmpl $200, ticks(%rip); jb 1b\n" EACH_VECTOR
        "vmovdqu %ymm\\n, after + 32 * \\n(%rip); .endr; ret" END(hold_vectors)
        "2: mov $5000, %ecx; 3: rdtsc; movzbl %al, %eax; mov -256(%rsp, %rax), %al; loop 3b; ret");
// clang-format on

static void clobber(int number, siginfo_t *info, void *context) {
    CHECK(_mm_getcsr() == DEFAULT_MXCSR);
    __asm__ volatile("vzeroall");
    ticks++;
}

int main(void) {
    for (size_t i = 0; i < sizeof before; i++)
        before[i / 32][i % 32] = i % 251;
    _mm_setcsr(DEFAULT_MXCSR | ROUND_DOWN);
    handle(SIGALRM, clobber, 0);
    set_timer(ITIMER_REAL, 200);
    hold_vectors();
    CHECK(memcmp(before, after, sizeof before) == 0 && _mm_getcsr() == (DEFAULT_MXCSR | ROUND_DOWN));
}
