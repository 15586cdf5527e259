#include "format/bundle.h"

#include "base/memory.h"
#include "format/log.h"

#include <string.h>

enum { ENTRY_PIECE = 0x80, FIELD_LIMIT = 9 };

enum field_type { FIELD_END, FIELD_NUMBER, FIELD_FLAG, FIELD_ARRAY, FIELD_TEXT, FIELD_BLOB };

struct field {
    enum field_type type;
    size_t offset;
    size_t size; /* for a blob, the offset of its size */
};

#define FIELD(kind, type, member) \
    { kind, offsetof(type, member), sizeof((type){0}.member) }
#define NUMBER(member) FIELD(FIELD_NUMBER, struct record, member)
#define FLAG(member) FIELD(FIELD_FLAG, struct record, member)
#define ARRAY(member) FIELD(FIELD_ARRAY, struct record, member)
#define TEXT(member) FIELD(FIELD_TEXT, struct record, member)
#define BLOB(member, size) \
    { FIELD_BLOB, offsetof(struct record, member), offsetof(struct record, size) }

/* The stored order. A new field goes at the end of its row. */
static const struct field record_fields[][FIELD_LIMIT + 1] = {
    [RECORD_RUN] = {NUMBER(tsc), NUMBER(run.flags), BLOB(run.arguments, run.arguments_size)},
    [RECORD_CLOCK] = {NUMBER(tsc), NUMBER(clock.monotonic_ns), NUMBER(clock.realtime_ns)},
    [RECORD_SPACE_START] = {NUMBER(tsc), NUMBER(space.space), NUMBER(space.parent),
                            NUMBER(space.inherited_entries), NUMBER(space.pid), TEXT(space.program)},
    [RECORD_SPACE_END] = {NUMBER(tsc), NUMBER(space.space)},
    [RECORD_PROCESS_END] = {NUMBER(tsc), NUMBER(process_end.pid), NUMBER(process_end.wait_status)},
    [RECORD_THREAD_START] = {NUMBER(tsc), NUMBER(thread.thread), NUMBER(thread.space), NUMBER(thread.pid),
                             NUMBER(thread.tid), NUMBER(thread.creator), FLAG(thread.continues),
                             NUMBER(thread.stack_pointer), NUMBER(thread.thread_pointer)},
    [RECORD_THREAD_END] = {NUMBER(tsc), NUMBER(thread.thread)},
    [RECORD_MODULE_LOAD] = {NUMBER(tsc), NUMBER(module.space), NUMBER(module.start), NUMBER(module.end),
                            NUMBER(module.bias), ARRAY(module.content_hash), TEXT(module.path),
                            BLOB(module.contents, module.contents_size)},
    [RECORD_MODULE_UNLOAD] = {NUMBER(tsc), NUMBER(module.space), NUMBER(module.start), NUMBER(module.end)},
    [RECORD_UNIT] = {NUMBER(unit.unit), BLOB(unit.descriptor, unit.size)},
    [RECORD_BINDING] = {NUMBER(binding.space), NUMBER(binding.unit), NUMBER(binding.first_entry),
                        NUMBER(binding.bias)},
    [RECORD_GAP] = {NUMBER(tsc), NUMBER(gap.pid), NUMBER(gap.tid), TEXT(gap.reason)},
    [RECORD_WATERMARK] = {NUMBER(tsc)},
    [RECORD_RUN_END] = {NUMBER(tsc), NUMBER(run_end.blocks_translated)},
    [RECORD_MACHINE] = {NUMBER(tsc), NUMBER(machine.elf_machine), NUMBER(machine.page_size),
                        NUMBER(machine.stack_pointer)},
};

static const struct field piece_fields[] = {
    FIELD(FIELD_NUMBER, struct piece, thread),
    FIELD(FIELD_NUMBER, struct piece, first_tsc),
    FIELD(FIELD_NUMBER, struct piece, last_tsc),
    {FIELD_BLOB, offsetof(struct piece, bytes), offsetof(struct piece, size)},
    {0},
};

