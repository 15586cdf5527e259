/* The rules for integers. A bit of the result is undefined only if some filling of the inputs could change
 * it, but for products and counts, which are judged more coarsely. */
#include "engine/runtime/check/propagation.h"

#include "engine/runtime/processor.h"

struct integer {
    uint64_t value, undefined;
};

static uint64_t least(struct integer number) {
    return number.value & ~number.undefined;
}

static uint64_t most(struct integer number) {
    return number.value | number.undefined;
}

static unsigned width_of(const struct propagation *step) {
    return step->rule->inputs->size;
}

static struct integer input(const struct propagation *step, unsigned number) {
    return (struct integer){integer_value(step, number) & low_bytes(width_of(step)),
                            *step->inputs[number].words};
}

static uint64_t extend_sign(uint64_t bits, unsigned size) {
    return (uint64_t)((int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size));
}

static uint64_t and_above(uint64_t bits) {
    return bits | -bits;
}

/* ---- Sums ---- */

/* A carry is the same for every filling if it is the same for the least and the greatest. */
static struct integer add(struct integer a, struct integer b, struct integer carry, unsigned size,
                          unsigned *flags) {
    __uint128_t differing =
        ((__uint128_t)least(a) + least(b) + least(carry)) ^ ((__uint128_t)most(a) + most(b) + most(carry));
    struct integer sum = {(a.value + b.value + carry.value) & low_bytes(size),
                          ((uint64_t)differing | a.undefined | b.undefined) & low_bytes(size)};
    *flags = flags_of_result(sum.value, sum.undefined, size) | (differing >> 8 * size ? FLAG_CARRY : 0U) |
             (sum.undefined & 0x1f ? FLAG_HALF_CARRY : 0U);
    *flags |= *flags & FLAG_SIGN ? FLAG_OVERFLOW : 0U;
    return sum;
}

static struct integer carry_in(const struct propagation *step) {
    return (struct integer){(flags_that_are_set(step->thread) & step->rule->flags_read) != 0,
                            step->has_undefined_condition};
}

static void apply_add(const struct propagation *step) {
    const struct shadow_rule *rule = step->rule;
    const struct rule_operand *terms = rule->inputs;
    struct integer a = input(step, 0), b = input(step, 1), none = {0};
    unsigned size = width_of(step), flags;
    b = (struct integer){b.value << rule->detail, b.undefined << rule->detail};
    struct integer sum = add(a, b, carry_in(step), size, &flags);
    if (terms[0].kind == OPERAND_REGISTER && terms[1].kind == OPERAND_REGISTER &&
        terms[0].reg == terms[1].reg && terms[0].offset == terms[1].offset && !rule->detail)
        sum.undefined = (a.undefined << 1 | step->has_undefined_condition) & low_bytes(size);
    if (terms[1].kind != OPERAND_CONSTANT && rule->constant)
        sum = add(sum, (struct integer){(uint64_t)rule->constant & low_bytes(size), 0}, none, size, &flags);
    if (rule->kind == RULE_FETCH_ADD)
        set_integer_output(step, 1, a.undefined);
    set_integer_output(step, 0, sum.undefined);
    set_flags(step, rule->flags_read == FLAG_OVERFLOW && (flags & FLAG_CARRY) ? ALL_FLAGS : flags, 0);
}

/* The conditions that hold, or fail, however the two are filled. */
static unsigned decided_conditions(struct integer a, struct integer b, unsigned size) {
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    struct integer signed_a = {a.value ^ sign, a.undefined}, signed_b = {b.value ^ sign, b.undefined};
    return ((a.value ^ b.value) & ~(a.undefined | b.undefined) ? FLAG_ZERO : 0U) |
           (most(a) <= least(b) || least(a) > most(b) ? FLAG_NOT_ABOVE : 0U) |
           (most(signed_a) < least(signed_b) || least(signed_a) >= most(signed_b) ? FLAG_LESS : 0U) |
           (most(signed_a) <= least(signed_b) || least(signed_a) > most(signed_b) ? FLAG_NOT_GREATER : 0U);
}

/* Where both are constants, they stand for one register that is taken from itself. */
static void apply_subtract(const struct propagation *step) {
    const struct shadow_rule *rule = step->rule;
    struct integer a = input(step, 0), b = input(step, 1), borrow = carry_in(step);
    unsigned size = width_of(step), flags;
    struct integer difference = add(a, (struct integer){~b.value & low_bytes(size), b.undefined},
                                    (struct integer){!borrow.value, borrow.undefined}, size, &flags);
    unsigned decided = rule->flags_read ? 0 : decided_conditions(a, b, size);
    set_integer_output(step, 0, difference.undefined);
    set_flags(step, flags & ~decided,
              rule->flags_written & FLAG_CARRY ? decided : decided & ~(unsigned)FLAG_NOT_ABOVE);
}

/* What the undefined bits of `a` can reach in the low half of a product. */
static uint64_t reach_in_product(struct integer a, struct integer b) {
    if (!most(b))
        return 0;
    uint64_t shifted = a.undefined << __builtin_ctzll(most(b));
    return b.undefined || (b.value & (b.value - 1)) ? and_above(shifted) : shifted;
}

static void apply_multiply(const struct propagation *step) {
    struct integer a = input(step, 0), b = input(step, 1);
    uint64_t high = step->has_undefined_input && most(a) && most(b) ? UINT64_MAX : 0;
    set_integer_output(step, 0,
                       reach_in_product(a, b) | reach_in_product(b, a) | (high & ~low_bytes(width_of(step))));
    set_integer_output(step, 1, high);
    set_flags(step, high ? ALL_FLAGS : 0, 0);
}

