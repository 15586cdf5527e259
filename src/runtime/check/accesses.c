/* Judges the accesses that translated code could not clear by itself. */
#include "runtime/check/shadow.h"
#include "runtime/check/state.h"
#include "runtime/guarded.h"

static bool is_silenced(struct thread *thread, uint64_t address) {
    if (!checker.silenced.count)
        return false;
    lock_checker(thread);
    bool silenced = first_overlap(&checker.silenced, address, address + 1);
    release(&checker.lock);
    return silenced;
}

static void report_access(struct thread *thread, unsigned flags, uint64_t address, uint64_t size) {
    if (is_silenced(thread, address))
        return;
    if (flags & ACCESS_READ)
        report_mistake(thread, (struct mistake){.kind = CHECK_READ, .address = address, .size = size});
    if (flags & ACCESS_WRITE)
        report_mistake(thread, (struct mistake){.kind = CHECK_WRITE, .address = address, .size = size});
}

static bool is_partly_allowed(uint64_t address, uint64_t size) {
    while (size && !allowed_bytes(address + size - 1, 1))
        size--;
    return size;
}

static bool copies_blindly(enum check_routine routine) {
    return routine == ROUTINE_memcpy || routine == ROUTINE_memmove || routine == ROUTINE_mempcpy ||
           (routine >= ROUTINE___memcpy_chk && routine <= ROUTINE___mempcpy_chk);
}

/* Reading a whole aligned word around a string's end cannot fault, so libraries and compilers do it. ld.so
 * has vector routines of its own, with no symbols by which to replace them. */
static bool is_harmless_load(const struct thread *thread, enum check_routine routine, uint64_t address,
                             uint64_t size) {
    if (routine)
        return size >= 8 && allowed_bytes(address, 1) && !copies_blindly(routine);
    if (thread->pc >= process.interpreter.start && thread->pc < process.interpreter.end)
        return size >= 4;
    return checker.settings->allows_partial_loads && size >= 4 && address % size == 0 &&
           is_partly_allowed(address, size);
}

/* A stand-in's own pieces mean nothing to the user, so it is blamed for the first bad byte. */
static void check_access(struct thread *thread, unsigned flags, uint64_t address, uint64_t size) {
    uint64_t allowed = allowed_bytes(address, size);
    if (allowed == size)
        return;
    enum check_routine routine = stand_in_at(thread->pc);
    if ((flags & ACCESS_WRITE) || !is_harmless_load(thread, routine, address, size))
        report_access(thread, flags, routine ? address + allowed : address, routine ? 1 : size);
}

static void check_run(struct thread *thread, unsigned flags, uint64_t address, uint64_t count,
                      uint64_t element) {
    uint64_t size = lesser(count, USER_SPACE_END / element) * element;
    if (thread->flags & DIRECTION_FLAG)
        address -= size - element;
    uint64_t allowed = allowed_bytes(address, size);
    if (allowed < size)
        report_access(thread, flags, address + allowed / element * element, element);
}

/* How many elements a repeated compare or scan will look at. */
static uint64_t compared_count(const struct thread *thread, const struct shadow_site *site) {
    const uint64_t *registers = thread->registers;
    uint8_t prefix = 0;
    read_program(&prefix, thread->pc, 1);
    uint64_t step = thread->flags & DIRECTION_FLAG ? -(uint64_t)site->size : site->size, count = 0;
    for (bool goes_on = true; goes_on && count < registers[RCX]; count++) {
        uint64_t one = registers[RAX], other = 0;
        goes_on = read_program(&other, registers[RDI] + count * step, site->size) &&
                  (!(site->flags & STRING_READS_SOURCE) ||
                   read_program(&one, registers[RSI] + count * step, site->size)) &&
                  (memcmp(&one, &other, site->size) == 0) == (prefix != 0xf2);
    }
    return count;
}

static void check_string(struct thread *thread, const struct shadow_site *site) {
    uint64_t count =
        site->flags & STRING_READS_TARGET ? compared_count(thread, site) : thread->registers[RCX];
    if (site->flags & STRING_READS_SOURCE)
        check_run(thread, ACCESS_READ, thread->registers[RSI], count, site->size);
    if (site->flags & (STRING_READS_TARGET | STRING_WRITES_TARGET))
        check_run(thread, site->flags & STRING_WRITES_TARGET ? ACCESS_WRITE : ACCESS_READ,
                  thread->registers[RDI], count, site->size);
}

static uint64_t element_offset(const struct shadow_site *site, const uint8_t *indices, unsigned element,
                               unsigned active) {
    const struct shadow_vector *vector = (const struct shadow_vector *)(site + 1);
    switch (vector->layout) {
    case VECTOR_CONTIGUOUS:
        return (uint64_t)element * site->size;
    case VECTOR_PACKED:
        return (uint64_t)active * site->size;
    case VECTOR_INDEX_32:
        return (uint64_t)((const int32_t *)indices)[element] << vector->index_shift;
    case VECTOR_INDEX_64:
        return ((const any_word *)indices)[element] << vector->index_shift;
    default:
        return 0;
    }
}

static void check_vector(struct thread *thread, const struct shadow_site *site, uint64_t base) {
    const struct shadow_vector *vector = (const struct shadow_vector *)(site + 1);
    const uint8_t *mask = (const uint8_t *)thread->parked_cursor + VECTOR_MASK_AT;
    const uint8_t *indices = (const uint8_t *)thread->parked_cursor + VECTOR_INDICES_AT;
    for (unsigned i = 0, active = 0; i < vector->elements; i++) {
        bool is_active =
            vector->mask == MASK_BITS ? mask[i / 8] >> i % 8 & 1 : mask[(i + 1) * site->size - 1] >> 7;
        if (is_active)
            check_access(thread, site->flags, base + element_offset(site, indices, i, active++), site->size);
    }
}

static uint64_t term(const struct thread *thread, unsigned reg) {
    return reg < REGISTERS ? thread->registers[reg] : 0;
}

const void *on_shadow_site(struct thread *thread, const struct shadow_site *site) {
    const struct unit_header *unit = (const struct unit_header *)((const uint8_t *)site - site->offset);
    uint64_t found_rax = thread->registers[RAX];
    if (site->has_flags_in_rax)
        thread->registers[RAX] = thread->spill_scratch;
    uint64_t base = term(thread, site->base);
    uint64_t address =
        base + (term(thread, site->index) << site->shift) + (uint64_t)(int64_t)site->displacement;
    thread->pc = pc_of(unit, site->pc);
    if (site->task == TASK_ACCESS)
        check_access(thread, site->flags, address, site->size);
    else if (site->task == TASK_STRING)
        check_string(thread, site);
    else if (site->task == TASK_VECTOR)
        check_vector(thread, site, address);
    else
        serve_request(thread);
    thread->registers[RAX] = found_rax;
    thread->spill_rdx = (uint64_t)shadow_of(base);
    return unit_part(unit, site->resume);
}
