// Runs what tests/cli/random_code.py generated. With an argument it runs the twin and lists its accesses;
// without, it runs the plain code under a timer. Both print a checksum of the registers that they saw.
#include "registers.h"

enum { ROUNDS = 6, PROBE_LENGTH = 8, NOTES_PAGES = 1 << 14 };
static const uint64_t start = 0x135700000000, size = (1L << 38) + (1 << 20);

struct note {
    uint64_t address;
    uint32_t site;
    uint16_t kind, size;
} * notes_end;
uint64_t middle, registers[FILLED_REGISTERS], real_stack;
static volatile uint64_t checksum;

void plain(void), twin(void), enter_arena(void (*code)(void), uint64_t stack);
// clang-format off
__asm__(FUNCTION(enter_arena) SAVE_REGISTERS "mov %rsp, real_stack(%rip); mov %rsi, %rsp; jmp *%rdi\n"
        ".globl leave_arena\n"
        "leave_arena: mov real_stack(%rip), %rsp\n" RESTORE_REGISTERS "ret" END(enter_arena));
// clang-format on

static void fold(uint64_t value) {
    checksum = (checksum ^ value) * 0x9e3779b97f4a7c15 + (checksum >> 29);
}

static void probe(int number, siginfo_t *info, void *context) {
    CHECK((uintptr_t)info->si_addr <= 1);
    for (int i = 0; i <= REG_RSP; i++)
        fold((&SAVED(context, R8))[i]);
    if (info->si_addr)
        fold(SAVED(context, EFL) & ARITHMETIC_FLAGS & ~0x10); /* logic leaves AF undefined */
    SAVED(context, RIP) += PROBE_LENGTH;
}

static void tick(int number, siginfo_t *info, void *context) {}

int main(int count, char **arguments) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    skip_unless(mmap((void *)start, size, READ_WRITE, flags, -1, 0) == (void *)start);
    madvise((void *)start, size, MADV_NOHUGEPAGE);
    middle = start + (1L << 37);
    const struct note *notes = notes_end = (struct note *)map_pages(NOTES_PAGES, READ_WRITE);
    use_alternate_stack();
    handle(SIGSEGV, probe, SA_ONSTACK);
    handle(SIGALRM, tick, SA_ONSTACK | SA_RESTART);
    set_timer(ITIMER_REAL, count > 1 ? 0 : 150);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < FILLED_REGISTERS; i++) {
            fold(registers[i] + 1);
            registers[i] = checksum;
        }
        enter_arena(count > 1 ? twin : plain, start + size);
    }
    printf("%#lx-%#lx %lx %p\n", start, start + size, checksum, plain);
    for (; notes < notes_end; notes++)
        printf("%c %d %#lx %#x\n", notes->kind, notes->size, notes->address, notes->site);
}
