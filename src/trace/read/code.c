#include "trace/read/code.h"

#include "base/memory.h"
#include "trace/read/jit.h"
#include "trace/read/numbered.h"

#include <stdlib.h>
#include <string.h>

/* Turns the operations of a checked descriptor into fragments. */

/* The most actions that a skippable operation becomes. */
enum { ACTIONS_TO_SKIP = 10 };

_Static_assert((int)MEMTICK_SITE_AT_BEGIN == ACCESS_AT_LAST_STAMP &&
                   (int)MEMTICK_SITE_AT_END == ACCESS_AT_NEXT_STAMP &&
                   (int)MEMTICK_BRANCH_SYSCALL == BRANCH_SYSCALL,
               "the public values are the log's");

struct builder {
    struct code *code;
    struct fragment *fragment; /* under construction */
    uint64_t pc, next_pc;
    struct memtick_instruction *instructions; /* the exit path's, of which each fragment has a run */
    uint32_t instruction_count;
    struct action actions[BLOCK_OPERATION_LIMIT + REGISTER_COUNT];
    struct memtick_site sites[BLOCK_OPERATION_LIMIT];
};

static void begin_fragment(struct builder *builder) {
    builder->fragment = code_allocate(builder->code, sizeof *builder->fragment);
    builder->fragment->path.address = builder->next_pc;
    builder->fragment->path.instructions = builder->instructions + builder->instruction_count;
}

static struct fragment *begin_exit_path(struct builder *builder, struct code *code, uint64_t address,
                                        unsigned instruction_count) {
    builder->code = code;
    builder->pc = builder->next_pc = address;
    builder->instructions = code_allocate(code, instruction_count * sizeof *builder->instructions);
    builder->instruction_count = 0;
    begin_fragment(builder);
    return builder->fragment;
}

static void publish_path(struct code *code, struct memtick_path *path, const struct memtick_site *sites) {
    path->sites = sites;
    path->address_count = path->site_count + (path->repeats ? 2 : 0);
    path->number = code->path_count++;
    path->first_site = code->site_count;
    code->site_count += path->site_count;
    for (uint32_t i = 0; i < path->site_count; i++) {
        path->reads += (sites[i].flags & MEMTICK_SITE_READS) != 0;
        path->writes += (sites[i].flags & MEMTICK_SITE_WRITES) != 0;
    }
}

static void end_fragment(struct builder *builder, enum log_operation ending) {
    struct fragment *fragment = builder->fragment;
    fragment->ending = (uint8_t)ending;
    fragment->actions =
        code_copy(builder->code, builder->actions, fragment->action_count * sizeof *fragment->actions);
    fragment->has_step = fragment->path.instruction_count || fragment->path.site_count;
    if (fragment->has_step)
        publish_path(
            builder->code, &fragment->path,
            code_copy(builder->code, builder->sites, fragment->path.site_count * sizeof *builder->sites));
    if (ending != OP_EXIT) {
        begin_fragment(builder);
        fragment->next = builder->fragment;
    }
}

static void add_action(struct builder *builder, enum log_operation code, uint8_t target, uint8_t size,
                       struct sum sum) {
    builder->actions[builder->fragment->action_count++] =
        (struct action){(uint8_t)code, target, size, sum.a, sum.b, sum.shift, sum.constant};
}

static void add_value(struct builder *builder, struct logged_value value) {
    add_action(builder, OP_VALUE, value.target, value.size, (struct sum){0});
    builder->fragment->log_size += value.size;
}

static void skip_log(struct builder *builder, uint32_t size) {
    for (uint8_t part = 8; part; part /= 2)
        for (; size >= part; size -= part)
            add_value(builder, (struct logged_value){REGISTER_DISCARD, part});
}

static void add_instruction(struct builder *builder, const struct operation *operation) {
    enum branch_kind branch = operation->flags;
    builder->pc = builder->next_pc;
    builder->next_pc += operation->size;
    builder->instructions[builder->instruction_count++] = (struct memtick_instruction){
        .address = builder->pc,
        .code = operation->code_bytes,
        .length = (uint8_t)operation->size,
        .branch = operation->flags,
        .taken = branch != BRANCH_NONE && branch != BRANCH_CONDITIONAL && branch != BRANCH_SYSCALL,
    };
    builder->fragment->path.instruction_count++;
    builder->fragment->path.code_size += operation->size;
}

