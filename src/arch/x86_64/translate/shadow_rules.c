/* MODE_DEFINEDNESS: works out each instruction's rule of abi/shadow_rule.h. Its effect in the IR decides,
 * unless its mnemonic has a finer rule. */
#include "arch/x86_64/translate/generator.h"

#include "base/numbers.h"
#include "base/text.h"

#include <stdatomic.h>

/* Truth tables for one input, and for two. */
enum {
    ALWAYS_ZERO = 0,
    NOT_A = 1,
    A_AND_B = 8,
    NOT_A_AND_B = 2,
    A_OR_B = 14,
    A_XOR_B = 6,
    A_NOR_B = 1,
    A_XNOR_B = 9
};

/* What a rule needs besides its kind and detail. */
enum form {
    PLAIN,
    NO_INPUTS,
    SELF_CANCELS, /* with equal inputs, the result does not depend on them */
    SCALAR,       /* it works on the lowest element */
    SCALAR_UNARY, /* and on the last input alone */
    SECOND_CONTROLS_LANES,
    LAST_CONTROLS_LANES,
    LAST_CONTROLS_ALL,
    MOVES_UNDER_MASK,
    SPREADS_SIGN,
};

struct refinement {
    const char *patterns;
    enum shadow_rule_kind kind;
    uint16_t detail;
    enum form form;
    uint8_t element; /* of all operands, where the decoder's differ or mislead */
    int64_t constant;
};

#define SIGNS_OF(bytes) ((bytes) == 8 ? INT64_MIN : INT64_MIN | 1U << 31)

