// With alignment checks on, as the JVM has them to tell a 386 from a 486, only the program's accesses fault.
// times: exact
#include "check.h"

enum { ALIGNMENT_FLAG = 0x40000 };

long with_checks_on(long *cells);
extern char misaligned_load[];
// clang-format off
__asm__(FUNCTION(with_checks_on) "pushf; orl $0x40000, (%rsp); popf\n"
        "mov $300, %esi; 1: mov (%rdi), %rax; mov (%rdi, %rax, 8), %rax; call 2f; dec %esi; jnz 1b\n"
        "mov $39, %eax; syscall; misaligned_load: mov 1(%rdi), %eax\n"
        "pushf; mov (%rsp), %rax; andl $~0x40000, (%rsp); popf; 2: ret" END(with_checks_on));
// clang-format on

static volatile int faults;

static void skip_load(int number, siginfo_t *info, void *context) {
    faults += info->si_code == BUS_ADRALN && SAVED(context, RIP) == (greg_t)misaligned_load;
    SAVED(context, RIP) += 3;
}

int main(void) {
    long cells[2] = {0};
    handle(SIGBUS, skip_load, 0);
    CHECK(with_checks_on(cells) & ALIGNMENT_FLAG);
    CHECK(faults == 1);
}
