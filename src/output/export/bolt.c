/* BOLT's fdata profile of one module: how often each branch, jump and call went where. */
#include "output/export/exporter.h"

#include "base/arrays.h"
#include "base/int_map.h"
#include "base/memory.h"
#include "base/sort.h"
#include "debuginfo/binary.h"
#include "elf/symbol_table.h"
#include "memtick/batches.h"

#include <fnmatch.h>
#include <gelf.h>
#include <inttypes.h>
#include <libelf.h>
#include <stb_ds.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A file's functions, named as BOLT names them. */

struct bolt_function {
    uint64_t start, end;
    char *name;
    bool is_local;
};

/* A function without a size reaches the next one, or its section's end. */
static uint64_t end_of(Elf *elf, const GElf_Sym *symbol) {
    GElf_Shdr section;
    if (!symbol->st_size && gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section))
        return section.sh_addr + section.sh_size;
    return symbol->st_value + symbol->st_size;
}

static void add_functions(Elf *elf, struct bolt_function **functions) {
    struct symbol_table table = symbol_table_in(elf, SHT_SYMTAB);
    Elf64_Sym symbol;
    for (uint64_t i = 0; symbol_at(&table, i, &symbol); i++) {
        char *name = (char *)symbol_name(&table, &symbol);
        /* A profile has no way to write a name with white space in it. */
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF && *name &&
            !strpbrk(name, " \t\r\n"))
            arrput(*functions, ((struct bolt_function){symbol.st_value, end_of(elf, &symbol), name,
                                                       GELF_ST_BIND(symbol.st_info) == STB_LOCAL}));
    }
}

static int by_address(const void *one, const void *other) {
    const struct bolt_function *a = one, *b = other;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : b->is_local - a->is_local;
}

/* Local functions of one name are "name/1", "name/2" and so on, in order of address. */
static void copy_names(struct bolt_function *functions) {
    struct {
        char *key;
        unsigned value;
    } *uses = NULL;
    for (struct bolt_function *function = functions; function != array_end(functions); function++) {
        unsigned number = shget(uses, function->name) + function->is_local;
        shput(uses, function->name, number);
        function->name = function->is_local ? format_text("%s/%u", function->name, number)
                                            : format_text("%s", function->name);
    }
    shfree(uses);
}

/* A sorted stb array, or NULL if the file has no symbol table. */
static struct bolt_function *bolt_functions(Elf *elf) {
    struct bolt_function *functions = NULL;
    add_functions(elf, &functions);
    if (functions) {
        qsort(functions, arrlenu(functions), sizeof *functions, by_address);
        copy_names(functions);
    }
    return functions;
}

static const struct bolt_function *bolt_function_at(const struct bolt_function *functions, uint64_t address) {
    size_t low = PARTITION_POINT(i, arrlenu(functions), functions[i].start <= address);
    return low && address < functions[low - 1].end ? &functions[low - 1] : NULL;
}

static void bolt_functions_free(struct bolt_function *functions) {
    for (size_t i = 0; i < arrlenu(functions); i++)
        free(functions[i].name);
    arrfree(functions);
}

/* Places are offsets from the module's lowest address, plus 1. */
enum { ELSEWHERE = 0 };

struct branch_state {
    bool is_branching; /* its target is the next place that the thread is seen at */
    uint32_t source;
};

struct bolt {
    struct binary *binary;
    char *path;
    uint64_t base, size;   /* as linked */
    struct int_map starts; /* by space: where the module is loaded, or UINT64_MAX after it has gone */
    struct int_map edges;  /* counts, by source << 32 | target */
    struct branch_state *by_thread; /* an stb array */
};

static bool is_chosen(const struct export *export, const struct memtick_record *module) {
    const struct bolt *state = export->state;
    if (state->binary)
        return memcmp(module->content_hash, state->binary->content_hash, sizeof module->content_hash) == 0;
    return module->end - module->start < UINT32_MAX &&
           (!export->module || fnmatch(export->module, module->text, 0) == 0 ||
            fnmatch(export->module, basename(module->text), 0) == 0);
}

static void take_record(struct export *export, const struct memtick_record *record) {
    struct bolt *state = export->state;
    uint64_t start =
        int_map_get(&state->starts, record->kind == MEMTICK_SPACE_START ? record->parent : record->space);
    if (record->kind == MEMTICK_MODULE_LOAD && is_chosen(export, record)) {
        if (!state->binary) {
            state->path = format_text("%s", record->text);
            state->binary = binary_create(record, state->path, false);
            state->base = record->start - record->bias;
            state->size = (uint32_t)(record->end - record->start);
        }
        start = record->start;
    } else if (record->kind == MEMTICK_MODULE_UNLOAD && record->start <= start && start < record->end) {
        start = UINT64_MAX;
    }
    if (start)
        int_map_put(&state->starts, record->space, start);
}

