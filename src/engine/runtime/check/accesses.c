/* Judges the accesses that translated code could not clear by itself. */
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"
#include "format/operation.h"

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

/* A coroutine's or a handler's stack may be an array on the thread's, above frames that are still in use. */
static bool is_on_own_stack(struct thread *thread, uint64_t address) {
    enum { FIRST_FRAME = 64 };
    uint64_t stack_pointer = thread->registers[STACK_POINTER];
    lock_checker(thread);
    struct range stack = stack_around(stack_pointer);
    release(&checker.lock);
    return stack.end && address >= stack.start && !is_on_signal_stack(thread, stack_pointer) &&
           outermost_stack_pointer(thread) + FIRST_FRAME >= thread->first_stack_pointer;
}

/* Translated code asks about all that lies within reach below the stack pointer. Where that is other memory,
 * the reach is cut back until the next system call. */
bool is_below_stack(struct thread *thread, uint64_t address) {
    uint64_t depth = thread->registers[STACK_POINTER] - STACK_RED_ZONE - address;
    if (depth - 1 >= -thread->negated_stack_reach)
        return false;
    if (is_on_own_stack(thread, address))
        return depth + STACK_RED_ZONE < checker.settings->ignored_depths[0] ||
               depth + STACK_RED_ZONE > checker.settings->ignored_depths[1];
    thread->negated_stack_reach = -greater(depth / 2, 1);
    return false;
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

/* A replacement's own pieces mean nothing to the user, so it is blamed for the first bad byte. */
void check_access(struct thread *thread, unsigned flags, uint64_t address, uint64_t size) {
    if (is_below_stack(thread, address))
        return report_access(thread, flags, address, replacement_at(thread->pc) ? 1 : size);
    uint64_t allowed = allowed_bytes(address, size);
    if (allowed == size)
        return;
    enum check_routine routine = replacement_at(thread->pc);
    if ((flags & ACCESS_WRITE) || !is_harmless_load(thread, routine, address, size))
        report_access(thread, flags, routine ? address + allowed : address, routine ? 1 : size);
}

static void check_run(struct thread *thread, unsigned flags, uint64_t address, struct string_operands string,
                      uint64_t element) {
    uint64_t size = lesser(string.count, USER_SPACE_END / element) * element;
    if (string.descends)
        address -= size - element;
    uint64_t allowed = size && is_below_stack(thread, address) ? 0 : allowed_bytes(address, size);
    if (allowed < size)
        report_access(thread, flags, address + allowed / element * element, element);
}

static void check_string(struct thread *thread, const struct shadow_site *site) {
    struct string_operands string = read_string_operands(thread, site);
    if (site->flags & STRING_READS_SOURCE)
        check_run(thread, ACCESS_READ, string.source, string, site->size);
    if (site->flags & (STRING_READS_TARGET | STRING_WRITES_TARGET))
        check_run(thread, site->flags & STRING_WRITES_TARGET ? ACCESS_WRITE : ACCESS_READ, string.target,
                  string, site->size);
}

static void check_vector(struct thread *thread, const struct shadow_site *site, uint64_t base) {
    struct vector_access vector;
    __builtin_memcpy(&vector, site + 1, sizeof vector);
    const uint8_t *mask = (const uint8_t *)thread->parked_cursor + VECTOR_MASK_AT;
    const uint8_t *indices = (const uint8_t *)thread->parked_cursor + VECTOR_INDICES_AT;
    for (unsigned i = 0, earlier = 0; i < vector.elements; i++)
        if (is_active(&vector, mask, site->size, i))
            check_access(thread, site->flags,
                         base + element_offset(&vector, indices, site->size, i, earlier++), site->size);
}

static uint64_t term(const struct thread *thread, unsigned reg) {
    return reg < REGISTERS                  ? thread->registers[reg]
           : reg == REGISTER_THREAD_POINTER ? thread->thread_pointer
           : reg == REGISTER_SECOND_BASE    ? thread->second_base
                                            : 0;
}

static uint64_t computed_address(const struct thread *thread, const struct shadow_step *step) {
    for (uint64_t result = 0;; step++) {
        uint64_t a = step->a == REGISTER_TEMPORARY ? result : term(thread, step->a);
        uint64_t b = (step->b == REGISTER_TEMPORARY ? result : term(thread, step->b)) << step->shift;
        result = compute(step->operation, a, b, (uint64_t)step->constant);
        if (step->operation == OP_ACCESS)
            return result;
        result = step->is_32_bits ? (uint32_t)result : result;
    }
}

/* Only the instructions that test a bit of a string shift with a sign. As in Memcheck, only the byte that
 * holds their bit counts. */
static void check_computed(struct thread *thread, const struct shadow_site *site) {
    const struct shadow_step *steps = (const struct shadow_step *)(site + 1);
    uint64_t address = computed_address(thread, steps);
    for (const struct shadow_step *step = steps; step->operation != OP_ACCESS; step++)
        if (step->operation == OP_SHIFT_SIGNED)
            return check_access(thread, site->flags, address + term(thread, step->b) / 8 % site->size, 1);
    check_access(thread, site->flags, address, site->size);
}

const void *on_shadow_site(struct thread *thread, const struct shadow_site *site) {
    const struct unit_header *unit = (const struct unit_header *)((const uint8_t *)site - site->offset);
    uint64_t borrowed = enter_shadow_site(thread, site);
    uint64_t base = term(thread, site->base);
    uint64_t address =
        base + (term(thread, site->index) << site->shift) + (uint64_t)(int64_t)site->displacement;
    thread->pc = pc_of(unit, site->pc);
    thread->spares_red_zone = unit->spares_red_zone;
    if (site->task == TASK_ACCESS)
        check_access(thread, site->flags, address, site->size);
    else if (site->task == TASK_COMPUTED)
        check_computed(thread, site);
    else if (site->task == TASK_STRING)
        check_string(thread, site);
    else if (site->task == TASK_VECTOR)
        check_vector(thread, site, address);
    else
        serve_request(thread);
    leave_shadow_site(thread, borrowed, shadow_of(base));
    return unit_part(unit, site->resume);
}
