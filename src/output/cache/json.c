#include "output/cache/results.h"

#include "base/arrays.h"

#include <stdlib.h>

enum { FRAMES_LISTED = 12 };

const char *const cause_keys[] = {"cold", "capacity", "conflict", "true_sharing", "false_sharing"};

static void put_frame(json_t *object, const struct source_frame *frame) {
    put_text(object, "function", frame->function);
    put_text(object, "file", frame->file);
    put_count(object, "line", frame->line);
}

static json_t *geometry_json(const struct geometry *geometry, uint32_t cores) {
    json_t *object =
        json_pack("{sI sb sI sI ss sb sb}", "cores", (json_int_t)cores, "core_per_thread", !geometry->cores,
                  "line_size", (json_int_t)geometry->line_size, "page_size", (json_int_t)geometry->page_size,
                  "data_prefetcher", prefetcher_names[geometry->prefetcher], "coherence", geometry->coherent,
                  "conflicts", geometry->classify_conflicts);
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        const struct shape *shape = &geometry->levels[level];
        if (shape->size)
            put_value(object, level_names[level],
                      json_pack("{so sI ss sb}", is_tlb(level) ? "entries" : "size", json_count(shape->size),
                                "assoc", (json_int_t)shape->ways, "replace_policy",
                                policy_names[shape->policy], "inclusive", shape->inclusive));
    }
    return object;
}

static void add_machine(json_t *object, const struct machine_result *machine) {
    const struct geometry *geometry = machine->geometry;
    const struct machine_counts *counts = &machine->counts;
    put_value(object, "geometry", geometry_json(geometry, machine->cores));
    json_t *caches = put_value(object, "levels", json_object()),
           *tlbs = put_value(object, "tlbs", json_object());
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        if (!geometry->levels[level].size)
            continue;
        json_t *row = put_value(is_tlb(level) ? tlbs : caches, level_names[level], json_object());
        put_count(row, "accesses", machine->accesses[level]);
        put_count(row, "misses", machine->misses[level]);
        for (enum cause cause = 0; cause < CAUSE_COUNT && !is_tlb(level); cause++)
            if (cause != CAUSE_CONFLICT || geometry->classify_conflicts)
                put_count(row, cause_keys[cause], counts->misses[level][cause]);
    }
    put_count(object, "coherence_misses", machine->true_misses + machine->false_misses);
    put_count(object, "true_sharing_misses", machine->true_misses);
    put_count(object, "false_sharing_misses", machine->false_misses);
    put_count(object, "invalidations", counts->invalidations);
    put_count(object, "upgrades", counts->upgrades);
    put_count(object, "prefetches", counts->prefetches);
    put_count(object, "useful_prefetches", counts->useful_prefetches);
}

/* ---- Sharing ---- */

static json_t *ranges_json(uint64_t mask, const struct sim_result *result) {
    json_t *ranges = json_array();
    while (mask) {
        struct byte_range range = take_range(&mask, result);
        json_array_append_new(ranges, json_pack("[ii]", range.first, range.last));
    }
    return ranges;
}

static void add_use(json_t *object, const struct sim_result *result, const struct line_use *use) {
    put_count(object, "tid", tid_of(result, use->thread));
    put_count(object, "reads", use->reads);
    put_count(object, "writes", use->writes);
    put_value(object, "bytes_read", ranges_json(use->read_mask, result));
    put_value(object, "bytes_written", ranges_json(use->write_mask, result));
    put_count(object, "coherence_misses", use_misses(use));
}

static void add_finding(json_t *object, const struct sim_result *result,
                        const struct sharing_result *finding) {
    const struct object_name *worst = finding->worst;
    put_text(object, "kind", finding->is_false ? "false" : "true");
    put_text(object, "object", finding->objects);
    put_text(object, "library", finding->remedy.library);
    put_value(object, "line", json_address(finding->address));
    put_count(object, "lines", finding->line_count);
    put_count(object, "coherence_misses", sharing_misses_of(&finding->counts));
    put_count(object, "true_sharing_misses", finding->counts.true_misses);
    put_count(object, "false_sharing_misses", finding->counts.false_misses);
    put_count(object, "misses_if_padded", finding->counts.misses_if_padded);
    put_value(object, "declared",
              worst->file
                  ? json_pack("{so so}", "file", json_text(worst->file), "line", json_count(worst->line))
                  : json_null());
    put_text(object, "remedy", finding->remedy.text);
    json_t *uses = put_value(object, "uses", json_array());
    for (const struct use_result *each = finding->uses; each != array_end(finding->uses); each++) {
        json_t *use = append_object(uses);
        put_text(use, "part", each->part);
        put_frame(use, each->frame);
        add_use(use, result, &each->use);
    }
    put_count(object, "uses_omitted", finding->uses_omitted);
    json_t *threads = put_value(object, "threads", json_array());
    for (size_t i = 0; i < arrlenu(finding->threads); i++)
        add_use(append_object(threads), result, &finding->threads[i]);
}

