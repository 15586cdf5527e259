// enter pushes the frame pointer and, when nested, copies the enclosing frames' pointers.
#include "arena.h"

enum { TOP = 0x8000, FRAME = 0x9000 };
#define IN_FRAME(text) RUN("lea 0x8000(%rdi), %rsp; lea 0x9000(%rdi), %rbp\n" text)

int main(void) {
    IN_FRAME("enter $32, $0; push %rax; movb $1, -1(%rbp); leave");
    writes(8, TOP - 8), writes(8, TOP - 48), writes(1, TOP - 9), reads(8, TOP - 8);
    IN_FRAME("enter $0, $1; push %rax");
    writes(8, TOP - 8), writes(8, TOP - 16), writes(8, TOP - 24);
    IN_FRAME("enter $8, $3; push %rax");
    writes(8, TOP - 8), reads(8, FRAME - 8), writes(8, TOP - 16), reads(8, FRAME - 16), writes(8, TOP - 24);
    writes(8, TOP - 32), writes(8, TOP - 48);
}
