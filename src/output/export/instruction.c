#include "output/export/instruction.h"

#include "ir/architecture.h"

#include <string.h>

enum { ORDINARY = 27, FIRST_REAL = 104 };

/* ChampSim's tracer counts the first eight registers down from 10, and gives the stack pointer a fixed
 * number. */
static uint8_t general_number(unsigned reg) {
    return (uint8_t)(reg < 8 ? 10 - reg : reg < 22 ? reg + 3 : reg + 6);
}

static uint8_t register_number(const struct architecture *architecture, unsigned reg) {
    if (reg == architecture->stack_pointer)
        return CHAMPSIM_SP;
    if (is_general(reg))
        return general_number(general_number(reg) == CHAMPSIM_SP ? architecture->stack_pointer : reg);
    if (reg >= FIRST_REAL_REGISTER && reg < REGISTER_FLAGS)
        return (uint8_t)(FIRST_REAL + reg - FIRST_REAL_REGISTER);
    return reg == REGISTER_FLAGS                                  ? CHAMPSIM_FLAGS
           : reg >= FIRST_VECTOR_REGISTER && reg < REGISTER_FLAGS ? (uint8_t)reg
                                                                  : 0;
}

static void add_register(uint8_t *slots, size_t count, uint8_t number) {
    for (size_t i = 0; i < count && slots[i] != number; i++) {
        if (!slots[i]) {
            slots[i] = number;
            return;
        }
    }
}

static struct instruction_facts decode(const struct architecture *architecture,
                                       const struct memtick_access *fetch) {
    struct instruction_facts facts = {0};
    struct instruction instruction;
    architecture->decode(fetch->code, fetch->size, fetch->address, &instruction);
    for (const struct operand *each = instruction.operands;
         each < instruction.operands + instruction.operand_count; each++) {
        uint8_t first = register_number(architecture, each->value.a);
        if (each->kind != OPERAND_REGISTER || each->use & USE_READ)
            add_register(facts.reads, sizeof facts.reads, first);
        add_register(facts.reads, sizeof facts.reads, register_number(architecture, each->value.b));
        if (each->kind == OPERAND_REGISTER && each->use & USE_WRITE)
            add_register(facts.writes, sizeof facts.writes, first);
        if (instruction.repeats && each->kind == OPERAND_MEMORY)
            facts.accesses_per_element++;
    }
    return facts;
}

/* ChampSim tells a branch's kind by which of its three special registers are named, and whether others are.
 */
static struct instruction_facts as_branch(struct instruction_facts plain, enum memtick_branch branch) {
    uint8_t others[3] = {0};
    for (size_t i = 0; i < sizeof plain.reads; i++)
        if (plain.reads[i] != CHAMPSIM_SP && plain.reads[i] != CHAMPSIM_FLAGS)
            add_register(others, 2, plain.reads[i]);
    uint8_t first = others[0] ? others[0] : ORDINARY; /* for a target in a global, or on the stack */
    switch (branch) {
    case MEMTICK_BRANCH_JUMP:
        return (struct instruction_facts){.writes = {CHAMPSIM_IP}};
    case MEMTICK_BRANCH_CONDITIONAL:
        return (struct instruction_facts){.writes = {CHAMPSIM_IP},
                                          .reads = {CHAMPSIM_IP, others[0] ? first : CHAMPSIM_FLAGS}};
    case MEMTICK_BRANCH_INDIRECT_JUMP:
        return (struct instruction_facts){.writes = {CHAMPSIM_IP}, .reads = {first, others[1]}};
    case MEMTICK_BRANCH_CALL:
        return (struct instruction_facts){.writes = {CHAMPSIM_IP, CHAMPSIM_SP},
                                          .reads = {CHAMPSIM_IP, CHAMPSIM_SP}};
    case MEMTICK_BRANCH_INDIRECT_CALL:
        return (struct instruction_facts){.writes = {CHAMPSIM_IP, CHAMPSIM_SP},
                                          .reads = {CHAMPSIM_IP, CHAMPSIM_SP, first, others[1]}};
    case MEMTICK_BRANCH_RETURN:
        return (struct instruction_facts){.writes = {CHAMPSIM_IP, CHAMPSIM_SP}, .reads = {CHAMPSIM_SP}};
    default:
        return plain;
    }
}

struct instruction_facts instruction_facts(struct int_map *known, unsigned machine,
                                           const struct memtick_access *fetch) {
    struct instruction_facts facts;
    uint64_t packed = int_map_get(known, (uintptr_t)fetch->code);
    _Static_assert(sizeof facts == sizeof packed, "it is kept as one value");
    memcpy(&facts, &packed, sizeof facts);
    if (!facts.is_known) {
        facts = as_branch(decode(architecture_of(machine), fetch), fetch->branch);
        facts.is_known = true;
        memcpy(&packed, &facts, sizeof packed);
        int_map_put(known, (uintptr_t)fetch->code, packed);
    }
    return facts;
}
