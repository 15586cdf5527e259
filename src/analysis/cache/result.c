#include "analysis/cache/result.h"

#include "base/arrays.h"
#include "base/memory.h"

#include <stdlib.h>

enum { USES_LISTED = 64, THREADS_LISTED = 256, OBJECTS_NAMED = 8, FIELDS_LISTED = 16 };

/* ---- Machines ---- */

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

static void add_machine(struct sim_result *result, size_t index) {
    const struct simulation *simulation = result->simulation;
    const struct geometry *geometry = &simulation->options.geometries[index];
    struct machine_result machine = {geometry, index ? result->request.also[index - 1] : NULL,
                                     geometry->cores ?: simulation->runner.cores[index].used,
                                     machine_counts(simulation->runner.machines[index])};
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        machine.accesses[level] = accesses_at(geometry, &machine.counts, &result->work, level);
        machine.misses[level] = misses_at(&machine.counts, level);
    }
    machine.true_misses = first_level_misses(&machine.counts, CAUSE_TRUE_SHARING);
    machine.false_misses = first_level_misses(&machine.counts, CAUSE_FALSE_SHARING);
    arrput(result->machines, machine);
}

static void add_curve(struct sim_result *result, const struct reuse *reuse) {
    uint64_t accesses = result->work.reads + result->work.writes;
    for (unsigned bits = reuse_resolution_bits(reuse); accesses && bits < DISTANCE_BUCKETS; bits++) {
        arrput(result->curve, ((struct curve_point){bits, lesser(reuse_misses(reuse, bits), accesses)}));
        if (reuse_misses(reuse, bits) == reuse->first_touches)
            break;
    }
}

/* ---- Sharing ---- */

static char *object_list(struct names *names, const struct finding *finding) {
    object_handle *objects = finding_objects(finding);
    char *list = format_text("%s", names_describe_object(names, objects[0])->name);
    for (size_t i = 1; i < arrlenu(objects) && i < OBJECTS_NAMED; i++) {
        char *longer = format_text("%s, %s", list, names_describe_object(names, objects[i])->name);
        free(list);
        list = longer;
    }
    arrfree(objects);
    return list;
}

static bool is_notably_false(const struct finding *finding) {
    return finding->is_false && sharing_misses_of(&finding->counts) >= NOTABLE_MISSES;
}

static struct sharing_result describe_finding(const struct simulation *simulation,
                                              const struct finding *finding) {
    struct names *names = simulation->names;
    uint32_t line_size = simulation->options.geometries[0].line_size;
    struct sharing_result sharing = {
        finding->is_false,           .counts = finding->counts,
        finding->lines->address,     finding->line_count,
        object_list(names, finding), names_describe_object(names, finding->lines->object)};
    struct line_use *uses = finding_uses(finding, names, USES_LISTED, &sharing.uses_omitted);
    sharing.remedy = remedy_for(finding, uses, names, line_size);
    sharing.is_own_false = is_notably_false(finding) && !sharing.remedy.library;
    for (const struct line_use *use = uses; use != array_end(uses); use++)
        arrput(sharing.uses, ((struct use_result){*use, name_of_part(names, use, line_size),
                                                  names_describe_code(names, use->code)->frames}));
    sharing.threads = finding_threads(finding, THREADS_LISTED);
    arrfree(uses);
    return sharing;
}

static void free_sharing(struct sharing_result *sharing) {
    free(sharing->objects);
    free(sharing->remedy.text);
    arrfree(sharing->uses);
    arrfree(sharing->threads);
}

/* The user may give the whole name, a part of the variable, or the function that allocates. */
static bool is_called(const char *name, const char *wanted) {
    size_t length = strlen(name);
    const char *from = strstr(name, " from ");
    return (strncmp(name, wanted, length) == 0 && strchr(".[", wanted[length])) ||
           (from && strcmp(from + strlen(" from "), wanted) == 0);
}

static bool holds_object(struct names *names, const struct line_finding *line, const char *wanted) {
    for (size_t i = 0; i < line->use_count; i++)
        if (is_called(names_describe_object(names, line->uses[i].object)->name, wanted))
            return true;
    return false;
}

static void add_padding(struct sim_result *result, const struct line_finding *lines, const char *object) {
    struct padding_result padding = {object};
    for (const struct line_finding *line = lines; line != array_end(lines); line++) {
        if (holds_object(result->simulation->names, line, object)) {
            padding.lines++;
            padding.misses_before += sharing_misses_of(&line->counts);
            padding.misses_after += line->counts.misses_if_padded;
        }
    }
    padding.coherence_misses = result->machines->true_misses + result->machines->false_misses -
                               (padding.misses_before - padding.misses_after);
    arrput(result->paddings, padding);
}

