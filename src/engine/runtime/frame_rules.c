/* Runs a description's call frame instructions (DWARF 5, section 6.4) as far as one pc. */
#include "engine/runtime/frame_rules.h"

enum instruction {
    CFA_NOP = 0x00,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_ADVANCE_LOC = 0x40, /* these three hold an operand in their low six bits */
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

enum { OP_DEREF = 0x06, OP_PLUS_UCONST = 0x23, OP_BREG0 = 0x70 };
enum { REMEMBERED_LIMIT = 8, WORD = 8, NO_BASE = 255, LONG_PROGRAM = 256 };

struct machine {
    const struct frame_description *description;
    uint64_t location, pc;
    struct frame_row row, initial, remembered[REMEMBERED_LIMIT];
    size_t depth;
    bool has_used_pc;
};

static struct frame_place *place_of(struct frame_row *row, uint64_t reg) {
    return &row->places[reg == DWARF_FP       ? KEPT_FP
                        : reg == DWARF_BP     ? KEPT_BP
                        : reg == DWARF_RETURN ? KEPT_RETURN
                                              : KEPT_OTHER];
}

static int64_t read_factored(const struct machine *machine, struct scanner *program, bool is_signed) {
    uint64_t count = is_signed ? scan_sleb(program) : scan_uleb(program);
    return (int64_t)(count * machine->description->data_factor);
}

static uint64_t read_base(struct scanner *expression, int64_t *offset) {
    uint64_t reg = (uint64_t)scan_u8(expression) - OP_BREG0;
    *offset = (int64_t)scan_sleb(expression);
    return reg <= DWARF_RETURN && !expression->has_failed ? reg : NO_BASE;
}

/* Follows the forms in use: a pointer saved before realigning the stack, and the linker's for the PLT. */
static void define_by_expression(struct frame_row *row, struct scanner expression, uint64_t pc) {
    row->base = read_base(&expression, &row->offset);
    row->flags = 0;
    uint64_t next = scan_u8(&expression);
    if (row->base == DWARF_SP && next == OP_BREG0 + DWARF_RETURN) {
        row->offset = plt_frame_size(pc);
        return;
    }
    if (next == OP_DEREF) {
        row->flags = RULE_LOADS_CFA;
        next = scan_u8(&expression);
    }
    if (row->flags && next == OP_PLUS_UCONST && scan_uleb(&expression) == WORD) {
        row->flags |= RULE_CFA_PLUS_WORD;
        next = scan_u8(&expression);
    }
    if (next)
        row->base = NO_BASE;
}

static struct frame_place place_by_expression(struct scanner expression) {
    int64_t offset;
    bool is_from_fp = read_base(&expression, &offset) == DWARF_FP && expression.at == expression.end;
    return (struct frame_place){is_from_fp ? PLACE_FROM_FP : PLACE_UNKNOWN, offset};
}

static void set_place(struct machine *machine, struct scanner *program, unsigned instruction, uint64_t reg) {
    struct frame_place *place = place_of(&machine->row, reg);
    switch (instruction) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        *place = (struct frame_place){PLACE_FROM_CFA,
                                      read_factored(machine, program, instruction != CFA_OFFSET_EXTENDED)};
        return;
    case CFA_RESTORE_EXTENDED:
        *place = *place_of(&machine->initial, reg);
        return;
    case CFA_UNDEFINED:
    case CFA_SAME_VALUE:
        place->kind = instruction == CFA_UNDEFINED ? PLACE_UNDEFINED : PLACE_SAME;
        return;
    case CFA_REGISTER:
        *place = (struct frame_place){PLACE_REGISTER, (int64_t)scan_uleb(program)};
        return;
    case CFA_EXPRESSION:
        *place = place_by_expression(scan_block(program, scan_uleb(program)));
        return;
    case CFA_VAL_EXPRESSION:
        scan_block(program, scan_uleb(program));
        break;
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        scan_uleb(program);
        break;
    default:
        program->has_failed = true;
    }
    place->kind = PLACE_UNKNOWN;
}

static void define_cfa(struct machine *machine, struct scanner *program, unsigned instruction) {
    struct frame_row *row = &machine->row;
    if (instruction != CFA_DEF_CFA_OFFSET && instruction != CFA_DEF_CFA_OFFSET_SF) {
        row->base = scan_uleb(program);
        row->flags = 0;
    }
    if (instruction == CFA_DEF_CFA_SF || instruction == CFA_DEF_CFA_OFFSET_SF)
        row->offset = read_factored(machine, program, true);
    else if (instruction != CFA_DEF_CFA_REGISTER)
        row->offset = (int64_t)scan_uleb(program);
}

