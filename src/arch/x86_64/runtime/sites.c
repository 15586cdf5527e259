/* The program's state at places within translated code. */
#include "abi/shadow.h"
#include "arch/x86_64/runtime/state.h"
#include "engine/runtime/guarded.h"
#include "format/log.h"

void recover_registers(struct thread *thread, const struct unit_site *site) {
    uint64_t *registers = thread->registers;
    thread->cursor =
        (uint8_t *)(site->state & (SITE_CURSOR_PARKED | SITE_CURSOR_BORROWED) ? thread->parked_cursor
                                                                              : registers[R11]);
    if (!(site->state & SITE_CURSOR_PARKED))
        registers[R11] = thread->displaced_before_fault;
    if (site->state & SITE_SAVED_PAST_CURSOR)
        memcpy(&registers[RAX], thread->cursor + site->detail, sizeof(uint64_t));
    if (site->state & SITE_SCRATCH)
        registers[site->reg] = thread->spill_scratch;
}

/* The processor clears an element's mask once it is done, so those that are still set did not happen. */
void keep_completed_elements(const struct unit_site *site, uint8_t *logged_mask) {
    unsigned kind = site->reg >> SITE_MASK_SHIFT;
    size_t size = kind ? 1U << kind : sizeof(uint64_t);
    uint8_t remaining[WIDEST_OPERAND] = {0};
    unsigned number = site->reg & ((1U << SITE_MASK_SHIFT) - 1);
    read_register_value(number + (kind ? FIRST_VECTOR_REGISTER : FIRST_MASK_REGISTER), kind ? 1U << kind : 2,
                        remaining);
    for (size_t i = 0; i < size; i++)
        logged_mask[i] &= (uint8_t)~remaining[i];
}

void recover_lookup(struct thread *thread) {
    thread->cursor = (uint8_t *)thread->registers[R11];
    thread->pc = ~thread->registers[RAX];
    thread->registers[R11] = thread->displaced_before_fault;
    memcpy(&thread->registers[RAX], thread->cursor + EDGE_RAX, sizeof(uint64_t));
    memcpy(&thread->registers[RCX], thread->cursor + EDGE_RCX, sizeof(uint64_t));
}

static uint64_t source_of(const struct thread *thread, const struct operation *string) {
    return thread->registers[RSI] + (string->flags & STRING_SOURCE_IN_THREAD ? thread->thread_pointer : 0);
}

/* How many elements a repeated compare or scan will look at. */
static uint64_t compared_count(const struct thread *thread, const struct operation *string) {
    const uint64_t *registers = thread->registers;
    uint8_t prefix = 0;
    read_program(&prefix, thread->pc, 1);
    uint64_t step = thread->flags & DIRECTION_FLAG ? -(uint64_t)string->size : string->size, count = 0;
    for (bool goes_on = true; goes_on && count < registers[RCX]; count++) {
        uint64_t one = registers[RAX], other = 0;
        goes_on = read_program(&other, registers[RDI] + count * step, string->size) &&
                  (!(string->flags & STRING_READS_SOURCE) ||
                   read_program(&one, source_of(thread, string) + count * step, string->size)) &&
                  (memcmp(&one, &other, string->size) == 0) == (prefix != 0xf2);
    }
    return count;
}

struct string_operands read_string_operands(const struct thread *thread, const struct operation *string) {
    uint64_t count =
        string->flags & STRING_READS_TARGET ? compared_count(thread, string) : thread->registers[RCX];
    return (struct string_operands){source_of(thread, string), thread->registers[RDI], count,
                                    thread->flags & DIRECTION_FLAG};
}

unsigned flags_that_are_set(const struct thread *thread) {
    static const uint8_t positions[] = {0, 6, 7, 11, 2, 4}; /* in the order of enum condition_flag */
    unsigned flags = 0;
    for (unsigned i = 0; i < COUNT_OF(positions); i++)
        flags |= (unsigned)(thread->flags >> positions[i] & 1) << i;
    return flags;
}

/* Each odd condition is the opposite of the one before. */
bool condition_holds(const struct thread *thread, unsigned condition) {
    static const uint8_t tested[] = {FLAG_OVERFLOW, FLAG_CARRY,  FLAG_ZERO, FLAG_CARRY | FLAG_ZERO,
                                     FLAG_SIGN,     FLAG_PARITY, 0,         FLAG_ZERO};
    enum { FIRST_SIGNED = 12 };
    unsigned flags = flags_that_are_set(thread);
    bool is_less = !(flags & FLAG_SIGN) != !(flags & FLAG_OVERFLOW);
    return ((flags & tested[condition / 2]) || (condition >= FIRST_SIGNED && is_less)) != (condition & 1);
}
