// Timer signals that interrupt loops, calls and indirect jumps see the program's own pc, registers and flags.
// builds: no-pie
// times: exact
// heavy: yes
#include "registers.h"

void spin(void);
extern char spin_loop[], spin_done[];
greg_t after[FILLED_REGISTERS];
volatile int ticks;
void *volatile next;

// clang-format off
__asm__(FUNCTION(spin) SAVE_REGISTERS FILL_REGISTERS "push $0xcd5; popf\n"
        "spin_loop: mov %r11, -64(%rsp); call 1f; call *callee(%rip); jmp *next(%rip)\n"
        "1: mov %rax, -32(%rsp); mov -32(%rsp), %rax; ret\n"
        "spin_done: cld\n" STORE_REGISTERS(after) RESTORE_REGISTERS "ret" END(spin)
        ".data; callee: .quad 1b; .text");
// clang-format on

static void tick(int number, siginfo_t *info, void *context) {
    const long flags = ARITHMETIC_FLAGS | DIRECTION_FLAG;
    CHECK(!(__builtin_ia32_readeflags_u64() & DIRECTION_FLAG));
    if (SAVED(context, RIP) < (greg_t)spin_loop || SAVED(context, RIP) >= (greg_t)spin_done)
        return;
    check_filled(&SAVED(context, R8), 0);
    CHECK((SAVED(context, EFL) & flags) == flags);
    if (++ticks == 1000)
        next = spin_done;
}

int main(void) {
    next = spin_loop;
    handle(SIGALRM, tick, 0);
    set_timer(ITIMER_REAL, 100);
    spin();
    check_filled(after, 0);
}