/* The first that matches holds. */
static const struct refinement refinements[] = {
    {"cpuid|xgetbv|cmpxchg8b|cmpxchg16b|enter|int*|syscall|clzero|xbegin", RULE_OPAQUE, .form = NO_INPUTS},
    {"cwd|cdq|cqo", RULE_SHIFT, SHIFTS_SIGNED, SPREADS_SIGN},
    {"rol", RULE_SHIFT, ROTATES_LEFT},
    {"ror?(x)", RULE_SHIFT, ROTATES_RIGHT},
    {"bsf|tzcnt", RULE_SCAN, FINDS_LOWEST},
    {"bsr|lzcnt", RULE_SCAN, FINDS_HIGHEST},
    {"popcnt", RULE_SCAN, COUNTS_ONES},
    {"blsr", RULE_SCAN, CLEARS_LOWEST},
    {"blsi|blsmsk", RULE_SCAN, MASKS_LOWEST},
    {"bt|btc", RULE_TEST_BIT, KEEPS_BIT},
    {"bt[rs]", RULE_TEST_BIT, DEFINES_BIT},
    {"sbb", RULE_SUBTRACT},
    {"set*", RULE_FROM_FLAGS, .constant = 1},
    {"lahf", RULE_FROM_FLAGS, .constant = 0xd5},
    {"pushf*", RULE_FROM_FLAGS, .constant = 0x8d5},
    {"popf*|kadd?", RULE_OPAQUE},
    {"loop*", RULE_BRANCH, .constant = 1},
    {"sh[lr]d|pdep|pext|bextr|bzhi", RULE_REPLAY, .form = LAST_CONTROLS_ALL},
    {"fxch", RULE_EXCHANGE},
    {"?(f)xsave*", RULE_SAVE_STATE},
    {"?(f)xrstor*", RULE_RESTORE_STATE},
    {"zero@(all|upper)|?(f)emms|fninit|fnsave|frstor", RULE_DEFINE_REGISTERS},

    {"kxnor?", RULE_BITWISE, A_XNOR_B},
    {"pternlog?", RULE_BITWISE},
    {"ptest|ktest?", RULE_TEST_BITS, A_AND_B | NOT_A_AND_B << 8, .constant = -1},
    {"testps", RULE_TEST_BITS, A_AND_B | NOT_A_AND_B << 8, .constant = SIGNS_OF(4)},
    {"testpd", RULE_TEST_BITS, A_AND_B | NOT_A_AND_B << 8, .constant = SIGNS_OF(8)},
    {"kortest?", RULE_TEST_BITS, A_OR_B | A_NOR_B << 8, .constant = -1},
    {"pcmp[ei]str[im]", RULE_COMPARE_TEXT},
    {"?(p)maskmov*|?(p)gather[dq]*([dq]|p[sd])|?(p)scatter[dq]*([dq]|p[sd])", RULE_MOVE,
     .form = MOVES_UNDER_MASK},

    {"pshufb|permilp[sd]|?(p)blendv*|ps@(ll|rl|ra)v?|pro[lr]v?", RULE_REPLAY, .form = LAST_CONTROLS_LANES},
    {"perm@([bwdq]|p[sd]|t2*)", RULE_REPLAY, .form = SECOND_CONTROLS_LANES},
    {"ps@(ll|rl|ra)[wdq]", RULE_REPLAY, .form = LAST_CONTROLS_ALL},
    {"pmov[sz]x*|?(p)movmsk*|pmov?2m|pmovm2?|pmov[wdq][bwd]|?(p)blend*|pro[lr]?|psh[lr]d?|align[dq]|"
     "?(p)compress*|?(p)expand*|kshift*",
     RULE_REPLAY},
    {"permi2*|pshufbitqmb|extrq|insertq|sha*|sm[34]*", RULE_OPAQUE},

    {"pack?swb", RULE_PAIRWISE, .element = 1},
    {"pack?sdw|ph@(add|sub)?(s)w", RULE_PAIRWISE, .element = 2},
    {"ph@(add|sub)d|h@(add|sub)ps", RULE_PAIRWISE, .element = 4},
    {"h@(add|sub)pd", RULE_PAIRWISE, .element = 8},
    {"pcmpeq?", RULE_LANEWISE, LANE_EQUAL, SELF_CANCELS},
    {"pminu?", RULE_LANEWISE, LANE_UNSIGNED_MINIMUM},
    {"padd?|pmull?", RULE_LANEWISE, LANE_CARRIES_UP},
    {"psub?", RULE_LANEWISE, LANE_CARRIES_UP, SELF_CANCELS},
    {"psub?(u)s?|pcmpgt?", RULE_LANEWISE, .form = SELF_CANCELS},
    {"pmaddubsw", RULE_LANEWISE, .element = 2},
    {"pmaddwd|pdp*|dpbf16ps", RULE_LANEWISE, .element = 4},
    {"pmul?(u)dq", RULE_LANEWISE, LANE_CARRIES_UP, .element = 8, .constant = UINT32_MAX},
    {"psadbw|pmadd52*", RULE_LANEWISE, .element = 8},
    {"aes@(enc|dec)?(last)", RULE_LANEWISE, .element = 16},
    {"cvtne2*", RULE_OPAQUE},
    {"@(sqrt|rcp*|rsqrt*|round|rndscale|reduce|getexp|getmant)s[sdh]|cvt*2s[sdh]", RULE_LANEWISE,
     .form = SCALAR_UNARY},
    {"@(add|sub|mul|div|min|max|cmp|scalef|range|f?(n)m@(add|sub)*)s[sdh]", RULE_LANEWISE, .form = SCALAR},
    {"cvt?(t)@(p?|?(u)?q|?(u)w)2*|@(addsub|rcp*|rsqrt*|rndscale|scalef|getexp|getmant|range|reduce|fpclass)p["
     "sdh]|"
     "psign?|pcmp?(u)?|ptest?(n)m?|popcnt?|plzcnt?|pmov?(u)s[wdq][bwd]",
     RULE_LANEWISE},
};

/* Or NULL. */
static const struct refinement *refinement_of(ZydisMnemonic mnemonic) {
    static _Atomic uint8_t known[ZYDIS_MNEMONIC_MAX_VALUE + 1]; /* each is one more than its index, or 0 */
    size_t index = atomic_load_explicit(&known[mnemonic], memory_order_relaxed);
    if (!index--) {
        for (index = 0;
             index < COUNT_OF(refinements) && !mnemonic_matches(mnemonic, refinements[index].patterns);)
            index++;
        known[mnemonic] = (uint8_t)(index + 1);
    }
    return index < COUNT_OF(refinements) ? &refinements[index] : NULL;
}

