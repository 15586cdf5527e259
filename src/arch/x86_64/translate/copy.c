/* Emits the program's own instructions, and notes how to recover its state if one faults. */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>

enum { FS_PREFIX = 0x64, GS_PREFIX = 0x65 };

struct unit_site start_site(const struct generator *generator, const struct instruction *instruction) {
    return (struct unit_site){
        .completed = (uint8_t)generator->state.completed,
        .pc = (int32_t)(instruction->pc - generator->origin),
        .size = (uint16_t)(counts_by_cursor(generator->mode) ? generator->state.completed
                                                             : generator->state.size),
    };
}

/* For the code that is emitted next. */
void add_site(struct generator *generator, struct unit_site site) {
    site.code = generator->code.size & 0xffffff;
    site.advance = (uint16_t)generator->state.advance;
    site.state |= generator->state.r11_live       ? SITE_CURSOR_PARKED
                  : generator->state.r11_borrowed ? SITE_CURSOR_BORROWED
                                                  : 0;
    arrput(generator->sites, site);
}

/* It has to suit the instruction's REX.B bit, and to need no SIB byte. */
static unsigned choose_scratch(const struct instruction *instruction) {
    unsigned reg = encoding_of(instruction)->high_base ? 15 : RDI;
    while ((instruction->used & only(reg)) || reg == R11 || (reg & 7) == RSP)
        reg--;
    return reg;
}

/* Returns the displacement that is left to add. */
static int32_t load_operand_base(struct generator *generator, const struct instruction *instruction,
                                 unsigned scratch) {
    struct buffer *code = &generator->code;
    struct sum address = modrm_address(instruction);
    if (address.a == REGISTER_BIAS) {
        uint64_t next = instruction->pc + instruction->length;
        emit_source_address(generator, scratch, next);
        return (int32_t)((uint64_t)address.constant - next);
    }
    emit_load(code, 8, scratch, in_context(CONTEXT_GS_BASE));
    if (address.a != REGISTER_ZERO)
        emit_lea(code, 8, scratch, indexed(address.a, scratch, 0, 0));
    if (address.b != REGISTER_ZERO)
        emit_lea(code, 8, scratch, indexed(scratch, address.b, address.shift, 0));
    return (int32_t)address.constant;
}

/* For an operand that is out of reach from here, or relative to the program's GS. */
static void copy_with_scratch(struct generator *generator, const struct instruction *instruction,
                              struct unit_site site) {
    struct buffer *code = &generator->code;
    const struct encoding *memory = encoding_of(instruction);
    const uint8_t *bytes = instruction->bytes;
    unsigned scratch = choose_scratch(instruction);
    emit_store(code, 8, in_context(CONTEXT_SPILL_SCRATCH), scratch);
    int32_t displacement = load_operand_base(generator, instruction, scratch);
    site.state |= SITE_SCRATCH;
    site.reg = (uint8_t)scratch;
    add_site(generator, site);
    for (unsigned i = 0; i < memory->modrm_offset; i++)
        if (!memory->through_gs || i >= memory->prefix_count ||
            (bytes[i] != GS_PREFIX && bytes[i] != FS_PREFIX))
            put_u8(code, bytes[i]);
    put_u8(code, 0x80 | (bytes[memory->modrm_offset] & 0x38) | (scratch & 7));
    put_u32(code, (uint32_t)displacement);
    put_bytes(code, bytes + memory->end_offset, (size_t)(instruction->length - memory->end_offset));
    emit_load(code, 8, scratch, in_context(CONTEXT_SPILL_SCRATCH));
}

static void copy_gs_base_move(struct generator *generator, const struct instruction *instruction) {
    struct buffer *code = &generator->code;
    unsigned reg = (unsigned)__builtin_ctz(instruction->used);
    bool wide = (instruction->bytes[instruction->length - 4] & 0xf8) == 0x48;
    if (encoding_of(instruction)->rewriting == READ_GS_BASE) {
        emit_load(code, wide ? 8 : 4, reg, in_context(CONTEXT_GS_BASE));
    } else {
        emit_store_constant(code, 8, in_context(CONTEXT_GS_BASE), 0);
        emit_store(code, wide ? 8 : 4, in_context(CONTEXT_GS_BASE), reg);
    }
}

static void add_site_after_trap(struct generator *generator, const struct instruction *instruction,
                                struct unit_site site) {
    site.state |= SITE_AFTER_TRAP;
    site.pc += instruction->length;
    site.completed++;
    add_site(generator, site);
}

static void copy_bytes(struct generator *generator, const struct instruction *instruction,
                       struct unit_site site) {
    struct buffer *code = &generator->code;
    const struct encoding *memory = encoding_of(instruction);
    bool is_relative = modrm_address(instruction).a == REGISTER_BIAS;
    if (encoding_of(instruction)->rewriting == READ_GS_BASE || memory->rewriting == WRITE_GS_BASE) {
        copy_gs_base_move(generator, instruction);
        return;
    }
    if (memory->through_gs ||
        (is_relative && !is_within_reach(generator, (uint64_t)modrm_address(instruction).constant))) {
        copy_with_scratch(generator, instruction, site);
        return;
    }
    if (instruction->can_fault)
        add_site(generator, site);
    put_bytes(code, instruction->bytes, instruction->length);
    if (is_relative)
        refer_to_source(generator, code->size - instruction->length + memory->modrm_offset + 1,
                        (uint64_t)modrm_address(instruction).constant);
    if (instruction->special == SPECIAL_TRAP)
        add_site_after_trap(generator, instruction, site);
}

void copy_instruction(struct generator *generator, const struct instruction *instruction,
                      struct unit_site site) {
    if (instruction->is_padding && instruction->special == SPECIAL_NONE)
        return;
    prepare_r11(generator, instruction);
    copy_bytes(generator, instruction, site);
    note_r11(generator, instruction);
}
