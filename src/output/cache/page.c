/* The HTML page: the results, more of them for its pictures, and the files under page/ that draw them. */
#include "output/cache/page.h"

#include "base/memory.h"
#include "output/heap/flame.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SOURCE_FILES = 24, SOURCE_CONTEXT = 3, SOURCE_WIDTH = 200, SOURCE_SIZE_LIMIT = 32 << 20 };
enum { NAME_WIDTH = 200 };

static const char head[] = {
#include "page_head.inc"
};
static const char tail[] = {
#include "page_tail.inc"
};

static uint64_t count_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

static json_t *series(const uint64_t *windows, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_count(windows[i]));
    return list;
}

static json_t *cut_text(const char *text, size_t width) {
    size_t length = strnlen(text, width);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    char *cut = format_text("%.*s%s", (int)length, text, text[length] ? "…" : "");
    json_t *value = json_text(cut);
    free(cut);
    return value;
}

static int compare_heat_rows(const void *left, const void *right) {
    uint64_t one = (*(struct heat_row *const *)left)->key, other = (*(struct heat_row *const *)right)->key;
    return (one > other) - (one < other);
}

/* Texts that stand once in the page, and are referred to by index. */
struct text_list {
    json_t *texts;
    struct int_map numbers; /* by the address of an interned text */
};

static json_t *index_of(struct text_list *list, const char *text) {
    if (!int_map_get(&list->numbers, (uintptr_t)text)) {
        json_array_append_new(list->texts, cut_text(text, NAME_WIDTH));
        int_map_put(&list->numbers, (uintptr_t)text, json_array_size(list->texts));
    }
    return json_count(int_map_get(&list->numbers, (uintptr_t)text) - 1);
}

/* Triples of a window, the object that misses from there on, and 1 if others miss too. */
static json_t *owners_json(const struct simulation *simulation, const struct heat_row *row,
                           struct text_list *objects) {
    json_t *changes = json_array();
    object_handle last = 0;
    bool was_mixed = false;
    for (size_t i = 0; i < simulation->reuse->window_count; i++) {
        object_handle object = row->owners[i].object;
        bool is_mixed = row->owners[i].lead < row->misses[i];
        if (!row->misses[i] || (json_array_size(changes) && object == last && is_mixed == was_mixed))
            continue;
        json_t *index = index_of(objects, names_describe_object(simulation->names, object)->name);
        json_array_append_new(changes, json_pack("[ooi]", json_count(i), index, is_mixed));
        last = object;
        was_mixed = is_mixed;
    }
    return changes;
}

static json_t *heat_json(const struct simulation *simulation) {
    const struct timeline *timeline = simulation->timeline;
    size_t count = arrlenu(timeline->rows), windows = simulation->reuse->window_count;
    const struct heat_row **rows = allocate(count, sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i] = &timeline->rows[i];
    qsort(rows, count, sizeof *rows, compare_heat_rows);
    json_t *heat = json_pack("{so si}", "row_bytes", json_count(UINT64_C(1) << timeline->row_bits),
                             "one_access_in", HEAT_SAMPLING_INTERVAL);
    json_t *list = put_value(heat, "rows", json_array());
    struct text_list objects = {put_value(heat, "objects", json_array())};
    for (size_t i = 0; i < count; i++) {
        uint64_t start = timeline_row_start(timeline, rows[i]);
        json_t *row = append_object(list);
        put_count(row, "space", start >> REQUEST_ADDRESS_BITS);
        put_value(row, "address", json_address(start & ((UINT64_C(1) << REQUEST_ADDRESS_BITS) - 1)));
        put_value(row, "owners", owners_json(simulation, rows[i], &objects));
        put_value(row, "accesses", series(rows[i]->accesses, windows));
        put_value(row, "misses", series(rows[i]->misses, windows));
    }
    int_map_free(&objects.numbers);
    free(rows);
    return heat;
}

static json_t *lanes_json(const struct simulation *simulation) {
    size_t threads = arrlenu(simulation->attribution.threads), windows = simulation->reuse->window_count;
    json_t *lanes = json_array();
    for (size_t i = 1; i < threads && i <= THREAD_ROW_LIMIT; i++) {
        const struct thread_row *row = &simulation->timeline->threads[i % THREAD_ROW_LIMIT];
        json_t *lane = append_object(lanes);
        put_value(lane, "tid",
                  i < THREAD_ROW_LIMIT ? json_count(simulation->attribution.threads[i].tid) : json_null());
        put_value(lane, "instructions", series(row->instructions, windows));
        put_value(lane, "misses", series(row->misses, windows));
        put_value(lane, "coherence_misses", series(row->coherence_misses, windows));
    }
    return lanes;
}

/* The path comes from debug information, so it may name anything. */
static FILE *open_source(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size ||
        status.st_size > SOURCE_SIZE_LIMIT)
        return NULL;
    return fopen(path, "re");
}