static struct refinement by_effect(const struct instruction *instruction) {
    static const struct refinement rules[] = {
        [EFFECT_MOVE] = {.kind = RULE_MOVE},
        [EFFECT_SIGN_EXTEND] = {.kind = RULE_SIGN_EXTEND},
        [EFFECT_SELECT] = {.kind = RULE_SELECT},
        [EFFECT_ADD] = {.kind = RULE_ADD},
        [EFFECT_SUBTRACT] = {.kind = RULE_SUBTRACT},
        [EFFECT_ADD_WITH_CARRY] = {.kind = RULE_ADD},
        [EFFECT_NEGATE] = {.kind = RULE_SUBTRACT},
        [EFFECT_MULTIPLY] = {.kind = RULE_MULTIPLY},
        [EFFECT_NOT] = {.kind = RULE_BITWISE, NOT_A},
        [EFFECT_AND] = {.kind = RULE_BITWISE, A_AND_B},
        [EFFECT_AND_NOT] = {.kind = RULE_BITWISE, NOT_A_AND_B},
        [EFFECT_OR] = {.kind = RULE_BITWISE, A_OR_B},
        [EFFECT_XOR] = {.kind = RULE_BITWISE, A_XOR_B},
        [EFFECT_SHIFT_LEFT] = {.kind = RULE_SHIFT, SHIFTS_LEFT},
        [EFFECT_SHIFT_RIGHT] = {.kind = RULE_SHIFT, SHIFTS_RIGHT},
        [EFFECT_SHIFT_SIGNED] = {.kind = RULE_SHIFT, SHIFTS_SIGNED},
        [EFFECT_COMPARE] = {.kind = RULE_SUBTRACT},
        [EFFECT_TEST] = {.kind = RULE_BITWISE, A_AND_B},
        [EFFECT_LANEWISE] = {.kind = RULE_LANEWISE},
        [EFFECT_SHUFFLE] = {.kind = RULE_REPLAY},
        [EFFECT_EXCHANGE] = {.kind = RULE_EXCHANGE},
        [EFFECT_FETCH_ADD] = {.kind = RULE_FETCH_ADD},
        [EFFECT_COMPARE_EXCHANGE] = {.kind = RULE_COMPARE_EXCHANGE},
        [EFFECT_PUSH] = {.kind = RULE_MOVE},
        [EFFECT_POP] = {.kind = RULE_MOVE},
        [EFFECT_POP_FRAME] = {.kind = RULE_MOVE},
        [EFFECT_READ_CLOCK] = {.kind = RULE_OPAQUE},
    };
    if (instruction->effect == EFFECT_BRANCH)
        return (struct refinement){.kind =
                                       instruction->branch == BRANCH_CONDITIONAL ? RULE_BRANCH : RULE_JUMP};
    bool is_listed = rules[instruction->effect].kind || instruction->effect == EFFECT_SIGN_EXTEND;
    return is_listed ? rules[instruction->effect] : (struct refinement){.kind = RULE_OPAQUE};
}

/* ---- Registers ---- */

/* vzeroupper, vzeroall and emms name none. */
static uint64_t hidden_registers(const struct instruction *instruction) {
    const struct encoding *encoding = encoding_of(instruction);
    if (encoding->is_legacy &&
        ((encoding->opcode & 0xf8) == 0xd8 ||
         (!instruction->operand_count && (encoding->opcode == 0x77 || encoding->opcode == 0x0e))))
        return undefined_bit(FIRST_REAL_REGISTER);
    if (encoding->opcode != 0x77 || instruction->operand_count)
        return 0;
    bool zeroes_all = instruction->bytes[instruction->length - 2] & 4;
    return zeroes_all ? (uint64_t)UINT16_MAX << 32 : undefined_bit(REGISTER_UPPER_PARTS);
}

uint64_t registers_touched(const struct instruction *instruction) {
    if (instruction->effect == EFFECT_NONE || instruction->branch == BRANCH_SYSCALL)
        return 0;
    uint64_t touched = (instruction->used | instruction->written) & ~only(RSP);
    for (const struct operand *operand = instruction->operands;
         operand < instruction->operands + instruction->operand_count; operand++)
        touched |= undefined_bit(operand->value.a) | undefined_bit(operand->value.b);
    return touched | hidden_registers(instruction);
}

/* ---- Operands ---- */

struct deriving {
    struct decoded decoded;
    struct refinement refinement;
    struct shadow_rule rule;
    const struct operation *vector_step; /* or NULL */
    unsigned reads;
};

static bool is_string(const struct decoded *decoded) {
    return decoded->zydis.meta.category == ZYDIS_CATEGORY_STRINGOP;
}

/* What a string instruction steps, and the stack's pointers, are addresses and nothing more. */
static bool is_followed(const struct deriving *deriving, const ZydisDecodedOperand *operand) {
    const struct instruction *instruction = deriving->decoded.instruction;
    bool is_hidden = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return deriving->rule.kind < RULE_BRANCH || deriving->rule.kind == RULE_MOVE ||
               (deriving->rule.kind == RULE_BITWISE && deriving->rule.detail);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return instruction->step_count && instruction->branch != BRANCH_RETURN;
    unsigned reg =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? ir_register(operand->reg.value) : REGISTER_OTHER;
    if (is_hidden && (reg == RSP || (is_string(&deriving->decoded) && (reg == RSI || reg == RDI))))
        return false;
    return reg != REGISTER_OTHER && reg != REGISTER_FLAGS;
}

