/*
 * Tarantool's LuaJIT memprof stream: a symbol table ("ljs"), then events ("ljm"). Each has a version of its
 * own, and they need not agree. Numbers are ULEB128. docs/heap.md lists the records.
 */
#include "analysis/heap/feed.h"

#include "base/memory.h"
#include "base/scanner.h"

#include <inttypes.h>
#include <search.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { PROLOGUE_SIZE = 7, NEWEST_VERSION = 3, TAG_END = 0x80, CHUNK_NAME_LIMIT = 60 };
enum action { ACTION_SYMBOL, ACTION_ALLOCATE, ACTION_FREE, ACTION_RESIZE };
enum source { SOURCE_INTERNAL = 1, SOURCE_LUA, SOURCE_C, SOURCE_TRACE };

struct symbol {
    char *name;       /* a chunk's, a C function's, or where a trace starts */
    uint64_t address; /* a C function's, or a trace's code's in the versions that give it */
    uint64_t line;    /* where a Lua function or a trace starts */
};

struct parser {
    const uint8_t *at, *end;
    bool is_cut, is_bad;
    bool traces_have_addresses;
    struct heap_model *model;
    struct blocks blocks;
    struct symbol *symbols;               /* the first stands for none */
    struct int_map lua, traces, stack_of; /* symbols by address and by number; stacks by location */
    void *c_functions;                    /* a tsearch tree of struct c_function */
};

struct c_function {
    uint64_t address, symbol;
};

static bool is_stuck(const struct parser *parser) {
    return parser->is_cut || parser->is_bad;
}

static uint8_t read_byte(struct parser *parser) {
    parser->is_cut |= parser->at == parser->end;
    return parser->is_cut ? 0 : *parser->at++;
}

static uint64_t read_number(struct parser *parser) {
    struct scanner in = {parser->at, parser->end};
    uint64_t value = scan_uleb(&in);
    parser->at = in.at;
    *(scan_remaining(&in) ? &parser->is_bad : &parser->is_cut) |= in.has_failed;
    return value;
}

/* A chunk that was loaded from a string has that whole string for its name. */
static char *read_name(struct parser *parser) {
    uint64_t length = read_number(parser);
    parser->is_cut |= length > (size_t)(parser->end - parser->at);
    if (is_stuck(parser))
        return format_text("?");
    const char *text = (const char *)parser->at, *line_end = memchr(text, '\n', length);
    parser->at += length;
    if (!line_end)
        return format_text("%.*s", length > INT16_MAX ? INT16_MAX : (int)length, text);
    int shown = line_end - text > CHUNK_NAME_LIMIT ? CHUNK_NAME_LIMIT : (int)(line_end - text);
    return format_text("[string \"%.*s...\" #%04x]", shown, text, (uint16_t)XXH3_64bits(text, length));
}

static uint64_t add_symbol(struct parser *parser, struct symbol symbol) {
    arrput(parser->symbols, symbol);
    return arrlenu(parser->symbols) - 1;
}

static const char *chunk_file(const struct symbol *function) {
    return function->name + (function->name[0] == '@' || function->name[0] == '=');
}