static void add_access(struct builder *builder, const struct operation *operation) {
    struct memtick_path *path = &builder->fragment->path;
    builder->sites[path->site_count++] = (struct memtick_site){builder->pc, operation->size, operation->flags,
                                                               (uint8_t)path->instruction_count};
    add_action(builder, OP_ACCESS, 0, 0, operation->sum);
}

static void add_elements(struct builder *builder, const struct operation *operation) {
    struct elements *elements = code_allocate(builder->code, sizeof *elements);
    struct memtick_path *path = &elements->path;
    uint8_t first = operation->flags, second = 0;
    if (operation->code == OP_STRING) {
        path->repeats = true;
        first = operation->flags & STRING_READS_SOURCE ? MEMTICK_SITE_READS : 0;
        second = (operation->flags & STRING_READS_TARGET ? MEMTICK_SITE_READS : 0) |
                 (operation->flags & STRING_WRITES_TARGET ? MEMTICK_SITE_WRITES : 0);
    }
    if (first)
        elements->sites[path->site_count++] = (struct memtick_site){builder->pc, operation->size, first, 0};
    if (second)
        elements->sites[path->site_count++] = (struct memtick_site){builder->pc, operation->size, second, 0};
    path->address = builder->pc;
    path->instructions = builder->instructions;
    elements->operation = *operation;
    builder->fragment->elements = elements;
    end_fragment(builder, operation->code);
    publish_path(builder->code, path, elements->sites);
}

static void add_operation(struct builder *builder, const struct operation *operation) {
    switch (operation->code) {
    case OP_INSTRUCTION:
        add_instruction(builder, operation);
        break;
    case OP_EXIT:
    case OP_LAST_EXIT:
        break; /* passed, not taken */
    case OP_VALUE:
        add_value(builder, (struct logged_value){operation->target, (uint8_t)operation->size});
        break;
    case OP_SKIPPABLE:
        skip_log(builder, operation->size);
        break;
    case OP_STAMP:
        end_fragment(builder, OP_STAMP);
        break;
    case OP_ACCESS:
        add_access(builder, operation);
        break;
    case OP_STRING:
    case OP_VECTOR:
        add_elements(builder, operation);
        break;
    default:
        add_action(builder, operation->code, operation->target, operation->is_narrow ? 4 : 8, operation->sum);
    }
}

static void end_exit_path(struct builder *builder, struct unit *unit, const struct descriptor_edge *edge) {
    for (unsigned i = 0; i < edge->value_count; i++)
        add_value(builder, edge->values[i]);
    builder->fragment->block = edge->target ? &unit->blocks[edge->target - 1] : NULL;
    end_fragment(builder, OP_EXIT);
}

static struct fragment *exit_path_from_entry(struct code *code, const struct entry *entry) {
    struct builder builder;
    struct fragment *first = begin_exit_path(&builder, code, 0, 0);
    struct descriptor_scanner scanner = scanner_at(entry->unit, entry->unit->descriptor + entry->edge);
    struct descriptor_edge edge;
    scan_edge(&scanner, &edge);
    end_exit_path(&builder, entry->unit, &edge);
    return first;
}

/* Up to exit `number`, or for a cut, through the first `number` instructions. */
static struct fragment *exit_path_through_block(struct code *code, const struct block *block, unsigned number,
                                                bool is_cut) {
    struct builder builder;
    struct fragment *first = begin_exit_path(&builder, code, block->address, block->instruction_count);
    struct descriptor_scanner scanner = scanner_at(block->unit, block->operations);
    struct operation operation;
    struct descriptor_edge edge;
    for (unsigned exits = 0;; add_operation(&builder, &operation)) {
        scan_operation(&scanner, &operation);
        if (operation.code == OP_EXIT || operation.code == OP_LAST_EXIT)
            scan_edge(&scanner, &edge);
        if (operation.code == OP_LAST_EXIT)
            break;
        if (is_cut ? operation.code == OP_INSTRUCTION && builder.instruction_count == number
                   : operation.code == OP_EXIT && exits++ == number)
            break;
    }
    if (operation.code == OP_EXIT && builder.instruction_count)
        builder.instructions[builder.instruction_count - 1].taken = true;
    end_exit_path(&builder, block->unit, is_cut ? &(struct descriptor_edge){0} : &edge);
    return first;
}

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
