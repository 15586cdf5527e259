/* The rules for operands of any size: moves, logic, and work on elements. */
#include "engine/runtime/check/propagation.h"

#include "engine/runtime/processor.h"

static uint64_t element_of(const union bits *bits, unsigned index, unsigned size) {
    if (size > 8)
        return bits->words[2 * index] | bits->words[2 * index + 1];
    return bits->words[index * size / 8] >> index * size % 8 * 8 & low_bytes(size);
}

static void set_element(union bits *bits, unsigned index, unsigned size, uint64_t value) {
    for (unsigned i = 0; i < size; i++)
        bits->bytes[index * size + i] = (uint8_t)(value >> i % 8 * 8);
}

static void fill_bits(union bits *bits, bool is_undefined) {
    for (size_t i = 0; i < COUNT_OF(bits->words); i++)
        ((volatile uint64_t *)bits->words)[i] = is_undefined ? UINT64_MAX : 0;
}

static bool is_mask_register(struct rule_operand operand) {
    return operand.kind == OPERAND_REGISTER && operand.reg >= FIRST_MASK_REGISTER &&
           operand.reg < FIRST_REAL_REGISTER;
}

/* ---- Masks ---- */

static bool is_selected(struct rule_operand mask, const union bits *bits, unsigned index) {
    return is_mask_register(mask) ? *bits->words >> index & 1
                                  : bits->bytes[(index + 1) * mask.element - 1] >> 7;
}

/* With `only_doubts`, the processor has applied the mask's value already. */
static void apply_mask(struct propagation *step, union bits *result, bool only_doubts) {
    const struct shadow_rule *rule = step->rule;
    struct rule_operand output = *rule->outputs;
    union bits value, doubts, old;
    if (!rule->mask.size)
        return;
    clear_bits(&doubts);
    clear_bits(&old);
    read_register_value(rule->mask.reg, rule->mask.size, &value);
    if (load_register(step->thread, rule->mask, &doubts) && !step->has_undefined_input)
        step->origin = register_origin(step->thread, rule->mask.reg);
    if (is_mask_register(output)) {
        *result->words = (*result->words & *value.words) |
                         (*doubts.words & (rule->count < 64 ? (UINT64_C(1) << rule->count) - 1 : UINT64_MAX));
        return;
    }
    if (rule->may_keep && output.kind == OPERAND_REGISTER)
        load_register(step->thread, output, &old);
    for (unsigned i = 0; i < rule->count; i++)
        if (is_selected(rule->mask, &doubts, i) &&
            output.kind == OPERAND_MEMORY) /* it decides what is written */
            return report_use(step->thread, CHECK_UNDEFINED_ADDRESS,
                              register_origin(step->thread, rule->mask.reg));
        else if (is_selected(rule->mask, &doubts, i))
            set_element(result, i, output.element, UINT64_MAX);
        else if (!only_doubts && !is_selected(rule->mask, &value, i))
            set_element(result, i, output.element, element_of(&old, i, output.element));
}

/* ---- Logic ---- */

struct outcomes {
    uint64_t may_be_zero, may_be_one;
};

static struct outcomes evaluate(const struct propagation *step, const union bits *values, unsigned table,
                                unsigned word) {
    unsigned count = step->rule->input_count;
    struct outcomes outcomes = {0};
    for (unsigned row = 0; row < 1U << count; row++) {
        uint64_t possible = UINT64_MAX;
        for (unsigned i = 0; i < count; i++)
            possible &= step->inputs[i].words[word] |
                        (row >> (count - 1 - i) & 1 ? values[i].words[word] : ~values[i].words[word]);
        *(table >> row & 1 ? &outcomes.may_be_one : &outcomes.may_be_zero) |= possible;
    }
    return outcomes;
}

static void read_values(const struct propagation *step, union bits *values) {
    for (unsigned i = 0; i < step->rule->input_count; i++)
        input_value(step, i, &values[i]);
}

static void apply_bitwise(struct propagation *step, union bits *result) {
    const struct shadow_rule *rule = step->rule;
    unsigned size = rule->output_count ? rule->outputs->size : rule->inputs->size;
    union bits values[RULE_INPUT_LIMIT];
    struct outcomes outcomes = {0};
    if (step->has_undefined_input)
        read_values(step, values);
    for (unsigned word = 0; step->has_undefined_input && 8 * word < size; word++) {
        outcomes = evaluate(step, values, rule->detail, word);
        result->words[word] = outcomes.may_be_zero & outcomes.may_be_one;
    }
    set_flags(step, flags_of_result(outcomes.may_be_one, *result->words, (unsigned)lesser(size, 8)), 0);
}