static void add_sharing(json_t *all, const struct sim_result *result) {
    json_t *findings = put_value(all, "sharing", json_array());
    for (size_t i = 0; i < arrlenu(result->sharing); i++)
        add_finding(append_object(findings), result, &result->sharing[i]);
    put_count(all, "false_sharing_found", result->own_false_misses);
    put_value(all, "sharing_leads", json_boolean(result->sharing_leads));
    put_count(put_value(all, "omitted", json_object()), "sharing", result->sharing_omitted);
    json_t *paddings = put_value(all, "what_if_padded", json_array());
    for (const struct padding_result *each = result->paddings; each != array_end(result->paddings); each++) {
        json_t *object = append_object(paddings);
        put_text(object, "object", each->object);
        put_count(object, "lines", each->lines);
        put_count(object, "misses_before", each->misses_before);
        put_count(object, "misses_after", each->misses_after);
        put_count(object, "coherence_misses", each->coherence_misses);
    }
}

/* ---- Tables ---- */

static void add_stack(json_t *object, struct names *names, stack_handle stack) {
    json_t *frames = put_value(object, "stack", json_array());
    for (; stack && json_array_size(frames) < FRAMES_LISTED; stack = names_stack_callers(names, stack)) {
        const struct code_name *name = names_describe_code(names, names_stack_top(names, stack));
        for (uint32_t i = 0; i < name->frame_count; i++)
            put_frame(append_object(frames), &name->frames[i]);
    }
    put_value(object, "stack_is_cut", json_boolean(stack));
}

static void name_object(json_t *row, struct names *names, const struct object_result *object) {
    static const char *const kinds[] = {"unknown", "global", "section", "heap", "stack", "tls", "mapping"};
    const struct object_name *name = object->name;
    put_text(row, "object", name->name);
    put_text(row, "kind", kinds[name->kind]);
    put_text(row, "module", name->module);
    put_text(row, "file", name->file);
    put_count(row, "line", name->line);
    put_count(row, "size", object->size);
    add_stack(row, names, name->stack);
    json_t *fields = put_value(row, "fields", json_array());
    for (const struct field_result *each = object->fields; each != array_end(object->fields); each++)
        json_array_append_new(fields,
                              json_pack("{so so so}", "name", json_text(each->key), "offset",
                                        json_count(each->offset), "misses", json_count(each->misses)));
}

