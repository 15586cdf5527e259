#include "output/cache/results.h"

#include "base/numbers.h"
#include "output/event_text.h"

#include <stb_ds.h>

const char *const cause_keys[] = {"cold", "capacity", "conflict", "true_sharing", "false_sharing"};

void put_frame(json_t *object, const struct source_frame *frame, const char *line_key) {
    put_text(object, "function", frame->function);
    put_text(object, "file", frame->file);
    put_count(object, line_key, frame->line);
}

static json_t *geometry_json(const struct geometry *geometry, uint32_t cores_used) {
    json_t *object = json_pack("{sI sb sI sI ss sb sb}", "cores", (json_int_t)(geometry->cores ?: cores_used),
                               "core_per_thread", !geometry->cores, "line_size",
                               (json_int_t)geometry->line_size, "page_size", (json_int_t)geometry->page_size,
                               "data_prefetcher", prefetcher_names[geometry->prefetcher], "coherence",
                               geometry->coherent, "conflicts", geometry->classify_conflicts);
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

static uint64_t misses_at(const struct machine_counts *counts, enum level level) {
    uint64_t sum = 0;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        sum += counts->misses[level][cause];
    return sum;
}

static uint64_t first_level_misses(const struct machine_counts *counts, enum cause cause) {
    return counts->misses[LEVEL_L1I][cause] + counts->misses[LEVEL_L1D][cause];
}

static uint64_t accesses_at(const struct geometry *geometry, const struct machine_counts *counts,
                            const struct work *work, enum level level) {
    if (level == LEVEL_L1I || level == LEVEL_ITLB)
        return work->instructions;
    if (level == LEVEL_L1D || level == LEVEL_DTLB)
        return work->reads + work->writes;
    if (level == LEVEL_L2TLB)
        return misses_at(counts, LEVEL_ITLB) + misses_at(counts, LEVEL_DTLB);
    if (level == LEVEL_LL && geometry->levels[LEVEL_L2].size)
        return misses_at(counts, LEVEL_L2);
    return misses_at(counts, LEVEL_L1I) + misses_at(counts, LEVEL_L1D);
}

static void add_machine(json_t *object, const struct simulation *simulation, size_t index,
                        const struct work *work) {
    const struct geometry *geometry = &simulation->options.geometries[index];
    const struct machine_counts whole = machine_counts(simulation->runner.machines[index]), *counts = &whole;
    put_value(object, "geometry", geometry_json(geometry, simulation->runner.cores[index].used));
    json_t *caches = put_value(object, "levels", json_object()),
           *tlbs = put_value(object, "tlbs", json_object());
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        if (!geometry->levels[level].size)
            continue;
        json_t *row = put_value(is_tlb(level) ? tlbs : caches, level_names[level], json_object());
        put_count(row, "accesses", accesses_at(geometry, counts, work, level));
        put_count(row, "misses", misses_at(counts, level));
        for (enum cause cause = 0; cause < CAUSE_COUNT && !is_tlb(level); cause++)
            if (cause != CAUSE_CONFLICT || geometry->classify_conflicts)
                put_count(row, cause_keys[cause], counts->misses[level][cause]);
    }
    uint64_t true_misses = first_level_misses(counts, CAUSE_TRUE_SHARING);
    uint64_t false_misses = first_level_misses(counts, CAUSE_FALSE_SHARING);
    put_count(object, "coherence_misses", true_misses + false_misses);
    put_count(object, "true_sharing_misses", true_misses);
    put_count(object, "false_sharing_misses", false_misses);
    put_count(object, "invalidations", counts->invalidations);
    put_count(object, "upgrades", counts->upgrades);
    put_count(object, "prefetches", counts->prefetches);
    put_count(object, "useful_prefetches", counts->useful_prefetches);
}

static json_t *reuse_json(const struct reuse *reuse, uint64_t accesses) {
    json_t *object = json_pack("{sb}", "estimated", reuse->sampling_bits != 0);
    put_count(object, "one_line_in", UINT64_C(1) << reuse->sampling_bits);
    put_count(object, "first_touches", reuse->first_touches);
    put_count(object, "footprint_bytes", reuse->first_touches << reuse->line_bits);
    json_t *distances = put_value(object, "distances", json_array());
    json_t *curve = put_value(object, "miss_ratio_curve", json_array());
    uint64_t farther = accesses;
    for (unsigned bits = reuse_resolution_bits(reuse); accesses && bits < DISTANCE_BUCKETS; bits++) {
        uint64_t misses = lesser(reuse_misses(reuse, bits), accesses);
        json_array_append_new(distances, json_pack("{so so}", "below_lines", json_count(UINT64_C(1) << bits),
                                                   "accesses", json_count(farther - misses)));
        json_array_append_new(curve, json_pack("{so sf}", "size",
                                               json_count(UINT64_C(1) << (bits + reuse->line_bits)),
                                               "miss_ratio", (double)misses / (double)accesses));
        farther = misses;
        if (reuse_misses(reuse, bits) == reuse->first_touches)
            break;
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
    enum { LISTED = 3 };
    json_t *list = json_array();
    for (size_t i = 0; i < arrlenu(runner->crashes); i++) {
        const struct crash *crash = &runner->crashes[i];
        if (i >= LISTED && crash->pid != runner->first_pid)
            continue;
        struct words ending = describe_ending(crash->wait_status);
        json_array_append_new(
            list, crash->pid == runner->first_pid
                      ? json_sprintf("The program %s, so this is the run up to there.", ending.text)
                      : json_sprintf("Process %u %s.", crash->pid, ending.text));
    }
    if (arrlenu(runner->crashes) > json_array_size(list))
        json_array_append_new(list, json_sprintf("%zu processes crashed in all.", arrlenu(runner->crashes)));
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

json_t *sim_results(struct result_context context, struct simulation *simulation,
                    struct result_limits limits) {
    const struct memtick_summary *summary = memtick_summary(context.reader);
    const struct extent *extent = &simulation->options.extent;
    struct work work = total_work(simulation);
    json_t *results =
        json_pack("{so sb sb ss}", "command", json_text(simulation->runner.command), "complete",
                  summary->complete, "partial",
                  extent->skip || extent->warm_up || extent->limit || summary->capped || summary->tail_only ||
                      summary->flags & MEMTICK_RUN_WINDOWED,
                  "order", simulation->options.order == ORDER_PARALLEL ? "parallel" : "observed");
    put_count(results, "instructions", work.instructions);
    put_count(results, "reads", work.reads);
    put_count(results, "writes", work.writes);
    put_value(results, "spinning",
              json_pack("{so so}", "recorded_instructions", json_count(simulation->spinning.recorded),
                        "simulated_instructions", json_count(simulation->spinning.simulated)));
    add_machine(results, simulation, 0, &work);
    json_t *others = put_value(results, "other_geometries", json_array());
    for (size_t i = 1; i < simulation->options.geometry_count; i++) {
        json_t *other = append_object(others);
        put_text(other, "changes", context.also[i - 1]);
        add_machine(other, simulation, i, &work);
    }
    add_sharing(results, simulation, context.padded, limits.findings);
    add_tables(results, simulation, limits);
    put_value(results, "reuse", reuse_json(simulation->reuse, work.reads + work.writes));
    put_value(results, "working_set", working_set_json(simulation, summary));
    put_value(results, "crashes", crashes_json(&simulation->runner));
    add_warnings(results, context.reader, simulation->names);
    return results;
}