static void put_field(struct buffer *bundle, const struct field *field, const char *object) {
    const char *member = object + field->offset;
    if (field->type == FIELD_ARRAY) {
        put_bytes(bundle, member, field->size);
    } else if (field->type == FIELD_NUMBER || field->type == FIELD_FLAG) {
        uint64_t value = 0;
        memcpy(&value, member, field->size);
        put_uleb(bundle, value);
    } else {
        const char *bytes;
        size_t size = 0;
        memcpy(&bytes, member, sizeof bytes);
        if (field->type == FIELD_TEXT) {
            bytes = bytes ? bytes : "";
            size = strlen(bytes) + 1;
        } else if (bytes) {
            memcpy(&size, object + field->size, sizeof size);
        }
        put_uleb(bundle, size);
        put_bytes(bundle, bytes, size);
    }
}

static void put_entry(struct buffer *bundle, unsigned kind, const struct field *fields, const void *object) {
    size_t start = bundle->size;
    uint32_t head = 0;
    put_u32(bundle, head);
    for (; fields->type; fields++)
        put_field(bundle, fields, object);
    head = (uint32_t)(bundle->size - start - sizeof head) << 8 | kind;
    memcpy(bundle->bytes + start, &head, sizeof head);
}

void bundle_add_record(struct buffer *bundle, const struct record *record) {
    put_entry(bundle, record->kind, record_fields[record->kind], record);
}

void bundle_add_piece(struct buffer *bundle, const struct piece *piece) {
    put_entry(bundle, ENTRY_PIECE, piece_fields, piece);
}

static void scan_field(struct scanner *in, const struct field *field, char *object) {
    char *member = object + field->offset;
    if (field->type == FIELD_ARRAY) {
        const uint8_t *bytes = scan_bytes(in, field->size);
        if (bytes)
            memcpy(member, bytes, field->size);
    } else if (field->type == FIELD_NUMBER || field->type == FIELD_FLAG) {
        uint64_t value = scan_uleb(in);
        scan_require(in, value <= (field->type == FIELD_FLAG ? 1 : UINT64_MAX >> (64 - 8 * field->size)));
        memcpy(member, &value, field->size);
    } else {
        size_t size = scan_uleb(in);
        const uint8_t *bytes = size ? scan_bytes(in, size) : NULL;
        memcpy(member, &bytes, sizeof bytes);
        if (field->type == FIELD_TEXT)
            scan_require(in, bytes && bytes[size - 1] == 0);
        else
            memcpy(object + field->size, &size, sizeof size);
    }
}

static bool scan_fields(struct scanner in, const struct field *fields, void *object) {
    for (; fields->type; fields++)
        scan_field(&in, fields, object);
    return !in.has_failed;
}

enum bundle_entry bundle_next(struct scanner *in, struct record *record, struct piece *piece) {
    while (scan_remaining(in)) {
        const uint8_t *head = scan_bytes(in, 4);
        size_t size = head ? (size_t)(head[1] | head[2] << 8 | head[3] << 16) : 0;
        const uint8_t *body = scan_bytes(in, size);
        if (!head || !body)
            return BUNDLE_DAMAGED;
        if (head[0] == ENTRY_PIECE) {
            *piece = (struct piece){0};
            bool sound = scan_fields(scanner_over(body, size), piece_fields, piece);
            return sound && piece->size <= LOG_PIECE_LIMIT ? BUNDLE_PIECE : BUNDLE_DAMAGED;
        }
        if (head[0] > 0 && head[0] < COUNT_OF(record_fields)) {
            memset(record, 0, sizeof *record);
            record->kind = head[0];
            bool sound = scan_fields(scanner_over(body, size), record_fields[head[0]], record);
            return sound ? BUNDLE_RECORD : BUNDLE_DAMAGED;
        }
    }
    return BUNDLE_END;
}