/* Whether it is undefined that some of the bits that count are set. */
static bool is_any_undefined(const struct propagation *step, const union bits *values, unsigned table) {
    unsigned size = step->rule->inputs->size;
    uint64_t ones = 0, undefined = 0;
    for (unsigned word = 0; 8 * word < size; word++) {
        struct outcomes outcomes = evaluate(step, values, table, word);
        uint64_t counted = (uint64_t)step->rule->constant & low_bytes(size);
        ones |= ~outcomes.may_be_zero & counted;
        undefined |= outcomes.may_be_zero & outcomes.may_be_one & counted;
    }
    return undefined && !ones;
}

static void apply_bits_test(const struct propagation *step) {
    union bits values[RULE_INPUT_LIMIT];
    read_values(step, values);
    set_flags(step,
              (is_any_undefined(step, values, step->rule->detail & UINT8_MAX) ? FLAG_ZERO : 0U) |
                  (is_any_undefined(step, values, step->rule->detail >> 8) ? FLAG_CARRY : 0U),
              0);
}

/* ---- Elements ---- */

static bool is_lane_decided(const struct propagation *step, const union bits *values, unsigned index) {
    unsigned size = step->rule->inputs->element;
    uint64_t a = element_of(&values[0], index, size), undefined_a = element_of(&step->inputs[0], index, size);
    uint64_t b = element_of(&values[1], index, size), undefined_b = element_of(&step->inputs[1], index, size);
    if (step->rule->detail == LANE_EQUAL)
        return (a ^ b) & ~(undefined_a | undefined_b);
    return (!undefined_a && a <= (b & ~undefined_b)) || (!undefined_b && b <= (a & ~undefined_a));
}

static void apply_lanewise(struct propagation *step, union bits *result) {
    const struct shadow_rule *rule = step->rule;
    unsigned inputs = rule->input_count - rule->has_base;
    bool needs_values = rule->detail == LANE_EQUAL || rule->detail == LANE_UNSIGNED_MINIMUM;
    union bits values[RULE_INPUT_LIMIT];
    if (!step->has_undefined_input)
        return;
    if (rule->has_base)
        *result = step->inputs[inputs];
    if (needs_values)
        read_values(step, values);
    for (unsigned index = 0; index < rule->count; index++) {
        uint64_t undefined = 0;
        for (unsigned i = 0; i < inputs; i++)
            undefined |= element_of(&step->inputs[i], index, rule->inputs[i].element);
        undefined &= rule->constant ? (uint64_t)rule->constant : UINT64_MAX;
        if (rule->detail == LANE_CARRIES_UP)
            undefined |= -undefined;
        else if (undefined)
            undefined = needs_values && is_lane_decided(step, values, index) ? 0 : UINT64_MAX;
        if (is_mask_register(*rule->outputs))
            *result->words |= (uint64_t)(undefined != 0) << index;
        else if (undefined || rule->has_base)
            set_element(result, index, rule->outputs->element, undefined);
    }
}

static void apply_pairwise(const struct propagation *step, union bits *result) {
    unsigned size = step->rule->outputs->element,
             per_lane = (unsigned)lesser(step->rule->outputs->size, 16) / size;
    for (unsigned index = 0; index < step->rule->outputs->size / size; index++) {
        unsigned lane = index / per_lane, half = per_lane / 2, within = index % per_lane;
        if (element_of(&step->inputs[within / half], lane * half + within % half, 2 * size))
            set_element(result, index, size, UINT64_MAX);
    }
}

static bool is_text_undefined(const struct propagation *step, unsigned input) {
    unsigned size = step->rule->detail, count = step->rule->inputs->size / size;
    bool has_lengths = step->rule->input_count > 2;
    int64_t length = has_lengths ? (int32_t)integer_value(step, input + 2) : INT32_MAX;
    union bits value;
    input_value(step, input, &value);
    for (unsigned i = 0; i < lesser(count, (uint64_t)(length < 0 ? -length : length)); i++)
        if (element_of(&step->inputs[input], i, size) || (!has_lengths && !element_of(&value, i, size)))
            return element_of(&step->inputs[input], i, size);
    return has_lengths && *step->inputs[input + 2].words;
}

