/* Signal frames and contexts, laid out as the kernel's. */
#include "arch/x86_64/runtime/state.h"
#include "engine/runtime/guarded.h"

#include <sys/mman.h>

enum { PAGE_FAULT_TRAP = 14, PROTECTION_TRAP = 13, USER_FETCH_ERROR = 0x14, PRESENT_ERROR = 1 };

enum {
    CONTEXT_FLAGS = 7, /* it has extended state and a stack segment, which is restored as it is */
    EDITABLE_FLAGS = 0x40dd5,
    RESUME_FLAG = 0x10000,
};

#define USER_SEGMENTS 0x002b000000000033 /* cs, gs, fs and ss */

struct frame {
    uint64_t return_address;
    struct kernel_context context;
    siginfo_t info;
};

static const uint8_t context_index[REGISTERS + 1] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                                     REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};

void copy_from_context(struct thread *thread, const struct kernel_context *context) {
    const mcontext_t *machine = &context->machine;
    for (size_t i = 0; i < REGISTERS; i++)
        thread->registers[i] = (uint64_t)machine->gregs[context_index[i]];
    thread->pc = (uint64_t)machine->gregs[REG_RIP];
    thread->flags =
        (thread->flags & ~(uint64_t)EDITABLE_FLAGS) | ((uint64_t)machine->gregs[REG_EFL] & EDITABLE_FLAGS);
}

static void fill_context(const struct thread *thread, struct kernel_context *context, uint64_t vector_frame) {
    const struct pending_signal *signal = &thread->signal;
    greg_t *registers = context->machine.gregs;
    *context =
        (struct kernel_context){.flags = CONTEXT_FLAGS, .stack = thread->signal_stack, .mask = signal->mask};
    for (size_t i = 0; i < REGISTERS; i++)
        registers[context_index[i]] = (greg_t)thread->registers[i];
    registers[REG_RIP] = (greg_t)thread->pc;
    registers[REG_EFL] =
        (greg_t)(thread->flags | (signal->is_fault && signal->info.si_signo != SIGTRAP ? RESUME_FLAG : 0));
    registers[REG_CSGSFS] = USER_SEGMENTS;
    registers[REG_ERR] = (greg_t)signal->error_code;
    registers[REG_TRAPNO] = (greg_t)signal->trap_number;
    registers[REG_OLDMASK] = (greg_t)signal->mask;
    registers[REG_CR2] = (greg_t)signal->fault_address;
    context->machine.fpregs = (fpregset_t)vector_frame;
}

uint64_t push_signal_frame(const struct thread *thread, const struct action *action) {
    const stack_t *stack = &thread->signal_stack;
    uint64_t top = thread->registers[RSP] - STACK_RED_ZONE;
    bool nested = is_on_signal_stack(thread, thread->registers[RSP]);
    bool switches = (action->flags & SA_ONSTACK) && stack->ss_size && !is_on_signal_stack(thread, top);
    if (switches)
        top = (uint64_t)stack->ss_sp + stack->ss_size;
    uint64_t vector_frame = (top - vector_frame_size()) & ~63ULL;
    uint64_t address = ((vector_frame - sizeof(struct frame) + 8) & ~15ULL) - 8;
    if (((nested || switches) && address <= (uint64_t)stack->ss_sp) || !(action->flags & HAS_RESTORER))
        return 0;
    struct frame frame = {.return_address = action->restorer, .info = thread->signal.info};
    fill_context(thread, &frame.context, vector_frame);
    return save_vector_frame(vector_frame) && write_program(address, &frame, sizeof frame) ? address : 0;
}

void return_to_program_state(const struct thread *thread, uint64_t mask) {
    _Alignas(64) uint8_t vectors[2 * PAGE];
    struct kernel_context context;
    fill_context(thread, &context, save_vector_frame((uint64_t)vectors) ? (uint64_t)vectors : 0);
    context.mask = mask;
    __asm__ volatile("mov %0, %%rsp; syscall" : : "r"(&context), "a"(SYS_rt_sigreturn) : "memory");
    __builtin_unreachable();
}

/* gdb knows such a frame by the code that it returns to. That is in anonymous memory, which the file
 * includes. */
void wait_in_program_state(const struct thread *thread, uint32_t *count) {
    static const uint8_t code[] = {
        0xf0, 0xff,      0x07, /* lock incl (%rdi) */
        0xb8, SYS_pause, 0,    0,
        0,    0x0f,      0x05, 0xeb,
        0xf7, /* pause, again and again */
        0x48, 0xc7,      0xc0, SYS_rt_sigreturn,
        0,    0,         0,    0x0f,
        0x05,
    };
    enum { RESTORER = 12 };
    uint8_t *page = map_pages(PAGE);
    struct frame frame = {(uint64_t)page + RESTORER};
    fill_context(thread, &frame.context, 0);
    if (page && !SYSCALL(mprotect, memcpy(page, code, sizeof code), PAGE, PROT_READ | PROT_EXEC))
        __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(&frame), "r"(page), "D"(count) : "memory");
    for (;;)
        SYSCALL(pause);
}