static uint32_t place_of(const struct bolt *state, uint64_t start, uint64_t pc) {
    return start && pc >= start && pc - start < state->size ? (uint32_t)(pc - start) + 1 : ELSEWHERE;
}

static void count_edge(struct bolt *state, uint32_t source, uint32_t target) {
    uint64_t key = (uint64_t)source << 32 | target;
    if (key)
        int_map_put(&state->edges, key, int_map_get(&state->edges, key) + 1);
}

static void arrive(struct bolt *state, struct branch_state *branch_state, uint32_t place) {
    if (branch_state->is_branching)
        count_edge(state, branch_state->source, place);
    branch_state->is_branching = false;
}

static void take_step(struct bolt *state, struct branch_state *branch_state, uint64_t start,
                      struct memtick_step step) {
    const struct memtick_instruction *first = step.path->instructions,
                                     *last = first + step.path->instruction_count - 1;
    uint32_t place = place_of(state, start, step.path->address + step.bias);
    arrive(state, branch_state, place);
    for (const struct memtick_instruction *instruction = first; place && instruction <= last; instruction++) {
        uint32_t source = place + (uint32_t)(instruction->address - step.path->address);
        if (instruction->branch == MEMTICK_BRANCH_CONDITIONAL && !instruction->taken)
            count_edge(state, source, source + instruction->length);
    }
    branch_state->is_branching = last->taken && last->branch != MEMTICK_BRANCH_RETURN;
    branch_state->source = place_of(state, start, last->address + step.bias);
}

static void take(struct export *export, const struct memtick_item *item) {
    struct bolt *state = export->state;
    if (item->record) {
        take_record(export, item->record);
        return;
    }
    extend_to(state->by_thread, item->thread->number);
    struct branch_state *branch_state = &state->by_thread[item->thread->number];
    uint64_t start = int_map_get(&state->starts, item->thread->space);
    for (size_t i = 0; i < item->batch->step_count; i++)
        if (item->batch->steps[i].path->instruction_count)
            take_step(state, branch_state, start, item->batch->steps[i]);
    if (item->event && item->event->kind == MEMTICK_EVENT_SIGNAL)
        arrive(state, branch_state, place_of(state, start, item->event->values[1]));
    if (item->event && item->event->kind == MEMTICK_EVENT_WINDOW)
        branch_state->is_branching = false;
}

static void put_place(FILE *out, const struct bolt_function *function, uint64_t address) {
    if (function)
        fprintf(out, "1 %s %" PRIx64 " ", function->name, address - function->start);
    else
        fputs("0 [unknown] 0 ", out);
}

static void put_edges(struct export *export, const struct bolt_function *functions) {
    const struct bolt *state = export->state;
    uint64_t *keys = NULL;
    for (size_t i = 0; i < state->edges.capacity; i++)
        if (state->edges.slots[i].value)
            arrput(keys, state->edges.slots[i].key);
    for (size_t i = 0, count = keys ? sort_distinct(keys, arrlenu(keys)) : 0; i < count; i++) {
        uint64_t source = state->base + (keys[i] >> 32) - 1, target = state->base + (uint32_t)keys[i] - 1;
        const struct bolt_function *from = keys[i] >> 32 ? bolt_function_at(functions, source) : NULL;
        const struct bolt_function *to = (uint32_t)keys[i] ? bolt_function_at(functions, target) : NULL;
        if (from || to) {
            put_place(export->out, from, source);
            put_place(export->out, to, target);
            fprintf(export->out, "0 %" PRIu64 "\n", int_map_get(&state->edges, keys[i]));
        }
    }
    arrfree(keys);
}

static void finish(struct export *export) {
    struct bolt *state = export->state;
    struct bolt_function *functions = NULL;
    if (!state->binary)
        fail(&export->failure, "the trace has no such module; `memtick info --all` lists them");
    else if (!binary_open(state->binary))
        fail(&export->failure, "%s", state->binary->problem);
    else if (!(functions = bolt_functions(state->binary->elf)))
        fail(&export->failure,
             "%s is stripped, and BOLT needs its symbols; record a build that has them, or choose another "
             "with --module",
             state->path);
    else
        put_edges(export, functions);
    bolt_functions_free(functions);
    if (state->binary)
        binary_destroy(state->binary);
    free(state->path);
    int_map_free(&state->starts);
    int_map_free(&state->edges);
    arrfree(state->by_thread);
}

const struct exporter bolt_exporter = {MEMTICK_DETAIL_BATCHES, sizeof(struct bolt), take, finish};