/* The size that a mnemonic's last letter stands for, if it starts with that one; else 0. */
static unsigned size_by_name(const struct deriving *deriving, char first) {
    static const char letters[] = "bwdq";
    const char *name = ZydisMnemonicGetString(deriving->decoded.zydis.mnemonic);
    name += *name == 'v';
    const char *letter = strchr(letters, name[strlen(name) - 1]);
    bool misleads = starts_with(name, "pmov") || strcmp(name, "permilpd") == 0;
    return *name == first && letter && !misleads ? 1U << (letter - letters) : 0;
}

/* For masks and for packed integers, the name says more than the decoder does. */
static struct rule_operand measure(const struct deriving *deriving, const ZydisDecodedOperand *from) {
    bool has_one_size =
        deriving->rule.kind == RULE_LANEWISE || deriving->refinement.form == LAST_CONTROLS_LANES;
    unsigned of_masks = deriving->rule.kind == RULE_REPLAY ? 0 : size_by_name(deriving, 'k');
    unsigned size = (unsigned)lesser(from->size / 8U ?: 1, of_masks ?: WIDEST_OPERAND);
    unsigned element = deriving->refinement.element ?: (has_one_size ? size_by_name(deriving, 'p') : 0) ?: from->element_size / 8U ?: size;
    return (struct rule_operand){OPERAND_CONSTANT, .size = (uint8_t)size,
                                 .element = (uint8_t)lesser(element, size)};
}

static struct rule_operand convert(const struct deriving *deriving, const ZydisDecodedOperand *from) {
    const ZydisDecodedInstruction *zydis = &deriving->decoded.zydis;
    const struct operation *step = deriving->vector_step;
    struct rule_operand operand = measure(deriving, from);
    if (from->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        operand.kind = OPERAND_MEMORY;
        operand.size =
            step && index_size(&step->vector) ? (uint8_t)(step->size * step->vector.elements) : operand.size;
        operand.flags = zydis->avx.broadcast.mode && !zydis->avx.broadcast.is_static ? IS_BROADCAST : 0;
    } else if (from->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        ZydisRegister reg = from->reg.value;
        operand.kind = OPERAND_REGISTER;
        operand.reg = ir_register(reg);
        operand.offset = reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
        bool clears =
            is_general(operand.reg) ? from->size >= 32 : zydis->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
        operand.element = is_general(operand.reg) ? operand.size : operand.element;
        operand.flags = clears ? CLEARS_REST : 0;
        if (ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_X87)
            operand = (struct rule_operand){OPERAND_REGISTER, operand.reg, 0, 8, 8, IS_ON_STACK};
    }
    return operand;
}

static void add_input(struct shadow_rule *rule, struct rule_operand operand) {
    if (rule->input_count < RULE_INPUT_LIMIT)
        rule->inputs[rule->input_count++] = operand;
}

static void add_output(struct shadow_rule *rule, struct rule_operand operand) {
    if (rule->output_count < RULE_OUTPUT_LIMIT)
        rule->outputs[rule->output_count++] = operand;
}

/* Vectors are numbered from 1, since some instructions use xmm0 without naming it. */
static uint8_t slot_for(const ZydisDecodedOperand *operand, unsigned position) {
    static const uint8_t general[] = {RAX, RDX, RCX, RCX}; /* a count in cl comes third */
    unsigned reg = ir_register(operand->reg.value);
    if (operand->encoding == ZYDIS_OPERAND_ENCODING_MASK)
        return reg != FIRST_MASK_REGISTER;
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        return 0;
    return (uint8_t)(is_general(reg) ? general[position % 4] : position + (is_vector(reg) ? 1 : 2));
}

