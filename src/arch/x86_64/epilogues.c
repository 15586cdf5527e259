/*
 * A call may never return, and what follows it is then other code. So paths that pass fewer calls are tried
 * first, and a frame that makes a call must be aligned as the ABI says.
 */
#include "arch/x86_64/epilogues.h"

#include "base/arrays.h"
#include "base/int_map.h"

#include <Zydis/Zydis.h>

enum { WORD = 8, STACK_ALIGNMENT = 16, MOST_INSTRUCTIONS = 20000 };

/* So far from the value that rsp or rbp had at the start. */
struct place {
    bool is_known;
    uint8_t base;
    int64_t offset;
};

struct path {
    uint64_t address;
    struct place rsp, rbp;             /* their values */
    struct place saved_rbp, saved_rbx; /* whence the caller's were popped */
    unsigned pushes;                   /* of those, on the way and not yet popped */
};

struct search {
    const struct elf_module *module;
    ZydisDecoder decoder;
    struct path *now, *after_call; /* stb_ds arrays */
    struct int_map visited;
};

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister reg) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == reg;
}

static struct place moved(struct place place, int64_t distance) {
    place.offset += distance;
    return place;
}

static struct place value_of(const struct path *path, ZydisRegister reg) {
    return reg == ZYDIS_REGISTER_RSP ? path->rsp : reg == ZYDIS_REGISTER_RBP ? path->rbp : (struct place){0};
}

static void pop(struct path *path, ZydisRegister reg) {
    bool is_kept = reg == ZYDIS_REGISTER_RBP || reg == ZYDIS_REGISTER_RBX;
    if (is_kept && path->pushes)
        path->pushes--;
    else if (is_kept)
        *(reg == ZYDIS_REGISTER_RBP ? &path->saved_rbp : &path->saved_rbx) = path->rsp;
    path->rbp.is_known &= reg != ZYDIS_REGISTER_RBP;
    path->rsp.offset += WORD;
}

/* What an instruction leaves in its first operand. */
static struct place result_of(const struct path *path, ZydisMnemonic mnemonic,
                              const ZydisDecodedOperand *operands) {
    const ZydisDecodedOperand *source = &operands[1];
    bool is_sum = mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB;
    if (is_sum && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return moved(value_of(path, operands->reg.value),
                     mnemonic == ZYDIS_MNEMONIC_ADD ? source->imm.value.s : -source->imm.value.s);
    if (mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return value_of(path, source->reg.value);
    if (mnemonic == ZYDIS_MNEMONIC_LEA && source->mem.index == ZYDIS_REGISTER_NONE)
        return moved(value_of(path, source->mem.base), source->mem.disp.value);
    return (struct place){0};
}

static void apply(struct path *path, const ZydisDecodedInstruction *instruction,
                  const ZydisDecodedOperand *operands) {
    bool writes_register = instruction->operand_count_visible &&
                           operands->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                           (operands->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    ZydisRegister written =
        writes_register ? ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands->reg.value)
                        : ZYDIS_REGISTER_NONE;
    if (instruction->meta.category == ZYDIS_CATEGORY_PUSH) {
        path->rsp.offset -= WORD;
        path->pushes +=
            is_register(operands, ZYDIS_REGISTER_RBP) || is_register(operands, ZYDIS_REGISTER_RBX);
    } else if (instruction->meta.category == ZYDIS_CATEGORY_POP) {
        pop(path, written);
    } else if (instruction->mnemonic == ZYDIS_MNEMONIC_LEAVE) {
        path->rsp = path->rbp;
        pop(path, ZYDIS_REGISTER_RBP);
    } else if (written == ZYDIS_REGISTER_RSP || written == ZYDIS_REGISTER_RBP) {
        *(written == ZYDIS_REGISTER_RSP ? &path->rsp : &path->rbp) =
            result_of(path, instruction->mnemonic, operands);
    }
}

/* Returns whether the path has come to a return, or to a tail call through the GOT. */
static bool follow(struct search *search, struct path *path) {
    while (search->visited.count < MOST_INSTRUCTIONS && !int_map_get(&search->visited, path->address)) {
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        size_t available = 0;
        const uint8_t *bytes = elf_module_bytes(search->module, path->address, &available);
        int_map_put(&search->visited, path->address, true);
        if (!bytes ||
            ZYAN_FAILED(ZydisDecoderDecodeFull(&search->decoder, bytes, available, &instruction, operands)))
            return false;
        path->address += instruction.length;
        struct path taken = *path;
        taken.address += (uint64_t)instruction.raw.imm[0].value.s;
        switch (instruction.meta.category) {
        case ZYDIS_CATEGORY_RET:
            return true;
        case ZYDIS_CATEGORY_CALL:
            arrput(search->after_call, *path);
            return false;
        case ZYDIS_CATEGORY_COND_BR:
            arrput(search->now, taken);
            break;
        case ZYDIS_CATEGORY_UNCOND_BR:
            if (operands->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
                return operands->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                       operands->mem.base == ZYDIS_REGISTER_RIP;
            *path = taken;
            break;
        default:
            if (instruction.mnemonic == ZYDIS_MNEMONIC_UD2 || instruction.mnemonic == ZYDIS_MNEMONIC_HLT ||
                instruction.mnemonic == ZYDIS_MNEMONIC_INT3)
                return false;
            apply(path, &instruction, operands);
        }
    }
    return false;
}

static int8_t slot_of(struct place saved, struct place frame) {
    int64_t slot = (saved.offset - frame.offset) / WORD;
    return (int8_t)(!saved.is_known                                            ? SLOT_UNSAVED
                    : saved.base == frame.base && slot < 0 && slot > SLOT_LOST ? slot
                                                                               : SLOT_LOST);
}

static struct frame_rule rule_at_return(const struct path *path, bool is_return_address) {
    struct place frame = moved(path->rsp, WORD);
    bool is_aligned = !is_return_address || frame.base != DWARF_RSP || frame.offset % STACK_ALIGNMENT == 0;
    if (!frame.is_known || frame.offset <= 0 || frame.offset > INT32_MAX || !is_aligned)
        return (struct frame_rule){.kind = RULE_NONE};
    return (struct frame_rule){(int32_t)frame.offset, RULE_PLAIN, .base = frame.base & 15U,
                               .rbp_slot = slot_of(path->saved_rbp, frame),
                               .rbx_slot = slot_of(path->saved_rbx, frame)};
}

struct frame_rule rule_from_epilogue(const struct elf_module *module, uint64_t address,
                                     bool is_return_address) {
    struct search search = {module};
    struct frame_rule rule = {.kind = RULE_NONE};
    ZydisDecoderInit(&search.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    arrput(search.now, ((struct path){address, {true, DWARF_RSP}, {true, DWARF_RBP}}));
    while (rule.kind == RULE_NONE && arrlenu(search.now)) {
        struct path path = arrpop(search.now);
        if (follow(&search, &path))
            rule = rule_at_return(&path, is_return_address);
        if (!arrlenu(search.now)) {
            struct path *spent = search.now;
            search.now = search.after_call;
            search.after_call = spent;
        }
    }
    arrfree(search.now);
    arrfree(search.after_call);
    int_map_free(&search.visited);
    return rule;
}
