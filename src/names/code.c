/* Handles for instructions and call stacks. */
#include "names/state.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "base/text.h"
#include "names/names.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

/* Where the trait starts in "<TYPE as TRAIT>::method", or NULL. */
static const char *trait_of(const char *name) {
    for (int depth = 0; *name; name++) {
        depth += (*name == '<') - (*name == '>' && name[-1] != '-');
        if (depth == 0)
            break;
        if (depth == 1 && starts_with(name, " as "))
            return name + strlen(" as ");
    }
    return NULL;
}

/* Primitives, slices and tuples have no crate, and count as the library's. */
static bool is_library_path(const char *path) {
    static const char *const crates[] = {"alloc::", "core::", "hashbrown::", "std::"};
    static const char *const qualifiers[] = {"<", "&", "*const ", "*", "mut ", "dyn "};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        if (starts_with(path, qualifiers[i]))
            return is_library_path(path + strlen(qualifiers[i]));
    for (size_t i = 0; i < COUNT_OF(crates); i++)
        if (starts_with(path, crates[i]))
            return true;
    return path[strcspn(path, ":<>[( ")] != ':';
}

/* The traits of `alloc`, such as ToString, are implemented there for every type. */
/* Whether the function belongs to Rust's standard library, under either scheme of mangling. */
static bool is_rust_library(const struct source_frame *frame) {
    const char *name = frame->function, *symbol = frame->symbol;
    if (!symbol || !(starts_with(symbol, "_R") || (starts_with(symbol, "_ZN") && strstr(symbol, "17h"))) ||
        !strstr(name, "::"))
        return false;
    const char *trait = *name == '<' ? trait_of(name) : NULL;
    return trait ? starts_with(trait, "alloc::") || (is_library_path(name) && is_library_path(trait))
                 : is_library_path(name);
}

static code_handle add_code(struct names *names, struct code code) {
    arrput(names->codes, code);
    return (code_handle)arrlen(names->codes) - 1;
}

static code_handle intern_code(struct names *names, struct int_map *map, uint64_t key, struct code code) {
    code_handle handle = (code_handle)int_map_get(map, key);
    if (!handle)
        int_map_put(map, key, handle = add_code(names, code));
    return handle;
}

/* JIT names come first, since code may be generated inside a module's own data. */
static code_handle code_in_space(struct names *names, struct space *space, uint64_t pc) {
    const struct range *range = space ? ranges_find(&space->jit, pc) : NULL;
    if (range) {
        uint64_t offset = pc - range->origin;
        struct code code = {names->jit_symbols[range->item].start + offset, .jit_symbol = range->item + 1};
        return intern_code(names, &names->code_in_jit, (uint64_t)range->item << 32 ^ offset, code);
    }
    range = space ? ranges_find(&space->modules, pc) : NULL;
    if (range) {
        struct code code = {pc - range->origin, .binary = names->binaries[range->item]};
        return intern_code(names, &names->code_in_binary, (uint64_t)range->item << 40 ^ code.address, code);
    }
    return intern_code(names, &names->code_elsewhere, pc, (struct code){.address = pc});
}

code_handle names_code_at(struct names *names, uint32_t space, uint64_t pc) {
    return code_in_space(names, space_of(names, space), pc);
}

const uint64_t *names_code_epoch(const struct names *names) {
    return &names->code_epoch;
}

void forget_code(struct names *names, struct ranges *code, uint64_t start, uint64_t end) {
    names->code_epoch += ranges_remove(code, start, end, NULL, NULL);
}

static struct code_name *new_name(const char *module, uint64_t address, struct source_frame *frames) {
    struct code_name *name = allocate(1, sizeof *name);
    *name = (struct code_name){module, address, frames, (uint32_t)arrlen(frames)};
    return name;
}

static struct code_name *plain_name(struct names *names, const char *module, uint64_t address,
                                    struct source_frame frame) {
    struct source_frame *frames = NULL;
    arrput(frames, frame);
    return new_name(texts_keep(&names->texts, module), address, frames);
}

code_handle names_code_called(struct names *names, const char *module, struct source_frame frame) {
    frame.function = texts_keep(&names->texts, frame.function);
    frame.file = texts_keep(&names->texts, frame.file);
    frame.symbol = texts_keep(&names->texts, frame.symbol);
    return add_code(names, (struct code){.name = plain_name(names, module, 0, frame)});
}

static struct source_frame jit_frame(const struct jit_symbol *symbol, uint64_t address) {
    const struct jit_line *best = NULL;
    for (size_t i = 0; i < arrlenu(symbol->lines); i++)
        if (symbol->lines[i].address <= address && (!best || symbol->lines[i].address >= best->address))
            best = &symbol->lines[i];
    return (struct source_frame){symbol->name, best ? best->file : NULL, best ? best->line : 0, NULL};
}

static struct code_name *look_up(struct names *names, const struct code *code) {
    if (code->jit_symbol)
        return plain_name(names, "[jit]", code->address,
                          jit_frame(&names->jit_symbols[code->jit_symbol - 1], code->address));
    if (code->binary) {
        struct source_frame *frames = binary_frames(code->binary, &names->texts, code->address);
        warn_if_unusable(names, code->binary);
        return new_name(code->binary->path, code->address, frames);
    }
    char *text = code->address > PC_TRUNCATED ? format_text("%#" PRIx64, code->address)
                                              : format_text("[%s]", code->address ? "truncated" : "unknown");
    return plain_name(names, "[anonymous]", code->address,
                      (struct source_frame){.function = texts_take(&names->texts, text)});
}

