// Each kind of fault shows the original pc, every register and the flags, and resumes with them intact.
// builds: no-pie static
// times: exact
#include "registers.h"

#define FAULTING(name, instruction)                                                                         \
    void name(void);                                                                                        \
    extern char name##_at[], name##_after[];                                                                \
    __asm__(FUNCTION(name) SAVE_REGISTERS "push $0x8d5; popf\n" FILL_REGISTERS "mov %rax, -8(%rsp)\n" #name \
                                          "_at:" instruction "\n" #name "_after:" STORE_REGISTERS(after)    \
                                              RESTORE_REGISTERS "ret" END(name))

greg_t after[FILLED_REGISTERS];
long zero;
static char *pc, *resume;
static int received;

FAULTING(load, "mov (%r11), %r11");
FAULTING(store, "mov %rcx, 8(%rax)");
FAULTING(update, "lock xadd %rax, (%rcx)");
FAULTING(copy, "rep movsb");
FAULTING(push, "push (%r11)");
FAULTING(pop, "popq (%rax)");
FAULTING(jump, "jmp *(%rax)");
FAULTING(call, "call *8(%r11)");
FAULTING(misaligned, "movaps 1(%rsp), %xmm0");
FAULTING(privileged, "hlt");
FAULTING(undefined, "ud2");
FAULTING(divide, "divq zero(%rip)");
FAULTING(breakpoint, "int3");

static void on_fault(int number, siginfo_t *info, void *context) {
    check_filled(&SAVED(context, R8), 0);
    CHECK(SAVED(context, RIP) == (greg_t)(number == SIGTRAP ? resume : pc));
    CHECK(number == SIGFPE || (SAVED(context, EFL) & ARITHMETIC_FLAGS) == ARITHMETIC_FLAGS);
    CHECK((number != SIGILL && number != SIGFPE) || info->si_addr == pc);
    printf("signal %d, code %d, trap %lld\n", number, info->si_code, SAVED(context, TRAPNO));
    SAVED(context, RIP) = (greg_t)resume;
    received = number;
}

static void provoke(void (*function)(void), char *at, char *next, int number) {
    pc = at, resume = next, received = 0;
    handle(number, on_fault, 0);
    function();
    CHECK(received == number);
    check_filled(after, 0);
}

#define PROVOKE(name, number) provoke(name, name##_at, name##_after, number)

int main(void) {
    PROVOKE(load, SIGSEGV);
    PROVOKE(store, SIGSEGV);
    PROVOKE(update, SIGSEGV);
    PROVOKE(copy, SIGSEGV);
    PROVOKE(push, SIGSEGV);
    PROVOKE(pop, SIGSEGV);
    PROVOKE(jump, SIGSEGV);
    PROVOKE(call, SIGSEGV);
    PROVOKE(misaligned, SIGSEGV);
    PROVOKE(privileged, SIGSEGV);
    PROVOKE(undefined, SIGILL);
    PROVOKE(divide, SIGFPE);
    PROVOKE(breakpoint, SIGTRAP);
}