static int compare_functions(const void *left, const void *right) {
    const struct c_function *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Notes the last function at or below the address on the way down the tree. */
static int seek_function(const void *key, const void *element) {
    struct c_function *wanted = (struct c_function *)key;
    const struct c_function *function = element;
    if (function->address <= wanted->address)
        wanted->symbol = function->symbol;
    return compare_functions(wanted, function);
}

static void read_c_symbol(struct parser *parser) {
    struct c_function *function = allocate(1, sizeof *function);
    function->address = read_number(parser);
    function->symbol = add_symbol(parser, (struct symbol){read_name(parser), .address = function->address});
    struct c_function **kept = tsearch(function, &parser->c_functions, compare_functions);
    if (kept && *kept != function) {
        **kept = *function;
        free(function);
    }
}

static void read_trace_symbol(struct parser *parser) {
    uint64_t number = read_number(parser), code = parser->traces_have_addresses ? read_number(parser) : 0;
    uint64_t address = read_number(parser), line = read_number(parser);
    uint64_t function = int_map_get(&parser->lua, address);
    char *start = function ? format_text("%s", chunk_file(&parser->symbols[function]))
                           : format_text("%#" PRIx64, address);
    int_map_put(&parser->traces, number, add_symbol(parser, (struct symbol){start, code, line}));
}

static void read_symbol(struct parser *parser, enum source source) {
    if (source == SOURCE_LUA) {
        uint64_t address = read_number(parser);
        char *name = read_name(parser);
        int_map_put(&parser->lua, address, add_symbol(parser, (struct symbol){name, 0, read_number(parser)}));
    } else if (source == SOURCE_C) {
        read_c_symbol(parser);
    } else if (source == SOURCE_TRACE) {
        read_trace_symbol(parser);
    } else {
        parser->is_bad = true;
    }
}

struct location {
    uint64_t source, symbol;
    uint64_t number; /* a function's address, or a trace's number */
    uint64_t line;
};

static struct location read_location(struct parser *parser, enum source source) {
    struct location location = {source, .number = source == SOURCE_INTERNAL ? 0 : read_number(parser)};
    if (source == SOURCE_LUA) {
        location.line = read_number(parser);
        location.symbol = int_map_get(&parser->lua, location.number);
    } else if (source == SOURCE_C) {
        struct c_function wanted = {location.number, 0};
        tfind(&wanted, &parser->c_functions, seek_function);
        location.symbol = wanted.symbol;
    } else if (source == SOURCE_TRACE) {
        uint64_t code = parser->traces_have_addresses ? read_number(parser) : 0;
        location.symbol = int_map_get(&parser->traces, location.number);
        if (parser->symbols[location.symbol].address != code)
            location.symbol = 0; /* the number has gone to another trace */
    }
    return location;
}

static char *name_location(const struct symbol *symbol, const struct location *location,
                           struct source_frame *frame) {
    if (location->source == SOURCE_INTERNAL)
        return format_text("INTERNAL");
    if (location->source == SOURCE_C)
        return symbol->name ? format_text("%s", symbol->name)
                            : format_text("CFUNC %#" PRIx64, location->number);
    if (location->source == SOURCE_TRACE && !symbol->name)
        return format_text("TRACE [%" PRIu64 "]", location->number);
    if (!symbol->name)
        return format_text("LFUNC %#" PRIx64 ":%" PRIu64, location->number, location->line);
    if (location->source == SOURCE_TRACE) {
        *frame = (struct source_frame){.file = symbol->name, .line = (uint32_t)symbol->line};
        return format_text("TRACE [%" PRIu64 "] started at %s:%" PRIu32, location->number, frame->file,
                           frame->line);
    }

    *frame = (struct source_frame){.file = chunk_file(symbol), .line = (uint32_t)location->line};
    return format_text("%s:%" PRIu32, frame->file, frame->line);
}

static stack_handle stack_for(struct parser *parser, struct location location) {
    uint64_t key = XXH3_64bits(&location, sizeof location);
    stack_handle stack = (stack_handle)int_map_get(&parser->stack_of, key);
    if (stack)
        return stack;
    static const char *const modules[] = {[SOURCE_INTERNAL] = "[internal]",
                                          [SOURCE_LUA] = "[lua]",
                                          [SOURCE_C] = "[c]",
                                          [SOURCE_TRACE] = "[trace]"};
    struct source_frame frame = {0};
    char *function = name_location(&parser->symbols[location.symbol], &location, &frame);
    frame.function = function;
    struct names *names = parser->model->names;
    stack = names_stack_push(names, 0, names_code_called(names, modules[location.source], frame));
    int_map_put(&parser->stack_of, key, stack);
    free(function);
    return stack;
}

static bool end_block(struct parser *parser, uint64_t start, enum block_end end, struct block *block) {
    bool is_known = blocks_remove(&parser->blocks, start, 0, block) == REMOVAL_DONE;
    if (is_known)
        parser->model->observer.ended(&parser->model->observer, block, end);
    return is_known;
}

static void read_event(struct parser *parser, enum action action, enum source source) {
    struct location location = read_location(parser, source);
    struct block old = {.is_inherited = true}, block = {.kind = BLOCK_HEAP}, forgotten;
    if (action != ACTION_ALLOCATE)
        old.start = read_number(parser), old.size = read_number(parser);
    if (action != ACTION_FREE)
        block.start = read_number(parser), block.size = read_number(parser);
    parser->is_bad |= (block.start | block.size) >= ADDRESS_LIMIT;
    if (is_stuck(parser))
        return;
    block.stack = stack_for(parser, location);
    uint64_t old_size = old.size;
    if (action != ACTION_ALLOCATE)
        end_block(parser, old.start, action == ACTION_FREE ? END_FREED : END_RESIZED, &old);
    if (action == ACTION_FREE)
        return heap_model_free_made(parser->model, block.stack, old_size, &old);
    end_block(parser, block.start, END_FREED, &forgotten);
    parser->model->observer.born(&parser->model->observer, blocks_add(&parser->blocks, &block),
                                 action == ACTION_RESIZE ? &old : NULL);
}

static void read_events(struct parser *parser) {
    for (uint8_t tag; !is_stuck(parser) && !((tag = read_byte(parser)) & TAG_END) && !parser->is_cut;) {
        if (tag >> 2 < SOURCE_INTERNAL || tag >> 2 > SOURCE_TRACE)
            parser->is_bad = true;
        else if ((tag & 3) == ACTION_SYMBOL)
            read_symbol(parser, tag >> 2);
        else
            read_event(parser, tag & 3, tag >> 2);
    }
}

static void read_table(struct parser *parser, unsigned version) {
    for (uint8_t tag; !is_stuck(parser) && !((tag = read_byte(parser)) & TAG_END) && !parser->is_cut;) {
        bool is_trace = version > 1 && tag == version - 1;
        read_symbol(parser, !tag ? SOURCE_LUA : is_trace ? SOURCE_TRACE : tag < version ? SOURCE_C : 0);
    }
}

/* Returns the version, or 0. */
static unsigned read_prologue(struct parser *parser, const char *magic, const char *part,
                              struct error *error) {
    size_t left = (size_t)(parser->end - parser->at);
    if (memcmp(parser->at, magic, left < 3 ? left : 3) != 0)
        return fail(error, "its %s has the wrong magic (not \"%s\"), so it is no memprof stream", part,
                    magic);
    if ((parser->is_cut = left < PROLOGUE_SIZE))
        return 0;
    unsigned version = parser->at[3];
    parser->at += PROLOGUE_SIZE;
    if (version < 1 || version > NEWEST_VERSION)
        return fail(error, "its %s is of memprof version %u; memtick reads versions 1 to %d", part, version,
                    NEWEST_VERSION);
    return version;
}

static enum memprof_result read_stream(struct parser *parser, struct error *error) {
    const uint8_t *start = parser->at;
    unsigned version = read_prologue(parser, "ljs", "symbol table", error);
    if (version) {
        /* Only events of version 2 give a trace's address, and their table does likewise. */
        const char *mark = "\x80ljm\x03\0\0";
        parser->traces_have_addresses = version < 3 && !memmem(start, (size_t)(parser->end - start), mark, 8);
        read_table(parser, version);
    }
    if (version && !is_stuck(parser) && (version = read_prologue(parser, "ljm", "event stream", error)))
        read_events(parser);
    if (parser->is_cut)
        fail(error, "it was cut short, and is read up to the cut; misc.memprof.stop() ends a stream");
    else if (parser->is_bad)
        fail(error, "it is damaged at byte %td, and is read up to there", parser->at - start - 1);
    return is_stuck(parser) ? MEMPROF_CUT : version ? MEMPROF_WHOLE : MEMPROF_REFUSED;
}

static void leak(struct block *block, void *observer) {
    ((struct block_observer *)observer)->ended(observer, block, END_LEAKED);
}

enum memprof_result memprof_read(struct heap_model *model, const uint8_t *bytes, size_t size,
                                 struct error *error) {
    struct parser parser = {bytes, bytes + size, .model = model};
    model->knows_frees = true;
    add_symbol(&parser, (struct symbol){0});
    enum memprof_result result = read_stream(&parser, error);
    blocks_visit(&parser.blocks, leak, &model->observer);
    heap_model_finish(model);

    blocks_free(&parser.blocks);
    for (size_t i = 0; i < arrlenu(parser.symbols); i++)
        free(parser.symbols[i].name);
    arrfree(parser.symbols);
    tdestroy(parser.c_functions, free);
    int_map_free(&parser.lua);
    int_map_free(&parser.traces);
    int_map_free(&parser.stack_of);
    return result;
}