static void step(struct machine *machine, struct scanner *program) {
    unsigned instruction = scan_u8(program), operand = instruction & 0x3f;
    uint64_t factor = machine->description->code_factor;
    switch (instruction < CFA_ADVANCE_LOC ? instruction : instruction - operand) {
    case CFA_NOP:
        return;
    case CFA_ADVANCE_LOC:
        machine->location += operand * factor;
        return;
    case CFA_ADVANCE_LOC1 ... CFA_ADVANCE_LOC4:
        machine->location += scan_fixed(program, 1U << (instruction - CFA_ADVANCE_LOC1)) * factor;
        return;
    case CFA_SET_LOC:
        machine->location = scan_pointer(program, machine->description->encoding, 0);
        return;
    case CFA_REMEMBER_STATE:
        if (!(program->has_failed |= machine->depth == REMEMBERED_LIMIT))
            machine->remembered[machine->depth++] = machine->row;
        return;
    case CFA_RESTORE_STATE:
        if (!(program->has_failed |= machine->depth == 0))
            machine->row = machine->remembered[--machine->depth];
        return;
    case CFA_DEF_CFA ... CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_SF ... CFA_DEF_CFA_OFFSET_SF:
        return define_cfa(machine, program, instruction);
    case CFA_DEF_CFA_EXPRESSION:
        machine->has_used_pc = true;
        return define_by_expression(&machine->row, scan_block(program, scan_uleb(program)), machine->pc);
    case CFA_GNU_ARGS_SIZE:
        scan_uleb(program);
        return;
    case CFA_OFFSET:
        return set_place(machine, program, CFA_OFFSET_EXTENDED, operand);
    case CFA_RESTORE:
        return set_place(machine, program, CFA_RESTORE_EXTENDED, operand);
    default:
        return set_place(machine, program, instruction, scan_uleb(program));
    }
}

static bool run(struct machine *machine, struct scanner *program) {
    while (program->at < program->end && machine->location <= machine->pc && !program->has_failed)
        step(machine, program);
    return !program->has_failed;
}

static bool run_from_bookmark(struct machine *machine, struct scanner program, struct frame_bookmark *mark) {
    const uint8_t *start = program.at;
    if (mark->program == start && mark->pc <= machine->pc) {
        program.at = mark->next;
        machine->location = mark->location;
        machine->row = mark->row;
    }
    if (!run(machine, &program))
        return false;
    if (program.at - start >= LONG_PROGRAM && !machine->depth && !machine->has_used_pc) {
        mark->program = NULL; /* the process may be killed in between */
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        *mark = (struct frame_bookmark){NULL, program.at, machine->pc, machine->location, machine->row};
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        mark->program = start;
    }
    return true;
}

static int8_t slot_of(struct frame_place place, unsigned wanted_kind) {
    if (place.kind == PLACE_SAME)
        return SLOT_UNSAVED;
    int64_t slot = place.value / WORD;
    bool fits =
        place.kind == wanted_kind && place.value % WORD == 0 && slot > SLOT_LOST && slot < SLOT_UNSAVED;
    return (int8_t)(fits ? slot : SLOT_LOST);
}

static struct frame_rule rule_of(const struct frame_row *row) {
    struct frame_place link = row->places[KEPT_RETURN];
    if (link.kind == PLACE_UNDEFINED)
        return (struct frame_rule){.kind = RULE_OUTERMOST};
    bool is_pushed = link.kind == PLACE_FROM_CFA && link.value == -WORD;
    bool is_held =
        link.kind == PLACE_REGISTER && (uint64_t)link.value < DWARF_RETURN && link.value != DWARF_SP;
    if (row->base >= DWARF_RETURN || row->offset != (int32_t)row->offset || !(is_pushed || is_held))
        return (struct frame_rule){.kind = RULE_NONE};
    unsigned saves = row->places[KEPT_FP].kind == PLACE_FROM_FP ? PLACE_FROM_FP : PLACE_FROM_CFA;
    unsigned flags = row->flags | (saves == PLACE_FROM_FP ? RULE_SAVES_AT_FP : 0);
    bool is_plain = !flags && is_pushed && (row->base == DWARF_SP || row->base == DWARF_FP);
    return (struct frame_rule){.offset = (int32_t)row->offset,
                               .kind = is_plain ? RULE_PLAIN : RULE_GENERAL,
                               .flags = flags & 0x1f,
                               .base = row->base & 0xf,
                               .link = (unsigned)(is_held ? link.value : DWARF_SP) & 0xf,
                               .fp_slot = slot_of(row->places[KEPT_FP], saves),
                               .bp_slot = slot_of(row->places[KEPT_BP], saves)};
}

struct frame_rule frame_rule_at(const struct frame_index *index, struct frame_bookmark *bookmark,
                                uint64_t pc) {
    struct frame_description description;
    if (!frame_description_at(index, pc, &description) || description.return_register != DWARF_RETURN)
        return (struct frame_rule){.kind = RULE_NONE};
    if (description.is_signal)
        return (struct frame_rule){.kind = RULE_SIGNAL};
    struct machine machine = {&description, description.start, pc, .row.base = NO_BASE};
    bool has_run = run(&machine, &description.common_program);
    machine.initial = machine.row;
    return has_run && run_from_bookmark(&machine, description.own_program, bookmark)
               ? rule_of(&machine.row)
               : (struct frame_rule){.kind = RULE_NONE};
}