/* ---- Bits ---- */

static uint64_t shift(uint64_t bits, enum shift_kind kind, unsigned count, unsigned size) {
    unsigned width = 8 * size, left = (kind == ROTATES_LEFT ? count : width - count % width) % width;
    return low_bytes(size) & (kind == SHIFTS_LEFT     ? bits << count
                              : kind == SHIFTS_RIGHT  ? bits >> count
                              : kind == SHIFTS_SIGNED ? (uint64_t)((int64_t)extend_sign(bits, size) >> count)
                                                      : bits << left | bits >> (width - left) % width);
}

/* The carry is the last bit to be shifted out. */
static void apply_shift(const struct propagation *step) {
    unsigned size = width_of(step), limit = size == 8 ? 63 : 31,
             count = (unsigned)integer_value(step, 1) & limit;
    enum shift_kind kind = step->rule->detail;
    struct integer a = input(step, 0);
    if (*step->inputs[1].words & limit) {
        set_integer_output(step, 0, UINT64_MAX);
        return set_flags(step, ALL_FLAGS, 0);
    }
    uint64_t undefined = shift(a.undefined, kind, count, size);
    set_integer_output(step, 0, undefined);
    if (!count)
        return;
    uint64_t before_last = shift(a.undefined, kind, count - 1, size);
    bool carries =
        kind == SHIFTS_LEFT || kind == ROTATES_LEFT ? before_last >> (8 * size - 1) : before_last & 1;
    set_flags(step,
              flags_of_result(shift(a.value, kind, count, size), undefined, size) |
                  (carries ? FLAG_CARRY : 0U) | (a.undefined ? FLAG_OVERFLOW | FLAG_HALF_CARRY : 0U),
              0);
}

/* An instruction that may keep its output says by the zero flag that it found nothing; the others by the
 * carry. */
static void apply_scan(const struct propagation *step) {
    enum { ANY_COUNT = 0x7f };
    const struct shadow_rule *rule = step->rule;
    struct integer a = input(step, 0);
    uint64_t ones = least(a), lowest = ones & -ones;
    bool is_found =
        rule->detail == FINDS_HIGHEST ? ones > a.undefined : ones && !(a.undefined & (lowest - 1));
    unsigned if_none = ones || !a.undefined ? 0 : ALL_FLAGS;
    uint64_t undefined = !a.undefined                  ? 0
                         : rule->detail == COUNTS_ONES ? ANY_COUNT
                         : is_found                    ? (rule->detail == CLEARS_LOWEST ? a.undefined : 0)
                         : rule->detail > COUNTS_ONES  ? and_above(a.undefined)
                         : rule->may_keep && !ones     ? UINT64_MAX
                                                       : ANY_COUNT;
    if (!rule->may_keep || most(a))
        set_integer_output(step, 0, undefined);
    uint64_t value = rule->detail == CLEARS_LOWEST ? a.value & (a.value - 1) : 0;
    bool tells_of_input = rule->may_keep || rule->detail == COUNTS_ONES;
    set_flags(step, if_none | (tells_of_input ? 0 : flags_of_result(value, undefined, width_of(step))), 0);
}

static void apply_bit_test(const struct propagation *step) {
    unsigned limit = 8 * width_of(step) - 1;
    uint64_t undefined = *step->inputs->words, bit = UINT64_C(1) << (integer_value(step, 1) & limit);
    if (*step->inputs[1].words & limit)
        undefined = UINT64_MAX;
    else if (step->rule->detail == DEFINES_BIT)
        undefined &= ~bit;
    set_flags(step, (undefined | *step->inputs->words) & bit ? FLAG_CARRY : 0, 0);
    set_integer_output(step, 0, undefined);
}

/* ---- Choices ---- */

static void apply_select(const struct propagation *step) {
    uint64_t undefined = *step->inputs[condition_holds(step->thread, step->rule->detail)].words;
    if (step->has_undefined_condition)
        undefined = *step->inputs[0].words | *step->inputs[1].words |
                    (integer_value(step, 0) ^ integer_value(step, 1));
    set_integer_output(step, 0, undefined);
}

/* As in Memcheck, whether it succeeds counts as defined: the values compared often have padding. */
static void apply_compare_exchange(const struct propagation *step) {
    if (integer_value(step, 0) == integer_value(step, 2))
        set_integer_output(step, 0, *step->inputs[1].words);
    else
        set_integer_output(step, 1, *step->inputs[0].words);
    set_flags(step, 0, 0);
}

void apply_integer_rule(struct propagation *step) {
    const struct shadow_rule *rule = step->rule;
    switch (rule->kind) {
    case RULE_SIGN_EXTEND:
        return set_integer_output(step, 0, extend_sign(*step->inputs->words, width_of(step)));
    case RULE_ADD:
    case RULE_FETCH_ADD:
        return apply_add(step);
    case RULE_SUBTRACT:
        return apply_subtract(step);
    case RULE_MULTIPLY:
        return apply_multiply(step);
    case RULE_SHIFT:
        return apply_shift(step);
    case RULE_SCAN:
        return apply_scan(step);
    case RULE_TEST_BIT:
        return apply_bit_test(step);
    case RULE_SELECT:
        return apply_select(step);
    case RULE_FROM_FLAGS:
        return set_integer_output(step, 0, step->has_undefined_input ? (uint64_t)rule->constant : 0);
    default:
        return apply_compare_exchange(step);
    }
}
