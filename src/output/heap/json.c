/* A heap profile as JSON: memtick's own, and DHAT's. docs/heap.md lists the keys. */
#include "output/heap/profile.h"

#include "base/memory.h"
#include "output/file.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>

static const char *const count_keys[HEAP_COUNTS] = {
    [COUNT_ALLOCATIONS] = "allocations",
    [COUNT_BYTES] = "bytes",
    [COUNT_REALLOCATIONS] = "reallocations",
    [COUNT_REALLOCATED_BYTES] = "reallocated_bytes",
    [COUNT_FREES] = "frees",
    [COUNT_PEAK_BLOCKS] = "peak_blocks",
    [COUNT_PEAK_BYTES] = "peak_bytes",
    [COUNT_SHORT_LIVED] = "short_lived",
    [COUNT_LEAKED_BLOCKS] = "leaked_blocks",
    [COUNT_LEAKED_BYTES] = "leaked_bytes",
    [COUNT_READ_BYTES] = "read_bytes",
    [COUNT_WRITTEN_BYTES] = "written_bytes",
    [COUNT_UNREAD_BLOCKS] = "unread_blocks",
    [COUNT_UNREAD_BYTES] = "unread_bytes",
    [COUNT_FREES_MADE] = "frees_made",
    [COUNT_BYTES_RELEASED] = "bytes_released",
};

static void set_count(json_t *object, const char *key, uint64_t count) {
    json_object_set_new(object, key, json_count(count));
}

static json_t *with_counts(json_t *object, const struct heap_model *model, const uint64_t *counts) {
    for (size_t i = 0; i < HEAP_COUNTS; i++)
        if (i < COUNT_READ_BYTES || (i < COUNT_FREES_MADE ? model->accesses != NULL : model->knows_frees))
            set_count(object, count_keys[i], counts[i]);
    return object;
}

static json_t *frame_json(const struct code_name *code, const struct source_frame *frame) {
    return json_pack("{so so so so so}", "function", json_text(frame->function), "file",
                     json_text(frame->file), "line", json_count(frame->line), "module",
                     json_text(code->module), "address", json_address(code->address));
}

static json_t *stack_json(struct names *names, stack_handle stack) {
    json_t *frames = json_array();
    for (; stack; stack = names_stack_callers(names, stack)) {
        const struct code_name *code = names_describe_code(names, names_stack_top(names, stack));
        for (uint32_t i = 0; i < code->frame_count; i++)
            json_array_append_new(frames, frame_json(code, &code->frames[i]));
    }
    return frames;
}

static json_t *links_json(const struct heap_site *sites, const struct site_link *links) {
    json_t *list = json_array();
    for (size_t i = 0; i < arrlenu(links); i++) {
        json_t *link = frame_json(sites[links[i].site].place.code, sites[links[i].site].place.frame);
        set_count(link, "count", links[i].count);
        json_array_append_new(list, link);
    }
    return list;
}

static json_t *counts_json(const uint64_t *counts, size_t length) {
    json_t *list = json_array();
    for (size_t i = 0; i < length; i++)
        json_array_append_new(list, json_count(counts[i]));
    return list;
}

static json_t *site_json(const struct heap_profile *profile, const struct heap_site *site) {
    static const char *const kinds[] = {
        [BLOCK_HEAP] = "heap", [BLOCK_POOL] = "pool", [BLOCK_MAPPING] = "mapping"};
    const struct heap_model *model = profile->model;
    json_t *object = with_counts(frame_json(site->place.code, site->place.frame), model, site->counts);
    json_object_set_new(object, "kind", json_string(kinds[site->kind]));
    json_object_set_new(object, "replaced", links_json(profile->sites, site->replaced));
    if (model->knows_frees)
        json_object_set_new(object, "released", links_json(profile->sites, site->released));
    uint64_t *offsets = heap_site_offsets(model, site);
    if (offsets)
        json_object_set_new(object, "offset_accesses", counts_json(offsets, arrlenu(offsets)));
    arrfree(offsets);
    set_count(object, "stack_count", arrlenu(site->origins));
    json_object_set_new(object, "stack",
                        stack_json(model->names, heap_site_main_origin(model, site, COUNT_BYTES)->stack));
    return object;
}

static json_t *sites_json(const struct heap_profile *profile) {
    json_t *list = json_array();
    static const unsigned groups[] = {1 << BLOCK_HEAP | 1 << BLOCK_POOL, 1 << BLOCK_MAPPING};
    for (size_t group = 0; group < COUNT_OF(groups); group++) {
        uint32_t *ranked = heap_sites_ranked(profile->sites, groups[group], COUNT_BYTES);
        for (size_t i = 0; i < arrlenu(ranked); i++)
            json_array_append_new(list, site_json(profile, &profile->sites[ranked[i]]));
        arrfree(ranked);
    }
    for (size_t i = 0; i < arrlenu(profile->sites); i++)
        if (!profile->sites[i].counts[COUNT_BYTES])
            json_array_append_new(list, site_json(profile, &profile->sites[i]));
    return list;
}