static void add_operands(struct deriving *deriving) {
    const struct decoded *decoded = &deriving->decoded;
    struct shadow_rule *rule = &deriving->rule;
    for (unsigned i = 0, position = 0; i < decoded->zydis.operand_count; i++) {
        const ZydisDecodedOperand *from = &decoded->operands[i];
        if (!is_followed(deriving, from))
            continue;
        struct rule_operand operand = convert(deriving, from);
        bool is_mask = from->encoding == ZYDIS_OPERAND_ENCODING_MASK;
        operand.slot = operand.kind == OPERAND_REGISTER ? slot_for(from, position) : 0;
        position += !is_mask;
        if (is_mask) {
            rule->mask = operand.slot ? operand : rule->mask;
            continue;
        }
        if (operand.kind == OPERAND_CONSTANT)
            rule->constant = from->imm.value.s;
        if (from->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            add_output(rule, operand);
        if (operand.kind == OPERAND_MEMORY)
            operand.reg = (uint8_t)deriving->reads;
        if ((from->actions & ZYDIS_OPERAND_ACTION_MASK_READ) && deriving->refinement.form != NO_INPUTS) {
            deriving->reads += operand.kind == OPERAND_MEMORY;
            add_input(rule, operand);
        }
    }
}

static void remove_input(struct shadow_rule *rule, unsigned index) {
    memmove(&rule->inputs[index], &rule->inputs[index + 1],
            (--rule->input_count - index) * sizeof *rule->inputs);
}

static void insert_first_input(struct shadow_rule *rule, struct rule_operand operand) {
    memmove(&rule->inputs[1], rule->inputs, rule->input_count++ * sizeof *rule->inputs);
    rule->inputs[0] = operand;
}

static bool has_same_inputs(const struct shadow_rule *rule) {
    bool is_same = rule->input_count > 1;
    for (unsigned i = 0; i < rule->input_count; i++)
        is_same &= rule->inputs[i].kind == OPERAND_REGISTER && rule->inputs[i].reg == rule->inputs->reg &&
                   rule->inputs[i].offset == rule->inputs->offset;
    return is_same;
}

/* ---- Integers ---- */

static void describe_address(struct shadow_rule *rule, const struct operand *address) {
    struct rule_operand term = {OPERAND_REGISTER, .size = (uint8_t)address->size};
    bool is_relative = address->value.a == REGISTER_BIAS;
    *rule = (struct shadow_rule){
        address->value.constant, .kind = RULE_ADD,       .detail = address->value.shift, .input_count = 2,
        .output_count = 1,       .inputs = {term, term}, .outputs = {*rule->outputs}};
    rule->inputs[0].reg = is_relative ? REGISTER_ZERO : address->value.a;
    rule->inputs[1].reg = address->value.b;
}

static void adjust_integer_rule(struct deriving *deriving) {
    const struct instruction *instruction = deriving->decoded.instruction;
    ZydisMnemonic mnemonic = deriving->decoded.zydis.mnemonic;
    struct shadow_rule *rule = &deriving->rule;
    struct rule_operand constant = {OPERAND_CONSTANT, .size = rule->inputs->size};
    if (instruction->effect == EFFECT_NEGATE) {
        insert_first_input(rule, constant);
    } else if (mnemonic == ZYDIS_MNEMONIC_INC || mnemonic == ZYDIS_MNEMONIC_DEC ||
               deriving->refinement.form == SPREADS_SIGN) {
        rule->constant = rule->kind == RULE_SHIFT ? 8 * rule->inputs->size - 1 : 1;
        add_input(rule, constant);
    } else if (rule->kind == RULE_SUBTRACT && has_same_inputs(rule)) {
        rule->inputs[0] = rule->inputs[1] = constant;
    } else if (rule->kind == RULE_SELECT) {
        rule->detail = deriving->decoded.zydis.opcode & 15;
        insert_first_input(rule, *rule->outputs);
    } else if (mnemonic == ZYDIS_MNEMONIC_MULX) {
        struct rule_operand high = rule->outputs[0];
        rule->outputs[0] = rule->outputs[1];
        rule->outputs[1] = high;
    }
    rule->may_keep = mnemonic == ZYDIS_MNEMONIC_BSF || mnemonic == ZYDIS_MNEMONIC_BSR;
    if (rule->may_keep && (rule->outputs->flags & CLEARS_REST)) /* it may keep the upper half too */
        rule->outputs->size = 8;
}

static void adjust_string_rule(struct deriving *deriving) {
    struct shadow_rule *rule = &deriving->rule;
    rule->flags_read = 0;
    if (!deriving->decoded.instruction->repeats) {
        rule->kind = rule->flags_written ? RULE_SUBTRACT : RULE_MOVE;
        return;
    }
    struct rule_operand value = {OPERAND_REGISTER, RAX,
                                 .size = (uint8_t)(deriving->decoded.zydis.operand_width / 8)};
    value.size = deriving->decoded.zydis.opcode & 1 ? value.size : 1;
    value.flags = value.size >= 4 ? CLEARS_REST : 0;
    rule->kind = RULE_STRING;
    rule->inputs[0] = (struct rule_operand){OPERAND_REGISTER, RCX, .size = 8};
    rule->inputs[1] = rule->outputs[0] = value;
}

/* ---- Floating point ---- */

static void adjust_x87_rule(struct deriving *deriving) {
    static const struct rule_operand status = {OPERAND_REGISTER, REGISTER_REAL_STATUS, .size = 1};
    ZydisMnemonic mnemonic = deriving->decoded.zydis.mnemonic;
    struct shadow_rule *rule = &deriving->rule;
    bool pushes = mnemonic_matches(mnemonic, "fld!(cw|env)|f[ib]ld|fptan|fsincos|fxtract");
    rule->pops = mnemonic_matches(mnemonic, "*pp")
                     ? 2
                     : mnemonic_matches(mnemonic, "!(fnop|f??cstp)@(p|p1)|fpatan|fyl2x") &&
                           !mnemonic_matches(mnemonic, "fnop|f??cstp");
    for (unsigned i = 0; pushes && i < rule->output_count; i++)
        rule->outputs[i].reg =
            (uint8_t)(FIRST_REAL_REGISTER + (rule->outputs[i].reg - FIRST_REAL_REGISTER + 7) % 8);
    if (mnemonic_matches(mnemonic, "f?([ui])com?(p|pp)|ftst|fxam|fprem*"))
        add_output(rule, status);
    if (mnemonic_matches(mnemonic, "fcmov*"))
        add_input(rule, *rule->outputs);
    if (mnemonic == ZYDIS_MNEMONIC_FNSTSW) {
        rule->kind = RULE_FROM_FLAGS;
        rule->constant = 0x4700; /* the condition codes */
        add_input(rule, status);
    }
}

/* ---- Vectors ---- */

static void adjust_bitwise_rule(struct deriving *deriving) {
    struct shadow_rule *rule = &deriving->rule;
    if (!rule->detail)
        rule->detail = (uint8_t)deriving->decoded.zydis.raw.imm[0].value.u;
    if (!has_same_inputs(rule))
        return;
    rule->detail =
        (uint16_t)((rule->detail & 1) | (rule->detail >> ((1U << rule->input_count) - 1) & 1) << 1);
    rule->input_count = 1;
}

/* With VEX, the rest of the result comes from the first input. */
static void adjust_lanewise_rule(struct deriving *deriving) {
    struct shadow_rule *rule = &deriving->rule;
    enum form form = deriving->refinement.form;
    const struct rule_operand *result = rule->outputs;
    rule->count =
        is_vector(result->reg) || result->kind == OPERAND_MEMORY || result->reg >= FIRST_REAL_REGISTER
            ? result->size / result->element
            : WIDEST_OPERAND;
    for (unsigned i = 0; i < rule->input_count; i++)
        if (!(rule->inputs[i].flags & IS_BROADCAST))
            rule->count = (uint8_t)lesser(rule->count, rule->inputs[i].size / rule->inputs[i].element);
    if (form == SELF_CANCELS && has_same_inputs(rule))
        rule->input_count = 0;
    if (form != SCALAR && form != SCALAR_UNARY)
        return;
    struct rule_operand base = *rule->inputs;
    rule->count = 1;
    while (form == SCALAR_UNARY && rule->input_count > 1)
        remove_input(rule, 0);
    if (form == SCALAR_UNARY)
        rule->inputs->element =
            rule->inputs->kind == OPERAND_MEMORY ? rule->inputs->size : rule->inputs->element;
    if ((rule->has_base = is_vector(result->reg) && result->size > result->element))
        add_input(rule, base);
}

static void adjust_masked_move(struct deriving *deriving) {
    struct shadow_rule *rule = &deriving->rule;
    const struct operation *step = deriving->vector_step;
    bool stores = step && (step->flags & ACCESS_WRITE);
    if (!step)
        return;
    if (step->vector.mask == MASK_SIGNS)
        rule->mask = (struct rule_operand){OPERAND_REGISTER, step->vector.mask_register,
                                           .size = (uint8_t)(step->size * step->vector.elements),
                                           .element = (uint8_t)step->size};
    /* The data comes last, but for maskmovdqu's. */
    struct rule_operand data = rule->inputs[step->size == 1 ? 0 : rule->input_count - 1];
    for (unsigned i = 0; i < rule->input_count && !stores; i++)
        data = rule->inputs[i].kind == OPERAND_MEMORY ? rule->inputs[i] : data;
    rule->inputs[0] = data;
    rule->input_count = 1;
    rule->outputs->element = (uint8_t)step->size;
    rule->count = (uint8_t)step->vector.elements;
    rule->may_keep = index_size(&step->vector);
    if (rule->may_keep && step->vector.mask == MASK_BITS) /* it ends up zero */
        add_output(rule, rule->mask);
}

static ZydisRegister in_slot(ZydisRegister reg, unsigned slot) {
    ZydisRegisterClass class = ZydisRegisterGetClass(reg);
    return ZydisRegisterEncode(class, (ZyanU8)slot);
}

/* The copy takes its registers from the slots, and its memory operand from where rdi points. */
static bool encode_replay(const struct decoded *decoded, struct buffer *replay) {
    ZydisEncoderRequest request;
    uint8_t bytes[INSTRUCTION_LENGTH_LIMIT];
    ZyanUSize length = sizeof bytes;
    if (!ZYAN_SUCCESS(ZydisEncoderDecodedInstructionToEncoderRequest(
            &decoded->zydis, decoded->operands, decoded->zydis.operand_count_visible, &request)))
        return false;
    request.prefixes = 0;
    request.address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_64;
    for (unsigned i = 0, position = 0; i < request.operand_count; i++) {
        ZydisEncoderOperand *operand = &request.operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            unsigned reg = ir_register(operand->reg.value);
            if (reg >= FIRST_REAL_REGISTER)
                return false;
            operand->reg.value = in_slot(operand->reg.value, slot_for(&decoded->operands[i], position));
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            *operand = (ZydisEncoderOperand){operand->type,
                                             .mem = {.base = ZYDIS_REGISTER_RDI, .size = operand->mem.size}};
        }
        position += decoded->operands[i].encoding != ZYDIS_OPERAND_ENCODING_MASK;
    }
    if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, bytes, &length)))
        return false;
    put_bytes(replay, bytes, length);
    emit_return(replay);
    return true;
}

