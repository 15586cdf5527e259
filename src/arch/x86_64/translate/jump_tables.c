#include "arch/x86_64/decoded.h"
#include "engine/translate/backend.h"

#include <stb_ds.h>
#include <string.h>

/* Position-independent code takes the address of 32-bit distances from the table's start. */
static bool takes_address(const struct instruction *instruction) {
    return instruction->has_derivation && instruction->derivation.sum.a == REGISTER_BIAS;
}

/* Other code indexes 64-bit addresses at a fixed place. */
static bool indexes_words(const struct instruction *instruction) {
    struct sum address = modrm_address(instruction);
    return instruction->step_count && address.a == REGISTER_ZERO && address.shift == 3;
}

uint64_t *jump_table_targets(const struct elf_module *module, const struct instruction *instruction,
                             struct address_range function) {
    bool relative = takes_address(instruction);
    if (!relative && !indexes_words(instruction))
        return NULL;
    uint64_t table = (uint64_t)modrm_address(instruction).constant;
    size_t available = 0, width = relative ? sizeof(int32_t) : sizeof(uint64_t);
    const uint8_t *bytes = elf_module_bytes(module, table, &available);
    uint64_t *targets = NULL;
    /* No length is given, so the table is taken to end where it stops pointing into the function. */
    for (size_t offset = 0; bytes && offset + width <= available; offset += width) {
        uint64_t target = 0;
        memcpy(&target, bytes + offset, width);
        if (relative)
            target = table + (uint64_t)(int64_t)(int32_t)target;
        if (target < function.start || target >= function.end)
            break;
        arrput(targets, target);
    }
    return targets;
}