static void add_sharing(struct sim_result *result, struct simulation *simulation) {
    struct findings findings = findings_of(&simulation->attribution.contention);
    for (const struct finding *each = findings.all; each != array_end(findings.all); each++) {
        bool fits = arrlenu(result->sharing) < result->request.findings;
        if (!fits && !is_notably_false(each))
            continue;
        struct sharing_result sharing = describe_finding(simulation, each);
        if (fits || (sharing.is_own_false && !result->own_false_misses))
            arrput(result->sharing, sharing);
        else
            free_sharing(&sharing);
        result->own_false_misses += sharing.is_own_false ? sharing_misses_of(&each->counts) : 0;
    }
    result->sharing_omitted = arrlenu(findings.all) - arrlenu(result->sharing);
    result->sharing_leads = findings.all && costs_most(simulation, sharing_misses_of(&findings.all->counts));
    for (size_t i = 0; i < arrlenu(result->request.padded); i++)
        add_padding(result, findings.lines, result->request.padded[i]);
    findings_free(&findings);
}

/* ---- Tables ---- */

static int compare_fields(const void *left, const void *right) {
    const struct field_result *one = left, *other = right;
    if (one->misses != other->misses)
        return one->misses < other->misses ? 1 : -1;
    return (one->offset > other->offset) - (one->offset < other->offset);
}

static struct object_result describe_object(const struct simulation *simulation, object_handle handle) {
    const struct object_tally *tally = &simulation->attribution.objects[handle];
    struct object_result object = {names_describe_object(simulation->names, handle), tally->size};
    struct field_result *by_name = NULL;
    for (size_t offset = 0; offset < arrlenu(tally->fields); offset++) {
        if (!tally->fields[offset].misses)
            continue;
        const char *name = names_describe_part(simulation->names, handle, offset, tally->fields[offset].size);
        if (hmgeti(by_name, name) < 0)
            hmputs(by_name, ((struct field_result){name, 0, offset}));
        hmgetp(by_name, name)->misses += tally->fields[offset].misses;
    }
    if (by_name)
        qsort(by_name, hmlenu(by_name), sizeof *by_name, compare_fields);
    for (size_t i = 0; i < hmlenu(by_name) && i < FIELDS_LISTED; i++)
        arrput(object.fields, by_name[i]);
    hmfree(by_name);
    return object;
}

static void add_tables(struct sim_result *result) {
    const struct simulation *simulation = result->simulation;
    struct row **rows = result->rows;
    tabulate_code(simulation, result->request.with_work, &rows[TABLE_OF_FUNCTIONS], &rows[TABLE_OF_LINES]);
    rows[TABLE_OF_OBJECTS] = tabulate_objects(simulation);
    rows[TABLE_OF_THREADS] = tabulate_threads(simulation);
    for (enum result_table table = 0; table < RESULT_TABLES; table++) {
        size_t listed = lesser(arrlenu(rows[table]), result->request.rows);
        result->rows_omitted[table] = arrlenu(rows[table]) - listed;
        arrsetlen(rows[table], listed);
    }
    for (size_t i = 0; i < arrlenu(rows[TABLE_OF_OBJECTS]); i++)
        arrput(result->objects, describe_object(simulation, rows[TABLE_OF_OBJECTS][i].item));
}

struct sim_result sim_result_of(struct simulation *simulation, const struct memtick_summary *summary,
                                struct result_request wanted) {
    const struct extent *extent = &simulation->options.extent;
    struct sim_result result = {simulation, wanted, *summary, .work = total_work(simulation)};
    result.is_partial = extent->skip || extent->warm_up || extent->limit || summary->capped ||
                        summary->tail_only || summary->flags & MEMTICK_RUN_WINDOWED;
    for (size_t i = 0; i < simulation->options.geometry_count; i++)
        add_machine(&result, i);
    add_sharing(&result, simulation);
    add_tables(&result);
    add_curve(&result, simulation->reuse);
    return result;
}

void sim_result_free(struct sim_result *result) {
    for (size_t i = 0; i < arrlenu(result->sharing); i++)
        free_sharing(&result->sharing[i]);
    for (size_t i = 0; i < arrlenu(result->objects); i++)
        arrfree(result->objects[i].fields);
    for (enum result_table table = 0; table < RESULT_TABLES; table++)
        arrfree(result->rows[table]);
    arrfree(result->machines);
    arrfree(result->sharing);
    arrfree(result->paddings);
    arrfree(result->objects);
    arrfree(result->curve);
}