/* An immediate may take the place of the operand that would control it. */
static void adjust_replay_rule(struct deriving *deriving, struct buffer *replay) {
    const ZydisDecodedInstruction *zydis = &deriving->decoded.zydis;
    const ZydisDecodedOperand *last = &deriving->decoded.operands[zydis->operand_count_visible - 1];
    struct shadow_rule *rule = &deriving->rule;
    enum form form = last->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? PLAIN : deriving->refinement.form;
    if (!encode_replay(&deriving->decoded, replay)) {
        rule->kind = RULE_OPAQUE;
        return;
    }
    if (form != PLAIN)
        rule->inputs[rule->input_count - (form == SECOND_CONTROLS_LANES ? 2 : 1)].flags |=
            form == LAST_CONTROLS_ALL ? CONTROLS_ALL : CONTROLS_LANES;
    struct rule_operand *control = &rule->inputs[rule->input_count - 1];
    if (form == LAST_CONTROLS_ALL) /* the rest of a count is not looked at */
        control->size = zydis->mnemonic == ZYDIS_MNEMONIC_BZHI    ? 1
                        : zydis->mnemonic == ZYDIS_MNEMONIC_BEXTR ? 2
                                                                  : (uint8_t)lesser(control->size, 8);
    if (form == LAST_CONTROLS_ALL &&
        zydis->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY) /* a count of 0 keeps them */
        rule->flags_unspecified = rule->flags_written;
    if (last->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !(last->imm.value.u % zydis->operand_width))
        rule->flags_written = 0;
    rule->is_narrow = zydis->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    for (unsigned i = 0; i < rule->input_count + 1U; i++) {
        struct rule_operand *operand = i < rule->input_count ? &rule->inputs[i] : rule->outputs;
        if (operand->kind == OPERAND_REGISTER && is_vector(operand->reg) && !(operand->flags & CONTROLS_ALL))
            operand->size = (uint8_t)greater(operand->size, 16);
    }
}