json_t *heap_json(const struct heap_profile *profile) {
    const struct heap_model *model = profile->model;
    json_t *root =
        json_pack("{so sb}", "command", json_text(model->command), "complete", profile->is_complete);
    with_counts(root, model, model->blocks.counts);
    json_object_set_new(root, "mappings", with_counts(json_object(), model, model->mappings.counts));
    json_object_set_new(root, "sites", sites_json(profile));
    json_t *warnings = json_array();
    for (const char *text; (text = names_warning(model->names, json_array_size(warnings)));)
        json_array_append_new(warnings, json_text(text));
    json_object_set_new(root, "warnings", warnings);
    return root;
}

/* DHAT's viewer refuses two stacks with equal frames, so each handle keeps entries of its own. */
struct frame_table {
    json_t *texts;
    struct int_map first_by_code;
};

static void add_dhat_frames(struct frame_table *table, struct names *names, code_handle handle,
                            json_t *indices) {
    const struct code_name *code = names_describe_code(names, handle);
    uint64_t first = int_map_get(&table->first_by_code, handle);
    if (!first)
        int_map_put(&table->first_by_code, handle, first = json_array_size(table->texts));
    for (uint32_t i = 0; i < code->frame_count; i++) {
        json_array_append_new(indices, json_count(first + i));
        if (first + i < json_array_size(table->texts))
            continue;
        const struct source_frame *frame = &code->frames[i];
        char *text = frame->file ? format_text("0x%" PRIX64 ": %s (%s:%" PRIu32 ")", code->address,
                                               frame->function, frame->file, frame->line)
                                 : format_text("0x%" PRIX64 ": %s (in %s)", code->address, frame->function,
                                               code->module);
        json_array_append_new(table->texts, json_text(text));
        free(text);
    }
}

/* The viewer takes 0xffff for "that or more". */
static json_t *dhat_offsets(const struct origin *origin) {
    json_t *list = json_array();
    for (size_t i = 0; i < origin->block_size; i++)
        json_array_append_new(list,
                              json_count(origin->offsets[i] < UINT16_MAX ? origin->offsets[i] : UINT16_MAX));
    return list;
}

static json_t *dhat_point(const struct heap_model *model, const struct origin *origin,
                          struct frame_table *table) {
    static const struct {
        const char *key;
        enum heap_count count;
    } fields[] = {{"tb", COUNT_BYTES},        {"tbk", COUNT_ALLOCATIONS}, {"gb", COUNT_PEAK_BYTES},
                  {"gbk", COUNT_PEAK_BLOCKS}, {"eb", COUNT_LEAKED_BYTES}, {"ebk", COUNT_LEAKED_BLOCKS},
                  {"rb", COUNT_READ_BYTES},   {"wb", COUNT_WRITTEN_BYTES}};
    json_t *frames = json_array();
    for (stack_handle stack = origin->stack; stack; stack = names_stack_callers(model->names, stack))
        add_dhat_frames(table, model->names, names_stack_top(model->names, stack), frames);
    json_t *point =
        json_pack("{so so so so}", "tl", json_count(origin->lifetimes), "mb", json_count(origin->most.bytes),
                  "mbk", json_count(origin->most.blocks), "fs", frames);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].count < COUNT_READ_BYTES || model->accesses)
            set_count(point, fields[i].key, origin->counts[fields[i].count]);
    if (origin->offsets)
        json_object_set_new(point, "acc", dhat_offsets(origin));
    return point;
}

json_t *heap_dhat_json(const struct heap_profile *profile) {
    const struct heap_model *model = profile->model;
    struct frame_table table = {.texts = json_pack("[s]", "[root]")};
    json_t *points = json_array();
    for (size_t i = 0; i < arrlenu(model->origins); i++)
        if (model->origins[i].kind != BLOCK_MAPPING && model->origins[i].counts[COUNT_ALLOCATIONS])
            json_array_append_new(points, dhat_point(model, &model->origins[i], &table));
    int_map_free(&table.first_by_code);
    return json_pack("{si ss ss sb sb ss ss si so so so so so so}", "dhatFileVersion", 2, "mode", "heap",
                     "verb", "Allocated", "bklt", true, "bkacc", model->accesses != NULL, "tu", "allocs",
                     "Mtu", "million allocs", "tuth", SHORT_LIFE, "cmd",
                     json_text(model->command ? model->command : ""), "pid", json_count(model->pid), "te",
                     json_count(model->clock), "tg", json_count(model->blocks.peak_time), "pps", points,
                     "ftbl", table.texts);
}