static void name_row(json_t *row, const struct sim_result *result, enum result_table table, size_t index) {
    struct names *names = result->simulation->names;
    uint32_t item = result->rows[table][index].item;
    if (table == TABLE_OF_OBJECTS) {
        name_object(row, names, &result->objects[index]);
    } else if (table == TABLE_OF_THREADS) {
        put_count(row, "number", item);
        put_count(row, "pid", result->simulation->attribution.threads[item].pid);
        put_count(row, "tid", tid_of(result, item));
    } else if (table == TABLE_OF_LINES) {
        put_frame(row, names_describe_code(names, item)->frames);
    } else {
        const struct code_name *name = names_describe_code(names, item);
        put_text(row, "function", name->frames[name->frame_count - 1].function);
        put_text(row, "file", name->frames[name->frame_count - 1].file);
        put_text(row, "module", name->module);
    }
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

static void add_table(json_t *all, const struct sim_result *result, enum result_table table) {
    static const char *const keys[] = {"functions", "lines", "objects", "threads"};
    bool with_work = table == TABLE_OF_THREADS || (table != TABLE_OF_OBJECTS && result->request.with_work);
    json_t *list = put_value(all, keys[table], json_array());
    for (size_t i = 0; i < arrlenu(result->rows[table]); i++) {
        json_t *row = append_object(list);
        name_row(row, result, table, i);
        add_counts(row, &result->rows[table][i], result->machines->geometry, with_work);
    }
    put_count(json_object_get(all, "omitted"), keys[table], result->rows_omitted[table]);
}

/* ---- The rest ---- */

static json_t *reuse_json(const struct sim_result *result) {
    const struct reuse *reuse = result->simulation->reuse;
    json_t *object = json_pack("{sb}", "estimated", reuse->sampling_bits != 0);
    put_count(object, "one_line_in", UINT64_C(1) << reuse->sampling_bits);
    put_count(object, "first_touches", reuse->first_touches);
    put_count(object, "footprint_bytes", reuse->first_touches << reuse->line_bits);
    json_t *distances = put_value(object, "distances", json_array());
    json_t *curve = put_value(object, "miss_ratio_curve", json_array());
    uint64_t accesses = result->work.reads + result->work.writes, farther = accesses;
    for (const struct curve_point *point = result->curve; point != array_end(result->curve);
         farther = point++->misses) {
        uint64_t lines = UINT64_C(1) << point->bits;
        json_array_append_new(distances, json_pack("{so so}", "below_lines", json_count(lines), "accesses",
                                                   json_count(farther - point->misses)));
        json_array_append_new(curve, json_pack("{so sf}", "size", json_count(lines << reuse->line_bits),
                                               "miss_ratio", (double)point->misses / (double)accesses));
    }
    return object;
}

static json_t *working_set_json(const struct simulation *simulation, const struct memtick_summary *summary) {
    const struct reuse *reuse = simulation->reuse;
    double window = (double)(UINT64_C(1) << reuse->window_bits);
    const char *unit = simulation->options.order == ORDER_PARALLEL ? "instructions" : "ticks";
    if (simulation->options.order == ORDER_OBSERVED && summary->ticks_per_second > 0) {
        unit = "seconds";
        window /= summary->ticks_per_second;
    }
    json_t *object =
        json_pack("{sb sf ss}", "estimated", reuse->sampling_bits != 0, "window", window, "unit", unit);
    json_t *bytes = put_value(object, "bytes", json_array());
    for (size_t i = 0; i < reuse->window_count; i++)
        json_array_append_new(bytes, json_count(reuse_working_set(reuse, i) << reuse->line_bits));
    return object;
}

static json_t *crashes_json(const struct runner *runner) {
    json_t *list = json_array();
    char **crashes = describe_crashes(runner);
    for (size_t i = 0; i < arrlenu(crashes); free(crashes[i++]))
        json_array_append_new(list, json_text(crashes[i]));
    arrfree(crashes);
    return list;
}

static void add_warnings(json_t *results, struct memtick_reader *reader, const struct names *names) {
    json_t *warnings = put_value(results, "warnings", json_array());
    const char *warning;
    for (size_t i = 0; (warning = memtick_warning(reader, i)); i++)
        json_array_append_new(warnings, json_text(warning));
    for (size_t i = 0; (warning = names_warning(names, i)); i++)
        json_array_append_new(warnings, json_text(warning));
}

json_t *sim_json(const struct sim_result *result, struct memtick_reader *reader) {
    const struct simulation *simulation = result->simulation;
    json_t *all =
        json_pack("{so sb sb ss}", "command", json_text(simulation->runner.command), "complete",
                  result->summary.complete, "partial", result->is_partial, "order", order_name(result));
    put_count(all, "instructions", result->work.instructions);
    put_count(all, "reads", result->work.reads);
    put_count(all, "writes", result->work.writes);
    put_value(all, "spinning",
              json_pack("{so so}", "recorded_instructions", json_count(simulation->spinning.recorded),
                        "simulated_instructions", json_count(simulation->spinning.simulated)));
    add_machine(all, result->machines);
    json_t *others = put_value(all, "other_geometries", json_array());
    for (size_t i = 1; i < arrlenu(result->machines); i++) {
        json_t *other = append_object(others);
        put_text(other, "changes", result->machines[i].changes);
        add_machine(other, &result->machines[i]);
    }
    add_sharing(all, result);
    for (enum result_table table = 0; table < RESULT_TABLES; table++)
        add_table(all, result, table);
    put_value(all, "reuse", reuse_json(result));
    put_value(all, "working_set", working_set_json(simulation, &result->summary));
    put_value(all, "crashes", crashes_json(&simulation->runner));
    add_warnings(all, reader, simulation->names);
    return all;
}