const struct code_name *names_describe_code(struct names *names, code_handle code) {
    struct code *entry = &names->codes[code];
    if (!entry->name)
        entry->name = look_up(names, entry);
    return entry->name;
}

const char *names_function(struct names *names, code_handle code) {
    const struct code *entry = &names->codes[code];
    const struct symbol *symbol =
        entry->binary && !entry->name ? binary_symbol(entry->binary, SYMBOL_CODE, entry->address) : NULL;
    if (symbol)
        return texts_symbol(&names->texts, symbol->name);
    const struct code_name *name = names_describe_code(names, code);
    return name->frames[name->frame_count - 1].function;
}

const char **names_aliases(struct names *names, code_handle code) {
    const struct code *entry = &names->codes[code];
    return entry->binary ? binary_aliases(entry->binary, entry->address) : NULL;
}

uint64_t names_offset_in_function(struct names *names, code_handle code, uint32_t *opening_line) {
    const struct code *entry = &names->codes[code];
    names_describe_code(names, code);
    *opening_line = 0;
    if (!entry->binary || entry->binary->problem)
        return 0;
    uint64_t start = binary_function_start(entry->binary, entry->address);
    *opening_line = binary_first_line(entry->binary, start);
    return entry->address - start;
}

char *names_describe_local(struct names *names, code_handle code, struct local_bytes bytes) {
    const struct code *entry = &names->codes[code];
    uint32_t line = names_describe_code(names, code)->frames->line;
    if (!entry->binary || !line)
        return NULL;
    const struct architecture *architecture = names_architecture(names);
    return binary_local(entry->binary,
                        (struct local_query){entry->address, line, bytes, architecture->dwarf_stack_pointer,
                                             architecture->dwarf_frame_pointer});
}

stack_handle names_stack_push(struct names *names, stack_handle callers, code_handle code) {
    uint64_t key = (uint64_t)callers << 32 | code;
    stack_handle stack = (stack_handle)int_map_get(&names->stack_by_top, key);
    if (!stack) {
        stack = (stack_handle)arrlen(names->stacks);
        arrput(names->stacks, ((struct stack_node){callers, code}));
        int_map_put(&names->stack_by_top, key, stack);
    }
    return stack;
}

bool names_has_stack(const struct names *names, stack_handle stack) {
    return stack && stack < arrlenu(names->stacks);
}

code_handle names_stack_top(const struct names *names, stack_handle stack) {
    return names->stacks[stack].code;
}

stack_handle names_stack_callers(const struct names *names, stack_handle stack) {
    return names->stacks[stack].callers;
}

void define_frames(struct thread *thread, const struct event_frame *frames, size_t count) {
    for (size_t i = 0; i < count && frames[i].id < FRAME_ID_LIMIT; i++) {
        extend_to(thread->frames, frames[i].id);
        struct frame *frame = &thread->frames[frames[i].id];
        if (frame->pc != frames[i].pc)
            *frame = (struct frame){.pc = frames[i].pc};
        frame->caller = frames[i].caller;
        frame->stack = 0;
    }
}

stack_handle resolve_stack(struct names *names, struct thread *thread, uint32_t id) {
    struct frame *unresolved[STACK_DEPTH_LIMIT];
    size_t count = 0;
    stack_handle stack = 0;
    for (; id && id < arrlenu(thread->frames) && count < COUNT_OF(unresolved);
         id = thread->frames[id].caller) {
        struct frame *frame = &thread->frames[id];
        if (frame->stack && frame->epoch == names->code_epoch) {
            stack = frame->stack;
            break;
        }
        unresolved[count++] = frame;
    }
    while (count--) {
        struct frame *frame = unresolved[count];
        if (frame->epoch != names->code_epoch)
            frame->code = code_in_space(names, thread->space, frame->pc);
        frame->epoch = names->code_epoch;
        stack = frame->stack = names_stack_push(names, stack, frame->code);
    }
    return stack;
}

void names_set_wrappers(struct names *names, const char *const *patterns) {
    names->wrappers = patterns;
}

static bool matches_any(const char *const *patterns, const char *text) {
    for (; text && patterns && *patterns; patterns++)
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

bool names_is_wrapper(const struct names *names, const struct source_frame *frame) {
    static const char *const functions[] = {
        "mmap",         "mmap64",           "__mmap*",        "mremap",        "__mremap",  "syscall",
        "strdup",       "strndup",          "wcsdup",         "__strdup",      "__strndup", "std::*",
        "__gnu_cxx::*", "__r[dg]l_*alloc*", "__rust_*alloc*", "__rustc::__r*", NULL};
    static const char *const files[] = {"*/include/c++/*", "/rustc/*", "/rust/deps/*", NULL};
    return matches_any(names->wrappers, frame->function) || matches_any(functions, frame->function) ||
           matches_any(files, frame->file) || is_rust_library(frame);
}

struct call_site names_call_site(struct names *names, stack_handle stack) {
    for (stack_handle rest = stack; rest; rest = names_stack_callers(names, rest)) {
        const struct code_name *code = names_describe_code(names, names_stack_top(names, rest));
        for (uint32_t i = 0; i < code->frame_count; i++)
            if (!names_is_wrapper(names, &code->frames[i]))
                return (struct call_site){code, &code->frames[i]};
    }
    const struct code_name *code = names_describe_code(names, names_stack_top(names, stack));
    return (struct call_site){code, code->frames};
}
