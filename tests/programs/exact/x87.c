// x87 operands and environments, and MXCSR.
#include "arena.h"

int main(void) {
    RUN("flds (%rdi); faddl 8(%rdi); fiadds 16(%rdi); fsts (%rdi); fstpt 32(%rdi)\n"
        "fldt 32(%rdi); fistpq 48(%rdi)");
    reads(4, 0), reads(8, 8), reads(2, 16), writes(4, 0), writes(10, 32), reads(10, 32), writes(8, 48);
    RUN("fbld (%rdi); fbstp (%rdi); fnstcw 64(%rdi); fldcw 64(%rdi); fnstsw 66(%rdi)\n"
        "stmxcsr 68(%rdi); ldmxcsr 68(%rdi)");
    reads(10, 0), writes(10, 0), writes(2, 64), reads(2, 64), writes(2, 66), writes(4, 68), reads(4, 68);
    RUN("fnstenv 128(%rdi); fldenv 128(%rdi); fnsave 256(%rdi); frstor 256(%rdi)");
    writes(28, 128), reads(28, 128), writes(108, 256), reads(108, 256);
}
