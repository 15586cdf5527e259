/* The results by thread, object, function and line. */
#include "output/cache/results.h"

#include <stb_ds.h>
#include <stdlib.h>

enum { FIELDS_LISTED = 16, FRAMES_LISTED = 12 };

typedef void row_namer(json_t *object, const struct simulation *simulation, uint32_t item);

static void name_thread(json_t *object, const struct simulation *simulation, uint32_t number) {
    put_count(object, "number", number);
    put_count(object, "pid", simulation->attribution.threads[number].pid);
    put_count(object, "tid", simulation->attribution.threads[number].tid);
}

static void name_function(json_t *object, const struct simulation *simulation, code_handle code) {
    const struct code_name *name = names_describe_code(simulation->names, code);
    put_text(object, "function", name->frames[name->frame_count - 1].function);
    put_text(object, "file", name->frames[name->frame_count - 1].file);
    put_text(object, "module", name->module);
}

static void name_line(json_t *object, const struct simulation *simulation, code_handle code) {
    put_frame(object, names_describe_code(simulation->names, code)->frames, "line");
}

static void add_stack(json_t *object, struct names *names, stack_handle stack) {
    json_t *frames = put_value(object, "stack", json_array());
    for (; stack && json_array_size(frames) < FRAMES_LISTED; stack = names_stack_callers(names, stack)) {
        const struct code_name *name = names_describe_code(names, names_stack_top(names, stack));
        for (uint32_t i = 0; i < name->frame_count; i++)
            put_frame(append_object(frames), &name->frames[i], "line");
    }
    put_value(object, "stack_is_cut", json_boolean(stack));
}

struct field {
    const char *key;
    uint64_t misses, offset;
};

static int compare_fields(const void *left, const void *right) {
    const struct field *one = left, *other = right;
    if (one->misses != other->misses)
        return one->misses < other->misses ? 1 : -1;
    return (one->offset > other->offset) - (one->offset < other->offset);
}

static json_t *fields_json(struct names *names, object_handle object, const struct field_tally *tallies) {
    struct field *by_name = NULL;
    for (size_t offset = 0; offset < arrlenu(tallies); offset++) {
        if (!tallies[offset].misses)
            continue;
        const char *name = names_describe_part(names, object, offset, tallies[offset].size);
        if (hmgeti(by_name, name) < 0)
            hmputs(by_name, ((struct field){name, 0, offset}));
        hmgetp(by_name, name)->misses += tallies[offset].misses;
    }
    json_t *fields = json_array();
    if (by_name)
        qsort(by_name, hmlenu(by_name), sizeof *by_name, compare_fields);
    for (size_t i = 0; i < hmlenu(by_name) && i < FIELDS_LISTED; i++)
        json_array_append_new(fields, json_pack("{so so so}", "name", json_text(by_name[i].key), "offset",
                                                json_count(by_name[i].offset), "misses",
                                                json_count(by_name[i].misses)));
    hmfree(by_name);
    return fields;
}

static void name_object(json_t *object, const struct simulation *simulation, object_handle handle) {
    static const char *const kinds[] = {"unknown", "global", "section", "heap", "stack", "tls", "mapping"};
    const struct object_name *name = names_describe_object(simulation->names, handle);
    const struct object_tally *tally = &simulation->attribution.objects[handle];
    put_text(object, "object", name->name);
    put_text(object, "kind", kinds[name->kind]);
    put_text(object, "module", name->module);
    put_text(object, "file", name->file);
    put_count(object, "line", name->line);
    put_count(object, "size", tally->size);
    add_stack(object, simulation->names, name->stack);
    put_value(object, "fields", fields_json(simulation->names, handle, tally->fields));
}

static void add_counts(json_t *object, const struct row *row, const struct geometry *geometry,
                       bool with_work) {
    if (with_work) {
        put_count(object, "instructions", row->work.instructions);
        put_count(object, "reads", row->work.reads);
        put_count(object, "writes", row->work.writes);
    }
    json_t *misses = put_value(object, "misses", json_object());
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (geometry->levels[level].size)
            put_count(misses, level_names[level], row->misses.at[level]);
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (cause != CAUSE_CONFLICT || geometry->classify_conflicts)
            put_count(object, cause_keys[cause], misses_by(&row->misses, cause));
}

/* Frees the rows. */
static void add_table(json_t *results, const char *key, struct row *rows, row_namer *name,
                      const struct simulation *simulation, struct result_limits limits) {
    json_t *list = put_value(results, key, json_array());
    for (size_t i = 0; i < arrlenu(rows) && i < limits.rows; i++) {
        json_t *object = append_object(list);
        name(object, simulation, rows[i].item);
        add_counts(object, &rows[i], simulation->options.geometries, limits.with_work);
    }
    put_count(json_object_get(results, "omitted"), key, arrlenu(rows) - json_array_size(list));
    arrfree(rows);
}

void add_tables(json_t *results, const struct simulation *simulation, struct result_limits limits) {
    struct row *functions, *lines;
    tabulate_code(simulation, limits.with_work, &functions, &lines);
    add_table(results, "functions", functions, name_function, simulation, limits);
    add_table(results, "lines", lines, name_line, simulation, limits);
    limits.with_work = false;
    add_table(results, "objects", tabulate_objects(simulation), name_object, simulation, limits);
    limits.with_work = true;
    add_table(results, "threads", tabulate_threads(simulation), name_thread, simulation, limits);
}
