#include "trace/read/code.h"

#include "base/memory.h"
#include "trace/read/exit_path.h"
#include "trace/read/jit.h"
#include "trace/read/numbered.h"

#include <stdlib.h>
#include <string.h>

enum { SEGMENT_SIZE = 1 << 20 };

void code_free(struct code *code) {
    while (arrlen(code->segments))
        free(arrpop(code->segments));
    arrfree(code->segments);
    arrfree(code->units);
    for (enum backend_kind kind = 0; kind < BACKEND_KINDS; kind++)
        compiler_free(code->compilers[kind]);
}

void *code_allocate(struct code *code, size_t size) {
    size = (size + 7) & ~(size_t)7;
    if (size >= code->unused_size) {
        code->unused_size = size > SEGMENT_SIZE ? size : SEGMENT_SIZE;
        code->unused = allocate(code->unused_size, 1);
        arrput(code->segments, code->unused);
    }
    code->unused += size;
    code->unused_size -= size;
    return code->unused - size;
}

void *code_copy(struct code *code, const void *bytes, size_t size) {
    return memcpy(code_allocate(code, size), bytes, size);
}

struct unit *code_copy_unit(struct code *code, const struct unit *original) {
    struct unit *unit = code_allocate(code, sizeof *unit + original->entry_count * sizeof *unit->entries);
    *unit = (struct unit){original->descriptor, original->end, original->block_count, original->entry_count,
                          original->version};
    for (uint32_t i = 0; i < unit->entry_count; i++)
        unit->entries[i].unit = unit;
    return unit;
}

bool code_add_unit(struct code *code, uint32_t number, const void *descriptor, size_t size,
                   uint32_t version) {
    if (!size || size > UNIT_DESCRIPTOR_LIMIT || !NUMBERED_MAKE_ROOM(code->units, number))
        return false;
    struct scanner in = scanner_over(descriptor, size);
    uint64_t block_count = scan_uleb(&in), entry_count = scan_uleb(&in);
    if (in.has_failed || block_count > size / 4 || entry_count > size / 2)
        return false;
    const uint8_t *rest = code_copy(code, in.at, scan_remaining(&in));
    code->units[number] =
        code_copy_unit(code, &(struct unit){rest, rest + scan_remaining(&in), (uint32_t)block_count,
                                            (uint32_t)entry_count, version});
    return true;
}

struct unit *code_unit(const struct code *code, uint32_t number) {
    return NUMBERED_AT(code->units, number);
}

static void validate_block(struct descriptor_scanner *scanner, struct block *block) {
    unsigned exits = 0, instructions = 0, count = 0;
    struct operation operation;
    struct descriptor_edge edge;
    block->operations = scanner->in.at;
    do {
        scan_operation(scanner, &operation);
        if (operation.code == OP_EXIT || operation.code == OP_LAST_EXIT) {
            scan_edge(scanner, &edge);
            exits++;
        }
        instructions += operation.code == OP_INSTRUCTION;
        count += operation.code == OP_SKIPPABLE ? ACTIONS_TO_SKIP : 1;
        scan_require(&scanner->in, count <= BLOCK_OPERATION_LIMIT);
    } while (!scanner->in.has_failed && operation.code != OP_LAST_EXIT);
    scan_require(&scanner->in, exits <= BLOCK_EXIT_LIMIT && instructions <= BLOCK_INSTRUCTION_LIMIT);
    block->exit_count = (uint8_t)exits;
    block->instruction_count = (uint8_t)instructions;
}

/* Checks the whole descriptor, so that exit paths can trust it. */
static bool validate_unit(struct code *code, struct unit *unit) {
    struct descriptor_scanner scanner = scanner_at(unit, unit->descriptor);
    struct descriptor_edge edge;
    for (uint32_t i = 0; i < unit->entry_count; i++) {
        unit->entries[i].edge = (uint32_t)(scanner.in.at - unit->descriptor);
        scan_edge(&scanner, &edge);
    }
    unit->blocks = code_allocate(code, unit->block_count * sizeof *unit->blocks);
    uint64_t address = 0;
    for (uint32_t i = 0; i < unit->block_count && !scanner.in.has_failed; i++) {
        address += scan_sleb(&scanner.in);
        unit->blocks[i] = (struct block){.unit = unit, .address = address};
        validate_block(&scanner, &unit->blocks[i]);
    }
    return !scanner.in.has_failed;
}

struct fragment *code_enter(struct code *code, struct entry *entry) {
    struct unit *unit = entry->unit;
    if (!unit->blocks)
        unit->is_damaged = !validate_unit(code, unit);
    if (!entry->fragment && !unit->is_damaged)
        entry->fragment = exit_path_from_entry(code, entry);
    return entry->fragment;
}

struct fragment *code_exit_path(struct code *code, struct block *block, uint8_t tag) {
    bool is_cut = tag & 1;
    unsigned number = tag >> 1, count = is_cut ? block->instruction_count + 1U : block->exit_count;
    if (number >= count)
        return NULL;
    struct fragment ***exit_paths = is_cut ? &block->cuts : &block->exits;
    if (!*exit_paths)
        *exit_paths = code_allocate(code, count * sizeof **exit_paths);
    if (!(*exit_paths)[number])
        (*exit_paths)[number] = exit_path_through_block(code, block, number, is_cut);
    return (*exit_paths)[number];
}