/* ---- Replaying ---- */

static uint64_t *slot_of(struct replay_frame *frame, struct rule_operand operand) {
    return operand.kind == OPERAND_MEMORY ? frame->memory
           : is_vector(operand.reg)       ? frame->vectors[operand.slot]
           : is_general(operand.reg)      ? &frame->general[operand.slot]
                                          : &frame->masks[operand.slot];
}

static void copy_words(uint64_t *to, const uint64_t *from, struct rule_operand operand) {
    bool is_wide = operand.kind == OPERAND_MEMORY || is_vector(operand.reg);
    for (unsigned i = 0; i < (is_wide ? WIDEST_OPERAND / 8 : 1); i++)
        ((volatile uint64_t *)to)[i] = from[i];
}

static void add_control_doubts(const struct propagation *step, unsigned input, union bits *result) {
    struct rule_operand control = step->rule->inputs[input];
    if ((control.flags & CONTROLS_ALL) && *step->inputs[input].words)
        fill_bits(result, true);
    for (unsigned i = 0; (control.flags & CONTROLS_LANES) && i < step->rule->outputs->size / control.element;
         i++)
        if (element_of(&step->inputs[input], i, control.element))
            set_element(result, i, control.element, UINT64_MAX);
}

static void apply_replay(struct propagation *step, union bits *result) {
    const struct shadow_rule *rule = step->rule;
    struct replay_frame frame;
    union bits value;
    if (rule->outputs->kind == OPERAND_REGISTER)
        load_register(step->thread, *rule->outputs, result);
    copy_words(slot_of(&frame, *rule->outputs), result->words, *rule->outputs);
    if (rule->mask.size) {
        read_register_value(rule->mask.reg, rule->mask.size, &value);
        *slot_of(&frame, rule->mask) = *value.words;
    }
    for (unsigned i = 0; i < rule->input_count; i++) {
        bool controls = rule->inputs[i].flags & (CONTROLS_ALL | CONTROLS_LANES);
        if (controls)
            input_value(step, i, &value);
        copy_words(slot_of(&frame, rule->inputs[i]), controls ? value.words : step->inputs[i].words,
                   rule->inputs[i]);
    }
    replay(&step->site->steps[step->site->step_count], &frame, rule->is_narrow);
    copy_words(result->words, slot_of(&frame, *rule->outputs), *rule->outputs);
    for (unsigned i = 0; i < rule->input_count; i++)
        add_control_doubts(step, i, result);
    set_flags(step,
              flags_of_result(0, *result->words, (unsigned)lesser(rule->outputs->size, 8)) |
                  (step->has_undefined_input ? FLAG_CARRY | FLAG_OVERFLOW : 0U),
              0);
}

/* ---- One instruction ---- */

static void set_all_outputs(struct propagation *step, union bits *result, bool is_undefined) {
    fill_bits(result, is_undefined);
    for (unsigned i = 1; i < step->rule->output_count; i++)
        set_output(step, i, result);
    set_flags(step, is_undefined ? ALL_FLAGS : 0, 0);
    if (step->accesses->write.step && step->accesses->write.step->size > sizeof *result)
        define_bytes(step->accesses->write.address, step->accesses->write.step->size);
}

void apply_vector_rule(struct propagation *step) {
    union bits result;
    clear_bits(&result);
    switch (step->rule->kind) {
    case RULE_EXCHANGE:
        set_output(step, 1, &step->inputs[0]);
        return set_output(step, 0, &step->inputs[1]);
    case RULE_MOVE:
        apply_mask(step, step->inputs, false);
        set_output(step, 1, &result);
        return set_output(step, 0, step->inputs);
    case RULE_TEST_BITS:
        return apply_bits_test(step);
    case RULE_BITWISE:
        apply_bitwise(step, &result);
        break;
    case RULE_LANEWISE:
        apply_lanewise(step, &result);
        break;
    case RULE_PAIRWISE:
        apply_pairwise(step, &result);
        break;
    case RULE_REPLAY:
        apply_replay(step, &result);
        break;
    case RULE_COMPARE_TEXT:
        set_all_outputs(step, &result, is_text_undefined(step, 0) || is_text_undefined(step, 1));
        break;
    default:
        set_all_outputs(step, &result, step->has_undefined_input);
    }
    apply_mask(step, &result, step->rule->kind == RULE_REPLAY);
    set_output(step, 0, &result);
}
