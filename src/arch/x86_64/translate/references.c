/* References from a unit's code to the original module, to its private data and to the runtime. */
#include "arch/x86_64/translate/generator.h"

#include <stb_ds.h>
#include <string.h>

/* The displacement counts from the end of the code so far. Placing the unit adds the rest. */
static void refer(struct generator *generator, uint32_t **references, uint32_t field, uint32_t offset) {
    uint32_t displacement = offset - generator->code.size;
    memcpy(generator->code.bytes + field, &displacement, sizeof displacement);
    arrput(*references, field);
}

void refer_to_source(struct generator *generator, uint32_t field, uint64_t address) {
    refer(generator, &generator->translation->origin_references, field,
          (uint32_t)(address - generator->origin));
}

void refer_to_data(struct generator *generator, uint32_t offset) {
    refer(generator, &generator->translation->data_references, generator->code.size - 4, offset);
}

bool is_within_reach(const struct generator *generator, uint64_t address) {
    const struct elf_module *module = generator->graph->source->module;
    if (!module)
        return false;
    struct address_range span = elf_module_span(module);
    return address >= span.start && address <= span.end + INSTRUCTION_LENGTH_LIMIT;
}

void emit_source_address(struct generator *generator, unsigned reg, uint64_t address) {
    struct buffer *code = &generator->code;
    if (generator->mode & MODE_ANONYMOUS) {
        emit_constant(code, reg, address);
        return;
    }
    uint64_t near = is_within_reach(generator, address) ? address : generator->block->pc;
    emit_lea(code, 8, reg, at(RIP, 0));
    refer_to_source(generator, code->size - 4, near);
    for (int64_t rest = (int64_t)(address - near); rest;) {
        int32_t step = rest == (int32_t)rest ? (int32_t)rest : (int32_t)(rest / 2);
        emit_lea(code, 8, reg, at(reg, step));
        rest -= step;
    }
}

uint32_t add_target(struct generator *generator, uint64_t pc) {
    int32_t target = (int32_t)(pc - generator->origin);
    uint32_t count = (uint32_t)arrlenu(generator->targets);
    for (uint32_t i = 0; i < count; i++)
        if (generator->targets[i] == target)
            return i;
    arrput(generator->targets, target);
    return count;
}

void emit_gate_call(struct generator *generator, unsigned reason, uint32_t index) {
    emit_constant(&generator->code, RCX, reason << GATE_REASON_SHIFT | index);
    set_target(&generator->code, emit_jump(&generator->code), generator->gate);
}
