/* What the supervisor takes from a module's debug information: symbols to hook, and rules for unwinding. */
#include "engine/supervisor/supervisor.h"

#include "debuginfo/binary.h"
#include "engine/translate/backend.h"

#include <dwarf.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { WORD = 8 };

static struct binary *binary_of(struct module *module) {
    struct memtick_record record = {0};
    memcpy(record.content_hash, module->hash.bytes, sizeof record.content_hash);
    return module->binary = module->binary ?: binary_create(&record, module->path, false);
}

void use_debug_symbols(struct module *module) {
    if (!elf_module_has_symbols(module->elf) && binary_open(binary_of(module)))
        elf_module_take_symbols(module->elf, binary_symbol_file(module->binary));
}

static int8_t slot_in(Dwarf_Frame *frame, int reg) {
    Dwarf_Op room[3], *steps;
    size_t count;
    if (dwarf_frame_register(frame, reg, room, &steps, &count) != 0 || count == 0)
        return SLOT_UNSAVED;
    int64_t slot =
        count == 2 && steps[1].atom == DW_OP_plus_uconst ? (int64_t)steps[1].number / WORD : SLOT_LOST;
    return (int8_t)(slot < 0 && slot > SLOT_LOST ? slot : SLOT_LOST);
}

static struct frame_rule rule_from_debug_frame(struct module *module, uint64_t address) {
    struct frame_rule rule = {.kind = RULE_NONE};
    Dwarf *dwarf = binary_dwarf(binary_of(module));
    Dwarf_CFI *table = dwarf ? dwarf_getcfi(dwarf) : NULL;
    Dwarf_Frame *frame = NULL;
    Dwarf_Op *cfa;
    size_t count;
    if (table && dwarf_cfi_addrframe(table, address, &frame) == 0 &&
        dwarf_frame_cfa(frame, &cfa, &count) == 0 && count == 1 && cfa->atom == DW_OP_bregx &&
        (cfa->number == DWARF_SP || cfa->number == DWARF_FP) && slot_in(frame, DWARF_RETURN) == -1)
        rule = (struct frame_rule){(int32_t)cfa->number2, RULE_PLAIN, .base = cfa->number & 15U,
                                   .fp_slot = slot_in(frame, DWARF_FP), .bp_slot = slot_in(frame, DWARF_BP)};
    free(frame);
    return rule;
}

void find_frame_rule(struct run *run, struct connection *connection) {
    struct mailbox *mailbox = &connection->channel->mailbox;
    struct module *module = module_numbered(&run->modules, mailbox->frame.module);
    uint64_t address = mailbox->frame.address;
    bool is_return_address = *(const uint8_t *)&mailbox->frame.is_return_address;
    struct frame_rule rule = {.kind = RULE_NONE};
    if (module)
        rule = rule_from_debug_frame(module, address - is_return_address);
    if (module && rule.kind == RULE_NONE)
        rule = rule_from_epilogue(module->elf, address, is_return_address);
    mailbox->frame.rule = rule;
}