size_t list_registers_for_debugger(const struct thread *thread, uint8_t bytes[DEBUGGER_REGISTERS_LIMIT]) {
    static const uint8_t order[REGISTERS] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP,
                                             R8,  R9,  R10, R11, R12, R13, R14, R15};
    struct __attribute__((packed)) listed {
        uint64_t general[REGISTERS], pc;
        uint32_t flags, segments[6];
        uint8_t reals[8][10];
        uint32_t real_control[8];
        uint8_t vectors[16][16];
        uint32_t vector_control;
    } listed = {.pc = thread->pc, .flags = (uint32_t)thread->flags, .segments = {0x33, 0x2b}};
    _Alignas(16) struct _libc_fpstate state;
    __asm__ volatile("fxsave64 %0" : "=m"(state));
    for (size_t i = 0; i < REGISTERS; i++)
        listed.general[i] = thread->registers[order[i]];
    for (size_t i = 0; i < COUNT_OF(listed.reals); i++)
        memcpy(listed.reals[i], &state._st[i], sizeof *listed.reals);
    listed.real_control[0] = state.cwd;
    listed.real_control[1] = state.swd;
    memcpy(listed.vectors, state._xmm, sizeof listed.vectors);
    listed.vector_control = state.mxcsr;
    if (thread != current_thread())
        memset(listed.reals, 0, sizeof listed - offsetof(struct listed, reals));
    memcpy(bytes, &listed, sizeof listed);
    return sizeof listed;
}

size_t signal_frame_size(void) {
    return sizeof(struct frame) + 16 + vector_frame_size();
}

size_t offset_in_context(unsigned reg) {
    return offsetof(struct kernel_context, machine.gregs) + context_index[reg] * sizeof(greg_t);
}

void call_handler(struct thread *thread, int number, const struct action *action, uint64_t frame) {
    thread->registers[RDI] = (uint64_t)number;
    thread->registers[RSI] = frame + offsetof(struct frame, info);
    thread->registers[RDX] = frame + offsetof(struct frame, context);
    thread->registers[RAX] = 0;
    thread->registers[RSP] = frame;
    thread->flags &= ~(uint64_t)DIRECTION_FLAG;
    thread->pc = action->handler;
    reset_vector_state();
}

struct pending_signal describe_signal(const siginfo_t *info, const struct kernel_context *context,
                                      bool fault) {
    const greg_t *registers = context->machine.gregs;
    return (struct pending_signal){
        .info = *info,
        .mask = context->mask,
        .error_code = (uint64_t)registers[REG_ERR],
        .trap_number = (uint64_t)registers[REG_TRAPNO],
        .fault_address = (uint64_t)registers[REG_CR2],
        .is_fault = fault,
    };
}

void raise_fetch_fault(struct thread *thread, uint64_t address) {
    struct pending_signal fault = {.info = {.si_signo = SIGSEGV, .si_code = SI_KERNEL},
                                   .trap_number = PROTECTION_TRAP};
    if ((int64_t)(address << 16) >> 16 == (int64_t)address) {
        bool is_present = is_mapped(address);
        fault.info.si_code = is_present ? SEGV_ACCERR : SEGV_MAPERR;
        fault.info.si_addr = (void *)address;
        fault.fault_address = address;
        fault.trap_number = PAGE_FAULT_TRAP;
        fault.error_code = USER_FETCH_ERROR | (is_present ? PRESENT_ERROR : 0);
    }
    raise_fault(thread, fault);
}

/* The log is unaligned. While the program has alignment checks on, as the JVM briefly does, each of memtick's
 * own instructions that they trip is stepped over with them off. */
bool excuse_misalignment(struct thread *thread, const siginfo_t *info, struct kernel_context *context) {
    greg_t *registers = context->machine.gregs;
    uint64_t pc = (uint64_t)registers[REG_RIP];
    bool begins = info->si_signo == SIGBUS && info->si_code == BUS_ADRALN && !thread->is_stepping &&
                  (is_in_runtime(pc) || !is_program_instruction(pc));
    if (!begins && !(info->si_signo == SIGTRAP && thread->owes_alignment_check))
        return false;
    thread->owes_alignment_check = begins;
    registers[REG_EFL] ^= ALIGNMENT_FLAG | TRAP_FLAG;
    return true;
}

void reset_own_flags(void) {
    __builtin_ia32_writeeflags_u64(INITIAL_FLAGS); /* the kernel leaves alignment checks on */
}

void reset_flags_in(struct kernel_context *context) {
    context->machine.gregs[REG_EFL] = INITIAL_FLAGS;
}

void reset_single_step_in(struct kernel_context *context) {
    context->machine.gregs[REG_EFL] &= ~TRAP_FLAG;
}
