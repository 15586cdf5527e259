/* Reads perf maps and jitdump files as the program writes them. A name holds from then until it is replaced.
 */
#include "names/state.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { JITDUMP_MAGIC = 0x4A695444, JITDUMP_RECORD_LIMIT = 256 << 20, PERF_MAP_LINE_LIMIT = 1 << 20 };
/* V8 gives the addresses of lines as they will be once perf has put an ELF header before the code. */
#define V8_PADDING 0xdeadbeef
enum { V8_LINE_BIAS = 64 };

enum { JITDUMP_LOAD = 0, JITDUMP_MOVE = 1, JITDUMP_LINES = 2 };

struct __attribute__((packed)) jitdump_header {
    uint32_t magic, version, size, machine, padding;
};

struct __attribute__((packed)) jitdump_record {
    uint32_t kind, size;
    uint64_t time;
};

struct __attribute__((packed)) jitdump_load {
    uint32_t pid, tid;
    uint64_t vma, address, size, index;
    char name[];
};

struct __attribute__((packed)) jitdump_move {
    uint32_t pid, tid;
    uint64_t vma, old_address, address, size, index;
};

struct __attribute__((packed)) jitdump_line {
    uint64_t address;
    uint32_t line, discriminator;
    char file[];
};

static void place_symbol(struct names *names, struct space *space, uint32_t item, uint64_t start,
                         uint64_t size) {
    ranges_add(&space->jit, (struct range){start, start + size, start, item});
    names->code_epoch++;
}

static void add_symbol(struct names *names, struct space *space, uint64_t start, uint64_t size,
                       const char *name, struct jit_line *lines) {
    arrput(names->jit_symbols, ((struct jit_symbol){texts_keep(&names->texts, name), start, lines}));
    place_symbol(names, space, (uint32_t)arrlen(names->jit_symbols) - 1, start, size);
}

static void read_map_line(struct names *names, struct space *space, char *line) {
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    name[strcspn(name, "\r")] = '\0';
    size_t blanks = strspn(name, " \t");
    if (name != size_text && blanks && name[blanks])
        add_symbol(names, space, start, size, name + blanks, NULL);
    else if (line[strspn(line, " \t\r")])
        names_warn(names, format_text("the program's perf map has lines that are not `START SIZE NAME`"));
}

/* Like read_jitdump, returns how many bytes it used. Those before `fresh` hold no line end. */
static size_t read_perf_map(struct names *names, struct space *space, char *text, size_t fresh, size_t size) {
    size_t used = 0;
    for (char *end; (end = memchr(text + fresh, '\n', size - fresh));
         used = fresh = (size_t)(end - text) + 1) {
        *end = '\0';
        read_map_line(names, space, text + used);
    }
    return size - used > PERF_MAP_LINE_LIMIT ? size : used;
}

static void read_lines(struct names *names, struct space *space, const uint8_t *at, const uint8_t *end) {
    arrfree(space->jit_lines);
    uint64_t count;
    memcpy(&count, at + sizeof(uint64_t), sizeof count);
    const char *file = NULL;
    for (at += 2 * sizeof(uint64_t); count-- && (size_t)(end - at) > sizeof(struct jitdump_line);) {
        const struct jitdump_line *line = (const void *)at;
        if (!(at = memchr(line->file, '\0', (size_t)(end - at) - sizeof *line)))
            return;
        at++;
        if (strcmp(line->file, "\xff") != 0) /* which repeats the last name */
            file = texts_keep(&names->texts, line->file);
        arrput(space->jit_lines, ((struct jit_line){line->address - space->jit_line_bias, file, line->line}));
    }
}

static void read_record(struct names *names, struct space *space, const struct jitdump_record *record) {
    const void *body = record + 1;
    size_t size = record->size - sizeof *record;
    const struct jitdump_load *load = body;
    const struct jitdump_move *move = body;
    if (record->kind == JITDUMP_LOAD && size > sizeof *load &&
        memchr(load->name, '\0', size - sizeof *load)) {
        add_symbol(names, space, load->address, load->size, load->name, space->jit_lines);
        space->jit_lines = NULL;
    } else if (record->kind == JITDUMP_MOVE && size >= sizeof *move) {
        const struct range *old = ranges_find(&space->jit, move->old_address);
        if (!old)
            return;
        uint32_t item = old->item;
        forget_code(names, &space->jit, old->start, old->end);
        place_symbol(names, space, item, move->address, move->size);
    } else if (record->kind == JITDUMP_LINES && size >= 2 * sizeof(uint64_t)) {
        read_lines(names, space, body, (const uint8_t *)body + size);
    }
}

static size_t give_up(struct names *names, struct space *space, size_t size) {
    names_warn(names,
               format_text("the program's jitdump file is damaged; later generated code has no names"));
    space->jitdump_stage = JITDUMP_DAMAGED;
    return size;
}

static size_t read_jitdump(struct names *names, struct space *space, const uint8_t *bytes, size_t size) {
    size_t used = 0;
    while (space->jitdump_stage != JITDUMP_DAMAGED && size - used >= sizeof(struct jitdump_record)) {
        const struct jitdump_header *header = (const void *)(bytes + used);
        const struct jitdump_record *record = (const void *)(bytes + used);
        bool is_header = space->jitdump_stage == JITDUMP_HEADER;
        size_t length = is_header ? header->size : record->size;
        if (length < sizeof *record || length > JITDUMP_RECORD_LIMIT ||
            (is_header && header->magic != JITDUMP_MAGIC))
            return give_up(names, space, size);
        if (length > size - used)
            break;
        if (is_header)
            space->jit_line_bias =
                length >= sizeof *header && header->padding == V8_PADDING ? V8_LINE_BIAS : 0;
        else
            read_record(names, space, record);
        space->jitdump_stage = JITDUMP_RECORDS;
        used += length;
    }
    return space->jitdump_stage == JITDUMP_DAMAGED ? size : used;
}

void on_jit_bytes(struct names *names, struct space *space, const struct event_jit_bytes *event) {
    if (event->format > JIT_DUMP)
        return;
    uint8_t **unparsed = &space->jit_unparsed[event->format];
    if (!event->size) {
        arrfree(*unparsed);
        if (event->format == JIT_DUMP)
            space->jitdump_stage = JITDUMP_HEADER;
        return;
    }
    size_t old_size = arrlenu(*unparsed), size = old_size + event->size;
    memcpy(arraddnptr(*unparsed, event->size), event->bytes, event->size);
    size_t used = event->format == JIT_DUMP ? read_jitdump(names, space, *unparsed, size)
                                            : read_perf_map(names, space, (char *)*unparsed, old_size, size);
    if (used)
        arrdeln(*unparsed, 0, used);
}
