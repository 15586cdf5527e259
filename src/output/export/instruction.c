#include "output/export/instruction.h"

#include <Zydis/Zydis.h>
#include <string.h>

enum { ORDINARY = 27, FIRST_VECTOR = 64, FIRST_MASK = 96, FIRST_X87 = 104 };

static uint8_t register_number(ZydisRegister name) {
    static const uint8_t general[16] = {10, 9, 8, 7, CHAMPSIM_SP, 5, 4, 3, 11, 12, 13, 14, 15, 16, 17, 18};
    uint8_t id = (uint8_t)ZydisRegisterGetId(name);
    switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        return general[ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) -
                       ZYDIS_REGISTER_RAX];
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return FIRST_VECTOR + id;
    case ZYDIS_REGCLASS_MASK:
        return FIRST_MASK + id;
    case ZYDIS_REGCLASS_X87:
    case ZYDIS_REGCLASS_MMX:
        return FIRST_X87 + id;
    case ZYDIS_REGCLASS_FLAGS:
        return CHAMPSIM_FLAGS;
    default:
        return 0; /* the instruction pointer too: only branches may name it */
    }
}

static void add_register(uint8_t *slots, size_t count, uint8_t number) {
    for (size_t i = 0; i < count && slots[i] != number; i++) {
        if (!slots[i]) {
            slots[i] = number;
            return;
        }
    }
}

static void add_operand(struct instruction_facts *facts, const ZydisDecodedOperand *operand) {
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        add_register(facts->reads, sizeof facts->reads, register_number(operand->mem.base));
        add_register(facts->reads, sizeof facts->reads, register_number(operand->mem.index));
    }
    bool is_no_mask =
        operand->encoding == ZYDIS_OPERAND_ENCODING_MASK && operand->reg.value == ZYDIS_REGISTER_K0;
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || is_no_mask)
        return;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
        add_register(facts->reads, sizeof facts->reads, register_number(operand->reg.value));
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        add_register(facts->writes, sizeof facts->writes, register_number(operand->reg.value));
}

static struct instruction_facts decode(const struct memtick_access *fetch) {
    struct instruction_facts facts = {0};
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, fetch->code, fetch->size, &instruction, operands)) ||
        instruction.mnemonic == ZYDIS_MNEMONIC_NOP)
        return facts;
    bool repeats =
        instruction.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
    for (unsigned i = 0; i < instruction.operand_count; i++) {
        add_operand(&facts, &operands[i]);
        if (repeats && operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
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

struct instruction_facts instruction_facts(struct int_map *known, const struct memtick_access *fetch) {
    struct instruction_facts facts;
    uint64_t packed = int_map_get(known, (uintptr_t)fetch->code);
    _Static_assert(sizeof facts == sizeof packed, "it is kept as one value");
    memcpy(&facts, &packed, sizeof facts);
    if (!facts.is_known) {
        facts = as_branch(decode(fetch), fetch->branch);
        facts.is_known = true;
        memcpy(&packed, &facts, sizeof packed);
        int_map_put(known, (uintptr_t)fetch->code, packed);
    }
    return facts;
}
