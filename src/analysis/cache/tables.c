#include "analysis/cache/tables.h"

#include "base/arrays.h"

#include <stdlib.h>
#include <string.h>

struct row_key {
    const char *module, *text;
    uint64_t line;
};

struct table {
    struct row *rows;
    struct {
        struct row_key key;
        size_t value;
    } * indices;
};

uint64_t misses_weight(const struct misses *misses) {
    return misses->at[LEVEL_L1I] + misses->at[LEVEL_L1D] + 3 * misses->at[LEVEL_L2] +
           15 * misses->at[LEVEL_LL] + 5 * (misses->by[CAUSE_TRUE_SHARING] + misses->by[CAUSE_FALSE_SHARING]);
}

bool costs_most(const struct simulation *simulation, uint64_t coherence_misses) {
    uint64_t each =
        misses_weight(&(struct misses){{[LEVEL_L1D] = 1, [LEVEL_L2] = 1}, {[CAUSE_TRUE_SHARING] = 1}});
    for (size_t i = 0; i < arrlenu(simulation->attribution.objects); i++) {
        const struct misses *misses = &simulation->attribution.objects[i].misses;
        uint64_t shared = misses->by[CAUSE_TRUE_SHARING] + misses->by[CAUSE_FALSE_SHARING];
        if (misses_weight(misses) > each * (shared + coherence_misses))
            return false;
    }
    return true;
}

#define COMPARE(one, other) (((one) > (other)) - ((one) < (other)))

/* The order of code handles depends on which worker met what first. */
static int compare_places(const void *left, const void *right, void *names) {
    const struct row *rows[] = {left, right};
    const struct code_name *one = names_describe_code(names, rows[0]->item),
                           *other = names_describe_code(names, rows[1]->item);
    return (one->module == other->module ? 0 : strcmp(one->module, other->module))
               ?: COMPARE(one->address, other->address)
               ?: COMPARE(rows[0]->item, rows[1]->item);
}

static int compare_rows(const void *left, const void *right, void *names) {
    const struct row *one = left, *other = right;
    uint64_t weight = misses_weight(&one->misses), other_weight = misses_weight(&other->misses);
    if (weight != other_weight)
        return weight < other_weight ? 1 : -1;
    return names ? compare_places(left, right, names) : COMPARE(one->item, other->item);
}

/* `names` is NULL unless the rows are of code. */
static struct row *sorted(struct row *rows, struct names *names) {
    if (rows)
        qsort_r(rows, arrlenu(rows), sizeof *rows, compare_rows, names);
    return rows;
}

void row_add(struct row *sum, const struct row *more) {
    work_add(&sum->work, &more->work);
    misses_add(&sum->misses, &more->misses);
}

static void add_under(struct table *table, struct row_key key, const struct row *more) {
    ptrdiff_t at = hmgeti(table->indices, key);
    if (at >= 0) {
        row_add(&table->rows[table->indices[at].value], more);
    } else {
        hmput(table->indices, key, arrlenu(table->rows));
        arrput(table->rows, *more);
    }
}

static struct work *work_of(struct work **by_code, code_handle code) {
    extend_to(*by_code, code);
    return &(*by_code)[code];
}

static struct work *work_by_code(const struct simulation *simulation) {
    const struct attribution *attribution = &simulation->attribution;
    struct work *by_code = NULL;
    for (size_t i = 0; i < arrlenu(attribution->paths); i++) {
        const struct traced_path *traced = &attribution->paths[i];
        uint64_t runs = simulation->runner.encoder.patterns[i]->runs;
        for (uint32_t j = 0; j < traced->path->instruction_count; j++)
            work_of(&by_code, attribution->instruction_codes[traced->first_instruction + j])->instructions +=
                runs;
        for (uint32_t j = 0; j < traced->path->site_count; j++) {
            struct work *work = work_of(&by_code, attribution->site_codes[traced->first_operand + j]);
            work->reads += traced->path->sites[j].flags & MEMTICK_SITE_READS ? runs : 0;
            work->writes += traced->path->sites[j].flags & MEMTICK_SITE_WRITES ? runs : 0;
        }
    }
    return by_code;
}

struct row *tabulate_instructions(const struct simulation *simulation, bool with_work) {
    struct misses *const *tallies = simulation->attribution.codes;
    struct work *work = with_work ? work_by_code(simulation) : NULL;
    struct row *rows = NULL;
    for (code_handle code = 1; code < arrlenu(work) || code < arrlenu(tallies); code++) {
        struct row row = {.item = code};
        if (code < arrlenu(work))
            row.work = work[code];
        if (code < arrlenu(tallies) && tallies[code])
            row.misses = *tallies[code];
        else if (!row.work.instructions && !row.work.reads && !row.work.writes)
            continue;
        arrput(rows, row);
    }
    arrfree(work);
    if (rows)
        qsort_r(rows, arrlenu(rows), sizeof *rows, compare_places, simulation->names);
    return rows;
}

void tabulate_code(const struct simulation *simulation, bool with_work, struct row **functions,
                   struct row **lines) {
    struct row *rows = tabulate_instructions(simulation, with_work);
    struct table by_function = {0}, by_line = {0};
    for (const struct row *row = rows; row != array_end(rows); row++) {
        const struct code_name *name = names_describe_code(simulation->names, row->item);
        const struct source_frame *innermost = name->frames,
                                  *outermost = name->frames + name->frame_count - 1;
        add_under(&by_function, (struct row_key){name->module, outermost->function, 0}, row);
        if (innermost->file)
            add_under(&by_line, (struct row_key){NULL, innermost->file, innermost->line}, row);
    }
    arrfree(rows);
    hmfree(by_function.indices);
    hmfree(by_line.indices);
    *functions = sorted(by_function.rows, simulation->names);
    *lines = sorted(by_line.rows, simulation->names);
}

struct row *tabulate_objects(const struct simulation *simulation) {
    const struct object_tally *objects = simulation->attribution.objects;
    struct row *rows = NULL;
    for (object_handle object = 0; object < arrlenu(objects); object++)
        if (objects[object].misses.at[LEVEL_L1D] || objects[object].misses.at[LEVEL_DTLB])
            arrput(rows, ((struct row){object, .misses = objects[object].misses}));
    return sorted(rows, NULL);
}

struct row *tabulate_threads(const struct simulation *simulation) {
    const struct thread_tally *threads = simulation->attribution.threads;
    struct table table = {0};
    for (uint32_t i = 0; i < arrlenu(threads); i++)
        if (threads[i].counted_as)
            add_under(
                &table, (struct row_key){.line = threads[i].counted_as},
                &(struct row){threads[i].counted_as, runner_work(&simulation->runner, i), threads[i].misses});
    hmfree(table.indices);
    return sorted(table.rows, NULL);
}

struct work total_work(const struct simulation *simulation) {
    struct work sum = {0};
    for (size_t i = 0; i < arrlenu(simulation->runner.work); i++)
        work_add(&sum, &simulation->runner.work[i]);
    return sum;
}