/* Under a mask that merges, the decoder counts the result as an input too. */
static void drop_merged_result(struct deriving *deriving) {
    const ZydisDecodedInstruction *zydis = &deriving->decoded.zydis;
    struct shadow_rule *rule = &deriving->rule;
    if (!rule->mask.size || !rule->output_count)
        return;
    rule->may_keep = zydis->avx.mask.mode == ZYDIS_MASK_MODE_MERGING && is_vector(rule->outputs->reg);
    rule->count = rule->outputs->size / rule->outputs->element;
    bool reads_result = mnemonic_matches(
        zydis->mnemonic, "f*[123][123][123]*|pternlog?|perm[it]2*|pdp*|dpbf*|pmadd52*|psh[lr]dv?|fixupimm*");
    if (rule->may_keep && !reads_result &&
        (deriving->decoded.operands->actions & ZYDIS_OPERAND_ACTION_MASK_READ))
        remove_input(rule, 0);
}

static void adjust_rule(struct deriving *deriving, struct buffer *replay) {
    const struct instruction *instruction = deriving->decoded.instruction;
    const ZydisDecodedInstruction *zydis = &deriving->decoded.zydis;
    struct shadow_rule *rule = &deriving->rule;
    if (is_string(&deriving->decoded))
        adjust_string_rule(deriving);
    else if (instruction->operand_count > 1 && right_of(instruction)->kind == OPERAND_ADDRESS &&
             rule->kind == RULE_MOVE)
        describe_address(rule, right_of(instruction));
    else if (instruction->effect == EFFECT_POP_FRAME)
        rule->input_count = 1;
    else if (rule->kind == RULE_DEFINE_REGISTERS)
        rule->constant = (int64_t)hidden_registers(instruction);
    else if (zydis->meta.category == ZYDIS_CATEGORY_X87_ALU || zydis->meta.category == ZYDIS_CATEGORY_FCMOV)
        adjust_x87_rule(deriving);
    else if (rule->kind < RULE_OPAQUE)
        adjust_integer_rule(deriving);
    else if (rule->kind == RULE_BITWISE)
        adjust_bitwise_rule(deriving);
    else if (rule->kind == RULE_LANEWISE)
        adjust_lanewise_rule(deriving);
    else if (deriving->refinement.form == MOVES_UNDER_MASK)
        adjust_masked_move(deriving);
    else if (rule->kind == RULE_COMPARE_TEXT)
        rule->detail = zydis->raw.imm[0].value.u & 1 ? 2 : 1;
    else if (rule->kind == RULE_REPLAY)
        adjust_replay_rule(deriving, replay);
}

