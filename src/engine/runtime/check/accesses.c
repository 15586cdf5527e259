/* Judges the instructions that translated code could not clear by itself. */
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
bool check_access(struct thread *thread, unsigned flags, uint64_t address, uint64_t size) {
    uint64_t allowed = is_below_stack(thread, address) ? 0 : allowed_bytes(address, size);
    if (allowed == size)
        return true;
    enum check_routine routine = replacement_at(thread->pc);
    if (!(flags & ACCESS_WRITE) && allowed_bytes(address, size) < size &&
        is_harmless_load(thread, routine, address, size))
        return true;
    report_access(thread, flags, routine ? address + allowed : address, routine ? 1 : size);
    return false;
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

static void check_string(struct thread *thread, const struct operation *step) {
    struct string_operands string = read_string_operands(thread, step);
    if (step->flags & STRING_READS_SOURCE)
        check_run(thread, ACCESS_READ, string.source, string, step->size);
    if (step->flags & (STRING_READS_TARGET | STRING_WRITES_TARGET))
        check_run(thread, step->flags & STRING_WRITES_TARGET ? ACCESS_WRITE : ACCESS_READ, string.target,
                  string, step->size);
}

static void check_vector(struct thread *thread, struct site_access *access) {
    const struct operation *step = access->step;
    const struct vector_access *vector = &step->vector;
    read_register_value(vector->mask_register,
                        vector->mask == MASK_BITS ? (vector->elements + 7U) / 8
                                                  : vector->elements * step->size,
                        access->mask);
    if (index_size(vector))
        read_register_value(vector->index_register, vector->elements * index_size(vector), access->indices);
    for (unsigned i = 0, earlier = 0; i < vector->elements; i++)
        if (is_active(vector, access->mask, step->size, i))
            access->is_invalid |= !check_access(
                thread, step->flags,
                access->address + element_offset(vector, access->indices, step->size, i, earlier++),
                step->size);
}

static uint64_t term(const struct thread *thread, unsigned reg, uint64_t temporary) {
    return reg < REGISTERS                  ? thread->registers[reg]
           : reg == REGISTER_ZERO           ? 0
           : reg == REGISTER_TEMPORARY      ? temporary
           : reg == REGISTER_BIAS           ? thread->pc
           : reg == REGISTER_THREAD_POINTER ? thread->thread_pointer
                                            : thread->second_base;
}

/* Only the instructions that test a bit of a string shift with a sign. As in Memcheck, only the byte that
 * holds their bit counts. */
static void check_plain(struct thread *thread, const struct shadow_site *site, struct site_access *access) {
    const struct operation *step = access->step, *first = site->steps;
    uint64_t address = access->address, size = step->size;
    if (first->code == OP_SHIFT_SIGNED) {
        address += term(thread, first->sum.b, 0) / 8 % size;
        size = 1;
    }
    uint64_t depth = thread->registers[STACK_POINTER] - address;
    bool is_own_slot = step->sum.a == STACK_POINTER && step->sum.b == REGISTER_ZERO;
    if (site->has_dead_red_zone && depth - 1 < STACK_RED_ZONE && !is_own_slot)
        undefine_bytes(address, lesser(depth, size), (struct origin){0});
    bool may_be_dead = site->checks_depth && depth - STACK_RED_ZONE - 1 < -thread->negated_stack_reach;
    if (may_be_dead || (shadowed_size(address, size) == size && shadow_allowed(address, size) < size))
        access->is_invalid = !check_access(thread, step->flags, address, size);
}

static void check_steps(struct thread *thread, const struct shadow_site *site,
                        struct site_accesses *accesses) {
    uint64_t result = 0;
    accesses->reads[0].step = accesses->reads[1].step = accesses->write.step = NULL;
    for (const struct operation *step = site->steps; step < site->steps + site->step_count; step++) {
        uint64_t address =
            compute(step->code, term(thread, step->sum.a, result),
                    term(thread, step->sum.b, result) << step->sum.shift, (uint64_t)step->sum.constant);
        if (step->code == OP_STRING)
            return check_string(thread, step);
        if (step->code > OP_VECTOR) {
            result = step->is_narrow ? (uint32_t)address : address;
            continue;
        }
        struct site_access *access =
            step->flags & ACCESS_READ ? &accesses->reads[accesses->reads->step != NULL] : &accesses->write;
        access->step = step;
        access->address = address;
        access->is_invalid = false;
        if (step->code == OP_VECTOR)
            check_vector(thread, access);
        else
            check_plain(thread, site, access);
        if (step->flags & ACCESS_WRITE) {
            accesses->write.step = step;
            accesses->write.address = address;
        }
    }
}

const void *on_shadow_site(struct thread *thread, const struct shadow_site *site) {
    const struct unit_header *unit = (const struct unit_header *)((const uint8_t *)site - site->offset);
    struct site_accesses accesses;
    thread->pc = pc_of(unit, site->pc);
    thread->spares_red_zone = unit->spares_red_zone;
    if (thread->undefined & site->rule.address_registers)
        check_address_registers(thread, &site->rule);
    check_steps(thread, site, &accesses);
    if (site->is_request)
        serve_request(thread);
    else if (unit->mode & MODE_DEFINEDNESS)
        propagate(thread, site, &accesses);
    return unit_part(unit, site->resume);
}
