/* The program's registers, system calls and function calls. */
#include "arch/x86_64/runtime/state.h"

#include "engine/runtime/guarded.h"

#include <asm/prctl.h>
#include <cpuid.h>

#define KNOWN_TO_ASSEMBLY(field, offset) _Static_assert(offsetof(struct thread, field) == (offset), #field)
KNOWN_TO_ASSEMBLY(limit, CONTEXT_LIMIT);
KNOWN_TO_ASSEMBLY(negated_limit, CONTEXT_NEGATED_LIMIT);
KNOWN_TO_ASSEMBLY(table, CONTEXT_TABLE);
KNOWN_TO_ASSEMBLY(parked_cursor, CONTEXT_PARKED_CURSOR);
KNOWN_TO_ASSEMBLY(spill_scratch, CONTEXT_SPILL_SCRATCH);
KNOWN_TO_ASSEMBLY(instructions, CONTEXT_INSTRUCTIONS);
KNOWN_TO_ASSEMBLY(second_base, CONTEXT_GS_BASE);
KNOWN_TO_ASSEMBLY(gate_reason, CONTEXT_GATE_REASON);
KNOWN_TO_ASSEMBLY(gate, CONTEXT_GATE);
KNOWN_TO_ASSEMBLY(miss, CONTEXT_MISS);
KNOWN_TO_ASSEMBLY(registers, CONTEXT_REGISTERS);
KNOWN_TO_ASSEMBLY(flags, THREAD_FLAGS);
KNOWN_TO_ASSEMBLY(pc, THREAD_PC);
KNOWN_TO_ASSEMBLY(cursor, THREAD_CURSOR);
KNOWN_TO_ASSEMBLY(self, THREAD_SELF);
KNOWN_TO_ASSEMBLY(stack_top, THREAD_STACK_TOP);
KNOWN_TO_ASSEMBLY(resume, THREAD_RESUME);
KNOWN_TO_ASSEMBLY(stamp_end, THREAD_STAMP_END);
KNOWN_TO_ASSEMBLY(last_stamp, THREAD_LAST_STAMP);
KNOWN_TO_ASSEMBLY(published, THREAD_PUBLISHED);
KNOWN_TO_ASSEMBLY(position_base, THREAD_POSITION_BASE);
KNOWN_TO_ASSEMBLY(negated_watch, THREAD_NEGATED_WATCH);
KNOWN_TO_ASSEMBLY(real_table, THREAD_REAL_TABLE);
KNOWN_TO_ASSEMBLY(attention, THREAD_ATTENTION);
KNOWN_TO_ASSEMBLY(signal_pending, THREAD_SIGNAL_PENDING);
KNOWN_TO_ASSEMBLY(in_use, THREAD_IN_USE);
KNOWN_TO_ASSEMBLY(shadow, CONTEXT_SHADOW_ROUTINE);
KNOWN_TO_ASSEMBLY(thread_pointer, CONTEXT_FS_BASE);
KNOWN_TO_ASSEMBLY(negated_stack_reach, CONTEXT_NEGATED_STACK_REACH);
KNOWN_TO_ASSEMBLY(stack_floor, CONTEXT_STACK_FLOOR);
KNOWN_TO_ASSEMBLY(stepwise_table, CONTEXT_STEPWISE_TABLE);
KNOWN_TO_ASSEMBLY(stepwise, CONTEXT_STEPWISE);
KNOWN_TO_ASSEMBLY(undefined, CONTEXT_UNDEFINED);
KNOWN_TO_ASSEMBLY(stack_shadow, CONTEXT_STACK_SHADOW);

enum { SYSCALL_LENGTH = 2, WORD = 8 };
enum { EAX, EBX, ECX, EDX };

#define BIT(number) (1U << (number))

/* Extensions that the translator cannot decode or describe. A program that asks is told that they are absent.
 */
static const struct {
    uint32_t leaf, subleaf, bits[4];
} hidden_features[] = {
    /* HLE and RTM; shadow stacks; user interrupts, indirect-branch tracking and AMX */
    {7,
     0,
     {[EBX] = BIT(4) | BIT(11), [ECX] = BIT(7), [EDX] = BIT(5) | BIT(20) | BIT(22) | BIT(24) | BIT(25)}},
    /* SHA512, SM3, SM4, RAO-INT, CMPccXADD, AMX-FP16, AVX-IFMA and MOVRS; AVX-VNNI-INT8, AVX-NE-CONVERT,
     * AMX-COMPLEX, AVX-VNNI-INT16, AVX10 and APX */
    {7,
     1,
     {[EAX] = BIT(0) | BIT(1) | BIT(2) | BIT(3) | BIT(7) | BIT(21) | BIT(23) | BIT(31),
      [EDX] = BIT(4) | BIT(5) | BIT(8) | BIT(10) | BIT(19) | BIT(21)}},
};

void emulate_instruction(struct thread *thread) {
    uint64_t *registers = thread->registers;
    uint32_t leaf = (uint32_t)registers[RAX], subleaf = (uint32_t)registers[RCX], result[4];
    __cpuid_count(leaf, subleaf, result[EAX], result[EBX], result[ECX], result[EDX]);
    for (size_t i = 0; i < COUNT_OF(hidden_features); i++)
        for (size_t j = 0; j < 4 && hidden_features[i].leaf == leaf && hidden_features[i].subleaf == subleaf;
             j++)
            result[j] &= ~hidden_features[i].bits[j];
    registers[RAX] = result[EAX];
    registers[RBX] = result[EBX];
    registers[RCX] = result[ECX];
    registers[RDX] = result[EDX];
}