/* The IR counts a move under a mask, or one that merges two inputs, as lanewise. */
static struct refinement choose_refinement(const struct decoded *decoded) {
    const struct refinement *listed = refinement_of(decoded->zydis.mnemonic);
    if (is_string(decoded))
        return (struct refinement){.kind = RULE_MOVE};
    if (listed)
        return *listed;
    if (decoded->instruction->effect == EFFECT_LANEWISE && effect_of(decoded->zydis.mnemonic) == EFFECT_MOVE)
        return (struct refinement){.kind = RULE_REPLAY};
    return by_effect(decoded->instruction);
}

struct shadow_rule derive_rule(const struct graph *graph, const struct instruction *instruction,
                               struct buffer *replay) {
    struct instruction again;
    struct deriving deriving = {.decoded.instruction = &again};
    struct shadow_rule *rule = &deriving.rule;
    decode_instruction(instruction->bytes, instruction->length, instruction->pc, &deriving.decoded);
    again.step_count = instruction->step_count;
    deriving.refinement = choose_refinement(&deriving.decoded);
    *rule = (struct shadow_rule){deriving.refinement.constant,
                                 .kind = (uint8_t)deriving.refinement.kind,
                                 .detail = deriving.refinement.detail,
                                 .flags_read = deriving.refinement.form == NO_INPUTS ? 0 : again.flags_read,
                                 .flags_written = again.flags_written | unspecified_flags(&deriving.decoded),
                                 .flags_unspecified =
                                     unspecified_flags(&deriving.decoded) & (ALL_FLAGS & ~FLAG_HALF_CARRY)};
    register_set address_registers =
        is_string(&deriving.decoded) ? instruction->written & (only(RSI) | only(RDI)) : 0;
    for (uint32_t i = 0; i < instruction->step_count; i++) {
        const struct operation *step = &graph->steps[instruction->first_step + i];
        address_registers |= step_inputs(step);
        deriving.vector_step = step->code == OP_VECTOR ? step : deriving.vector_step;
    }
    add_operands(&deriving);
    drop_merged_result(&deriving);
    adjust_rule(&deriving, replay);
    rule->address_registers = address_registers;
    return *rule;
}
