/* pprof's mappings know no time, so every location is written already symbolised. */
#include "output/heap/exports.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <libdeflate.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Field numbers of profile.proto. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DEFAULT_TYPE = 14,
};
enum { TYPE_NAME = 1, TYPE_UNIT = 2 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2 };
enum {
    MAPPING_ID = 1,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINES = 10
};
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

static const struct column {
    const char *name, *unit;
    enum heap_count count;
} columns[] = {
    {"alloc_objects", "count", COUNT_ALLOCATIONS},   {"alloc_space", "bytes", COUNT_BYTES},
    {"inuse_objects", "count", COUNT_LEAKED_BLOCKS}, {"inuse_space", "bytes", COUNT_LEAKED_BYTES},
    {"peak_objects", "count", COUNT_PEAK_BLOCKS},    {"peak_space", "bytes", COUNT_PEAK_BYTES},
    {"read_space", "bytes", COUNT_READ_BYTES},       {"written_space", "bytes", COUNT_WRITTEN_BYTES},
};

/* A profile's fields may come in any order, so each is added at first need. */
struct profile {
    struct names *names;
    struct buffer message;
    struct int_map strings, mappings, functions, locations;
};

static void put_number(struct buffer *message, unsigned field, uint64_t value) {
    put_uleb(message, field << 3);
    put_uleb(message, value);
}

static void put_field(struct buffer *message, unsigned field, const void *bytes, size_t size) {
    put_uleb(message, field << 3 | 2);
    put_uleb(message, size);
    put_bytes(message, bytes, size);
}

static void put_message(struct buffer *message, unsigned field, struct buffer inner) {
    put_field(message, field, inner.bytes, inner.size);
    free(inner.bytes);
}

/* Numbers the keys from 1, and tells whether this one is new. */
static bool assign_id(struct int_map *ids, uint64_t key, uint64_t *id) {
    if ((*id = int_map_get(ids, key)))
        return false;
    int_map_put(ids, key, *id = ids->count + 1);
    return true;
}

static uint64_t string_id(struct profile *profile, const char *text) {
    uint64_t id = 0;
    if (text && assign_id(&profile->strings, XXH3_64bits(text, strlen(text)), &id))
        put_field(&profile->message, PROFILE_STRING, text, strlen(text));
    return id;
}

static uint64_t mapping_id(struct profile *profile, const char *module) {
    uint64_t id;
    if (assign_id(&profile->mappings, string_id(profile, module), &id)) {
        struct buffer mapping = {0};
        put_number(&mapping, MAPPING_ID, id);
        put_number(&mapping, MAPPING_LIMIT, ADDRESS_LIMIT);
        put_number(&mapping, MAPPING_FILE, string_id(profile, module));
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINES; field++)
            put_number(&mapping, field, true);
        put_message(&profile->message, PROFILE_MAPPING, mapping);
    }
    return id;
}

static uint64_t function_id(struct profile *profile, const struct source_frame *frame) {
    uint64_t id, name = string_id(profile, frame->function), file = string_id(profile, frame->file);
    if (assign_id(&profile->functions, name << 32 | file, &id)) {
        struct buffer function = {0};
        put_number(&function, FUNCTION_ID, id);
        put_number(&function, FUNCTION_NAME, name);
        put_number(&function, FUNCTION_FILE, file);
        put_message(&profile->message, PROFILE_FUNCTION, function);
    }
    return id;
}

static uint64_t location_id(struct profile *profile, code_handle handle) {
    uint64_t id;
    if (!assign_id(&profile->locations, handle, &id))
        return id;
    const struct code_name *code = names_describe_code(profile->names, handle);
    struct buffer location = {0};
    put_number(&location, LOCATION_ID, id);
    put_number(&location, LOCATION_MAPPING, mapping_id(profile, code->module));
    put_number(&location, LOCATION_ADDRESS, code->address);
    for (uint32_t i = 0; i < code->frame_count; i++) {
        struct buffer line = {0};
        put_number(&line, LINE_FUNCTION, function_id(profile, &code->frames[i]));
        put_number(&line, LINE_NUMBER, code->frames[i].line);
        put_message(&location, LOCATION_LINE, line);
    }
    put_message(&profile->message, PROFILE_LOCATION, location);
    return id;
}

static void add_sample(struct profile *profile, const struct origin *origin, size_t column_count) {
    struct buffer sample = {0};
    stack_handle stack = origin->stack;
    do
        put_number(&sample, SAMPLE_LOCATION, location_id(profile, names_stack_top(profile->names, stack)));
    while ((stack = names_stack_callers(profile->names, stack)));
    for (size_t i = 0; i < column_count; i++)
        put_number(&sample, SAMPLE_VALUE, origin->counts[columns[i].count]);
    put_message(&profile->message, PROFILE_SAMPLE, sample);
}

static bool write_gzipped(const uint8_t *bytes, size_t size, FILE *out) {
    enum { FASTEST = 1 };
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(FASTEST);
    if (!compressor)
        return false;
    size_t room = libdeflate_gzip_compress_bound(compressor, size);
    uint8_t *packed = reallocate(NULL, room, 1);
    fwrite(packed, 1, libdeflate_gzip_compress(compressor, bytes, size, packed, room), out);
    free(packed);
    libdeflate_free_compressor(compressor);
    return true;
}

bool heap_write_pprof(struct heap_model *model, FILE *out) {
    struct profile profile = {.names = model->names};
    put_field(&profile.message, PROFILE_STRING, "", 0);
    size_t column_count = COUNT_OF(columns) - (model->accesses ? 0 : 2);
    for (size_t i = 0; i < column_count; i++) {
        struct buffer type = {0};
        put_number(&type, TYPE_NAME, string_id(&profile, columns[i].name));
        put_number(&type, TYPE_UNIT, string_id(&profile, columns[i].unit));
        put_message(&profile.message, PROFILE_SAMPLE_TYPE, type);
    }
    put_number(&profile.message, PROFILE_DEFAULT_TYPE, string_id(&profile, columns[1].name));
    if (model->program)
        mapping_id(&profile, model->program); /* pprof takes the first for the executable */
    for (size_t i = 0; i < arrlenu(model->origins); i++)
        if (model->origins[i].kind != BLOCK_MAPPING && model->origins[i].counts[COUNT_ALLOCATIONS])
            add_sample(&profile, &model->origins[i], column_count);

    bool is_written = write_gzipped(profile.message.bytes, profile.message.size, out);
    free(profile.message.bytes);
    struct int_map *maps[] = {&profile.strings, &profile.mappings, &profile.functions, &profile.locations};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        int_map_free(maps[i]);
    return is_written;
}