void start_registers(struct thread *thread, uint64_t stack_pointer) {
    thread->registers[RSP] = stack_pointer;
    thread->flags = INITIAL_FLAGS;
}

void set_context(uint64_t address) {
    SYSCALL(arch_prctl, ARCH_SET_GS, address);
}

uint64_t context_address(void) {
    uint64_t address = 0;
    SYSCALL(arch_prctl, ARCH_GET_GS, &address);
    return address;
}

void read_thread_pointer(struct thread *thread) {
    SYSCALL(arch_prctl, ARCH_GET_FS, &thread->thread_pointer);
}

void run_natively(const struct thread *thread, bool steps) {
    enter_native(thread, thread->flags | (steps ? TRAP_FLAG : 0));
}

bool is_single_stepping(const struct thread *thread) {
    return thread->flags & TRAP_FLAG;
}

void end_single_step(struct thread *thread) {
    thread->flags &= ~(uint64_t)TRAP_FLAG;
}

struct syscall read_syscall(const struct thread *thread) {
    const uint64_t *registers = thread->registers;
    return (struct syscall){
        (int)registers[RAX],
        {registers[RDI], registers[RSI], registers[RDX], registers[R10], registers[R8], registers[R9]}};
}

/* The kernel also overwrites rcx and r11. */
void set_syscall_result(struct thread *thread, long result) {
    thread->registers[RCX] = thread->pc;
    thread->registers[R11] = thread->flags;
    if (result == RESTART_SYSCALL)
        thread->pc -= SYSCALL_LENGTH;
    else
        thread->registers[RAX] = (uint64_t)result;
}

enum { FIRST_SHADOW_STACK_REQUEST = 0x5001, LAST_SHADOW_STACK_REQUEST = 0x5005 };

static long emulate_arch_prctl(struct thread *thread, struct syscall *call) {
    int request = (int)call->arguments[0];
    uint64_t address = call->arguments[1];
    if (request == ARCH_GET_GS)
        return write_program(address, &thread->second_base, sizeof thread->second_base) ? 0 : -EFAULT;
    if (request == ARCH_SET_GS) {
        if (address >> 47)
            return -EPERM;
        thread->second_base = address;
        return 0;
    }
    /* A shadow stack would reject the return addresses that calls swap in, and AMX is hidden. */
    if ((request >= FIRST_SHADOW_STACK_REQUEST && request <= LAST_SHADOW_STACK_REQUEST) ||
        request == ARCH_REQ_XCOMP_PERM)
        return -EOPNOTSUPP;
    long result = pass_on(thread, call);
    if (request == ARCH_SET_FS && !result)
        thread->thread_pointer = address;
    return result;
}

long run_native_syscall(struct thread *thread, struct syscall *call) {
    return call->number == SYS_arch_prctl ? emulate_arch_prctl(thread, call) : pass_on(thread, call);
}

bool follows_syscall(uint64_t pc) {
    return memcmp((const void *)(pc - SYSCALL_LENGTH), "\x0f\x05", SYSCALL_LENGTH) == 0;
}

bool follows_call(uint64_t address) {
    enum { CALL_DIRECT = 0xe8, CALL_INDIRECT = 0xff };
    uint8_t before[WORD] = {0};
    uint64_t in_page = lesser(address % PAGE, WORD); /* generated code may start its mapping */
    if (!read_word(address - WORD, (uint64_t *)before) &&
        !read_program(before + WORD - in_page, address - in_page, in_page))
        return false;
    bool is_call = before[WORD - 5] == CALL_DIRECT;
    for (unsigned i = 1; i + 1 < WORD; i++)
        is_call |= before[i] == CALL_INDIRECT && (before[i + 1] >> 3 & 7) == 2;
    return is_call;
}

bool was_called(const struct thread *thread) {
    enum { CALL = 0xe8, ENDBR64 = 0x1e0ff3, BOUND = 0xf2, INDIRECT_CALL = 0x15ff, INDIRECT_JUMP = 0x25ff };
    struct __attribute__((packed)) {
        uint16_t opcode;
        int32_t distance;
    } branch;
    uint64_t end = 0, word = 0;
    if (!read_word(thread->registers[RSP], &end) ||
        !read_program(&branch, end - sizeof branch, sizeof branch))
        return false;
    uint64_t target = end + (uint64_t)branch.distance;
    if (branch.opcode >> 8 != CALL)
        return branch.opcode == INDIRECT_CALL && read_word(target, &word) && word == thread->pc;
    if (target == thread->pc || !read_word(target, &word))
        return target == thread->pc;
    unsigned skipped = (word & 0xffffff) == ENDBR64 ? 4 : 0; /* it may be an entry of the PLT */
    end = target + skipped + ((uint8_t)(word >> 8 * skipped) == BOUND) + sizeof branch;
    return read_program(&branch, end - sizeof branch, sizeof branch) && branch.opcode == INDIRECT_JUMP &&
           read_word(end + (uint64_t)branch.distance, &word) && word == thread->pc;
}