/* Pairs of a number and a text, for the lines around those in `lines` that lie in the file. */
static json_t *excerpts_json(const char *path, const json_t *lines) {
    struct int_map wanted = {0};
    for (size_t i = 0; i < json_array_size(lines); i++)
        if (strcmp(text_at(json_array_get(lines, i), "file"), path) == 0)
            for (int near = -SOURCE_CONTEXT; near <= SOURCE_CONTEXT; near++)
                int_map_put(&wanted, count_at(json_array_get(lines, i), "line") + (uint64_t)near, 1);
    json_t *excerpts = json_array();
    FILE *file = open_source(path);
    char *text = NULL;
    size_t capacity = 0;
    for (uint64_t number = 1; file && getline(&text, &capacity, file) > 0; number++) {
        text[strcspn(text, "\r\n")] = 0;
        if (int_map_get(&wanted, number))
            json_array_append_new(excerpts,
                                  json_pack("[oo]", json_count(number), cut_text(text, SOURCE_WIDTH)));
    }
    if (file)
        fclose(file);
    free(text);
    int_map_free(&wanted);
    return excerpts;
}

static json_t *sources_json(const json_t *lines) {
    json_t *sources = json_array(), *seen = json_object();
    for (size_t i = 0; i < json_array_size(lines) && json_array_size(sources) < SOURCE_FILES; i++) {
        const char *path = text_at(json_array_get(lines, i), "file");
        if (json_object_get(seen, path))
            continue;
        put_value(seen, path, json_true());
        json_t *excerpts = excerpts_json(path, lines);
        if (json_array_size(excerpts))
            json_array_append_new(sources, json_pack("{ss sO}", "file", path, "lines", excerpts));
        json_decref(excerpts);
    }
    json_decref(seen);
    return sources;
}

/* Indices of `functions`, the outermost first. */
static json_t *frames_json(struct names *names, const struct flame_stack *chosen,
                           struct text_list *functions) {
    json_t *frames = json_array();
    for (stack_handle stack = chosen->stack; stack; stack = names_stack_callers(names, stack)) {
        const struct code_name *code = names_describe_code(names, names_stack_top(names, stack));
        for (uint32_t i = 0; i < code->frame_count; i++)
            json_array_insert_new(frames, 0, index_of(functions, code->frames[i].function));
        if (chosen->is_folded)
            break;
    }
    if (chosen->is_folded)
        json_array_insert_new(frames, 0, index_of(functions, "[callers not listed]"));
    return frames;
}

static json_t *heap_counts_json(const uint64_t *counts) {
    return json_pack("{so so so so}", "bytes", json_count(counts[COUNT_BYTES]), "allocations",
                     json_count(counts[COUNT_ALLOCATIONS]), "peak_bytes",
                     json_count(counts[COUNT_PEAK_BYTES]), "leaked_bytes",
                     json_count(counts[COUNT_LEAKED_BYTES]));
}

static json_t *heap_json(const struct simulation *simulation, const struct heap_model *model) {
    size_t omitted;
    struct flame_stack *chosen = choose_flame_stacks(model, &omitted);
    json_t *heap = heap_counts_json(model->blocks.counts), *stacks = put_value(heap, "stacks", json_array());
    struct text_list functions = {put_value(heap, "functions", json_array())};
    for (size_t i = 0; i < arrlenu(chosen); i++) {
        json_t *stack = heap_counts_json(chosen[i].counts);
        put_value(stack, "frames", frames_json(model->names, &chosen[i], &functions));
        json_array_append_new(stacks, stack);
    }
    put_count(heap, "stacks_omitted", omitted);
    put_value(heap, "live_bytes", series(simulation->timeline->heap_bytes, simulation->reuse->window_count));
    int_map_free(&functions.numbers);
    arrfree(chosen);
    return heap;
}

/* In JSON a < stands only in strings. Escaped, it can neither end the script element nor start a comment. */
static int put_escaped(const char *text, size_t size, void *out) {
    for (size_t i = 0; i < size; i++)
        if (text[i] == '<')
            fputs_unlocked("\\u003c", out);
        else
            putc_unlocked(text[i], out);
    return 0;
}

void sim_write_page(json_t *results, const struct simulation *simulation, const struct heap_model *heap,
                    FILE *out) {
    put_value(results, "heat", heat_json(simulation));
    put_value(results, "lanes", lanes_json(simulation));
    put_value(results, "sources", sources_json(json_object_get(results, "lines")));
    put_value(results, "heap", heap_json(simulation, heap));
    fwrite(head, 1, sizeof head, out);
    json_dump_callback(results, put_escaped, out, JSON_COMPACT | JSON_REAL_PRECISION(8));
    fwrite(tail, 1, sizeof tail, out);
}
