#include "trace/compile_leg.h"

#include "base/memory.h"

/* The log's registers that live in the processor's; the others stay in the decoder. */
static const struct {
    uint8_t number;
    enum host host;
} residents[] = {{REGISTER_BIAS, BIAS}, {RSP, R14}, {RAX, R15}, {RBX, RBP}, {RDI, R13}};

static struct operand slot_of(uint8_t number) {
    return in_memory(DECODER, (int32_t)offsetof(struct decoder, registers) + 8 * number - ANCHOR);
}

static struct operand home_of(uint8_t number) {
    for (size_t i = 0; i < COUNT_OF(residents); i++)
        if (residents[i].number == number)
            return in_register(residents[i].host);
    return slot_of(number);
}

static enum host fetch(struct emitter *out, uint8_t number, enum host scratch) {
    struct operand home = home_of(number);
    if (home.is_memory)
        x64_do(out, WIDE | LOAD, scratch, home);
    return home.is_memory ? scratch : home.base;
}

/* Computes a + (b << shift) + constant into `result`, which is not RCX or RDX. */
static void emit_sum(struct emitter *out, enum host result, struct sum sum) {
    if (sum.a == REGISTER_ZERO && sum.b == REGISTER_ZERO) {
        x64_constant(out, result, sum.constant);
        return;
    }
    struct operand place = in_memory(fetch(out, sum.a, RDX), 0);
    if (sum.b != REGISTER_ZERO && sum.shift > 3) {
        x64_do(out, WIDE | LOAD, RCX, home_of(sum.b));
        x64_shift(out, SHIFT_LEFT, RCX, sum.shift);
        place.index = RCX;
    } else if (sum.b != REGISTER_ZERO) {
        place = indexed(place.base, fetch(out, sum.b, RCX), sum.shift, 0);
    }
    bool is_near = (int64_t)sum.constant == (int32_t)sum.constant;
    place.offset = is_near ? (int32_t)sum.constant : 0;
    x64_do(out, WIDE | LOAD_ADDRESS, result, place);
    if (!is_near) {
        x64_constant(out, RCX, sum.constant);
        x64_do(out, WIDE | ADD_TO_REGISTER, result, in_register(RCX));
    }
}

/* Into RAX, or for a plain sum into `preferred`; returns which. */
static enum host emit_computation(struct emitter *out, const struct action *action, enum host preferred) {
    uint8_t a = action->a, b = action->b, shift = action->shift;
    switch (action->code) {
    case OP_ADD:
        emit_sum(out, preferred, (struct sum){a, b, shift, action->constant});
        return preferred;
    case OP_SUBTRACT:
        emit_sum(out, RAX, (struct sum){a, REGISTER_ZERO, 0, action->constant});
        x64_do(out, WIDE | LOAD, RCX, home_of(b));
        if (shift)
            x64_shift(out, SHIFT_LEFT, RCX, shift);
        x64_do(out, WIDE | SUBTRACT_FROM_REGISTER, RAX, in_register(RCX));
        return RAX;
    case OP_AND:
        emit_sum(out, RAX, (struct sum){REGISTER_ZERO, b, shift, action->constant});
        x64_do(out, WIDE | AND_TO_REGISTER, RAX, home_of(a));
        return RAX;
    default:
        emit_sum(out, RAX, (struct sum){a, action->code == OP_SHIFT_RIGHT ? REGISTER_ZERO : b, shift, 0});
        x64_shift(out, action->code == OP_SHIFT_RIGHT ? SHIFT_RIGHT : SHIFT_SIGNED, RAX,
                  (uint8_t)action->constant);
        return RAX;
    }
}

static void emit_assignment(struct emitter *out, const struct action *action, int32_t log_offset) {
    static const unsigned loads[] = {[1] = LOAD_BYTE, [2] = LOAD_HALF, [4] = LOAD, [8] = WIDE | LOAD};
    struct operand home = home_of(action->target);
    enum host result = home.is_memory ? RAX : home.base;
    if (action->code == OP_VALUE) {
        x64_do(out, loads[action->size], result, in_memory(LOG, log_offset));
    } else {
        enum host computed = emit_computation(out, action, result);
        if (computed != result || action->size == 4)
            x64_do(out, loads[action->size], result, in_register(computed));
    }
    if (home.is_memory)
        x64_do(out, WIDE | STORE, result, home);
}

static void emit_access(struct emitter *out, const struct action *action, int32_t offset) {
    enum host result = RAX;
    if (action->b == REGISTER_ZERO && !action->constant)
        result = fetch(out, action->a, RAX);
    else
        emit_sum(out, RAX, (struct sum){action->a, action->b, action->shift, action->constant});
    x64_do(out, WIDE | STORE, result, in_memory(ADDRESS, offset));
}

void compile_leg(struct emitter *out, const struct leg *leg, int32_t tag_size) {
    int32_t log_offset = tag_size, address_offset = 0;
    for (const struct action *action = leg->actions; action < leg->actions + leg->action_count; action++) {
        if (action->code == OP_ACCESS)
            emit_access(out, action, address_offset);
        else
            emit_assignment(out, action, log_offset);
        address_offset += action->code == OP_ACCESS ? 8 : 0;
        log_offset += action->code == OP_VALUE ? action->size : 0;
    }
    int32_t unpaid = ((int32_t)leg->path.site_count + SITES_PER_BYTE - 1) / SITES_PER_BYTE - log_offset;
    x64_add(out, LOG_LIMIT, unpaid > 0 ? -unpaid : 0);
    x64_add(out, LOG, log_offset);
    x64_add(out, ADDRESS, address_offset);
    x64_add(out, INSTRUCTIONS, (int32_t)leg->path.instruction_count);
    if (leg->has_step) {
        x64_constant(out, RAX, (uintptr_t)&leg->path);
        x64_do(out, WIDE | STORE, RAX, in_memory(STEP, offsetof(struct memtick_step, path)));
        x64_do(out, WIDE | STORE, BIAS, in_memory(STEP, offsetof(struct memtick_step, bias)));
        x64_add(out, STEP, sizeof(struct memtick_step));
    }
}

void compile_state_transfer(struct emitter *out, enum opcode direction) {
    x64_do(out, WIDE | direction, LOG, FIELD(at));
    x64_do(out, WIDE | direction, STEP, FIELD(step));
    x64_do(out, WIDE | direction, ADDRESS, FIELD(address));
    x64_do(out, WIDE | direction, INSTRUCTIONS, FIELD(batch.instruction_count));
    for (size_t i = 0; i < COUNT_OF(residents); i++)
        x64_do(out, WIDE | direction, residents[i].host, slot_of(residents[i].number));
}
