/*
 * A call may never return, and what follows it is then other code. So paths that pass fewer calls are tried
 * first, and a frame that makes a call must be aligned as the ABI says.
 */
#include "engine/translate/backend.h"

#include "arch/x86_64/architecture.h"
#include "arch/x86_64/native/registers.h"
#include "base/arrays.h"
#include "base/int_map.h"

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
    struct path *now, *after_call; /* stb_ds arrays */
    struct int_map visited;
};

static struct place moved(struct place place, int64_t distance) {
    place.offset += distance;
    return place;
}

static struct place value_of(const struct path *path, unsigned reg) {
    return reg == RSP ? path->rsp : reg == RBP ? path->rbp : (struct place){0};
}

static void pop(struct path *path, unsigned reg) {
    bool is_kept = reg == RBP || reg == RBX;
    if (is_kept && path->pushes)
        path->pushes--;
    else if (is_kept)
        *(reg == RBP ? &path->saved_rbp : &path->saved_rbx) = path->rsp;
    path->rbp.is_known &= reg != RBP;
    path->rsp.offset += WORD;
}

static void apply(struct path *path, struct instruction *instruction) {
    const struct operand *first = instruction->operands;
    unsigned reg =
        first->kind == OPERAND_REGISTER && !(first->use & USE_IMPLICIT) ? first->value.a : REGISTER_ZERO;
    if (instruction->effect == EFFECT_PUSH) {
        path->rsp.offset -= WORD;
        path->pushes += reg == RBP || reg == RBX;
    } else if (instruction->effect == EFFECT_POP) {
        pop(path, reg);
    } else if (instruction->effect == EFFECT_POP_FRAME) {
        path->rsp = path->rbp;
        pop(path, RBP);
    } else if ((first->use & USE_WRITE) && (reg == RSP || reg == RBP)) {
        derive_result(instruction);
        const struct operation *result = &instruction->derivation;
        bool is_move =
            instruction->has_derivation && result->code == OP_ADD && result->sum.b == REGISTER_ZERO;
        *(reg == RSP ? &path->rsp : &path->rbp) =
            is_move ? moved(value_of(path, result->sum.a), result->sum.constant) : (struct place){0};
    }
}

/* Returns whether the path has come to a return, or to a tail call through the GOT. */
static bool follow(struct search *search, struct path *path) {
    while (search->visited.count < MOST_INSTRUCTIONS && !int_map_get(&search->visited, path->address)) {
        struct instruction instruction;
        size_t available = 0;
        const uint8_t *bytes = elf_module_bytes(search->module, path->address, &available);
        int_map_put(&search->visited, path->address, true);
        x86_64_architecture.decode(bytes, available, path->address, &instruction);
        path->address += instruction.length;
        if (is_call(&instruction)) {
            arrput(search->after_call, *path);
            return false;
        } else if (instruction.branch == BRANCH_CONDITIONAL) {
            arrput(search->now, *path);
            arrlast(search->now).address = instruction.target;
        } else if (instruction.branch == BRANCH_JUMP) {
            path->address = instruction.target;
        } else if (instruction.stops || instruction.special == SPECIAL_TRAP) {
            return instruction.branch == BRANCH_RETURN || (instruction.branch == BRANCH_INDIRECT_JUMP &&
                                                           instruction.operands->value.a == REGISTER_BIAS);
        } else {
            apply(path, &instruction);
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
    bool is_aligned = !is_return_address || frame.base != DWARF_SP || frame.offset % STACK_ALIGNMENT == 0;
    if (!frame.is_known || frame.offset <= 0 || frame.offset > INT32_MAX || !is_aligned)
        return (struct frame_rule){.kind = RULE_NONE};
    return (struct frame_rule){(int32_t)frame.offset, RULE_PLAIN, .base = frame.base & 15U,
                               .fp_slot = slot_of(path->saved_rbp, frame),
                               .bp_slot = slot_of(path->saved_rbx, frame)};
}

struct frame_rule rule_from_epilogue(const struct elf_module *module, uint64_t address,
                                     bool is_return_address) {
    struct search search = {module};
    struct frame_rule rule = {.kind = RULE_NONE};
    arrput(search.now, ((struct path){address, {true, DWARF_SP}, {true, DWARF_FP}}));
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
