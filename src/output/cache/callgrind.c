/* Callgrind's profile format: what each instruction did, and missed. There are no calls. */
#include "output/cache/results.h"

#include "base/arrays.h"
#include "base/terminal.h"

#include <inttypes.h>
#include <stb_ds.h>

enum { EVENT_COUNT = 11 };

static const char events[] = "event: Ir : Instructions\n"
                             "event: Dr : Data reads\n"
                             "event: Dw : Data writes\n"
                             "event: I1m : L1I misses\n"
                             "event: D1m : L1D misses\n"
                             "event: L2m : L2 misses\n"
                             "event: LLm : Last-level misses\n"
                             "event: ITm : Instruction TLB misses\n"
                             "event: DTm : Data TLB misses\n"
                             "event: Tsh : True sharing misses\n"
                             "event: Fsh : False sharing misses\n"
                             "events: Ir Dr Dw I1m D1m L2m LLm ITm DTm Tsh Fsh\n";

static void put_costs(const struct row *row, FILE *out) {
    const uint64_t *at = row->misses.at, *by = row->misses.by;
    const uint64_t costs[EVENT_COUNT] = {row->work.instructions, row->work.reads,        row->work.writes,
                                         at[LEVEL_L1I],          at[LEVEL_L1D],          at[LEVEL_L2],
                                         at[LEVEL_LL],           at[LEVEL_ITLB],         at[LEVEL_DTLB],
                                         by[CAUSE_TRUE_SHARING], by[CAUSE_FALSE_SHARING]};
    size_t count = EVENT_COUNT;
    while (count > 1 && !costs[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        fprintf(out, " %" PRIu64, costs[i]);
    fputc('\n', out);
}

/* Every name gets a number, which also keeps one that starts with a bracket from being taken for one. */
static void put_name(const char *key, const char *name, struct int_map *numbers, FILE *out) {
    uint64_t number = int_map_get(numbers, (uintptr_t)name);
    fprintf(out, "%s=(%" PRIu64 ")", key, number ? number : numbers->count + 1);
    if (!number) {
        int_map_put(numbers, (uintptr_t)name, numbers->count + 1);
        fputc(' ', out);
        put_safe(out, name);
    }
    fputc('\n', out);
}

static void put_rows(struct names *names, const struct row *rows, FILE *out) {
    static const char unknown[] = "???";
    struct int_map modules = {0}, files = {0}, functions = {0};
    const char *module = NULL, *function = NULL, *home = NULL, *file = NULL;
    for (const struct row *row = rows; row != array_end(rows); row++) {
        const struct code_name *code = names_describe_code(names, row->item);
        const struct source_frame *outermost = &code->frames[code->frame_count - 1];
        if (code->module != module || outermost->function != function ||
            (outermost->file ?: unknown) != home) {
            put_name("ob", module = code->module, &modules, out);
            put_name("fl", file = home = outermost->file ?: unknown, &files, out);
            put_name("fn", function = outermost->function, &functions, out);
        }
        if ((code->frames->file ?: unknown) != file)
            put_name("fi", file = code->frames->file ?: unknown, &files, out);
        fprintf(out, "0x%" PRIx64 " %" PRIu32, code->address, code->frames->line);
        put_costs(row, out);
    }
    int_map_free(&modules);
    int_map_free(&files);
    int_map_free(&functions);
}

void sim_write_callgrind(const struct simulation *simulation, FILE *out) {
    const struct geometry *geometry = simulation->options.geometries;
    struct row *rows = tabulate_instructions(simulation, true), total = {0};
    for (size_t i = 0; i < arrlenu(rows); i++)
        row_add(&total, &rows[i]);
    fputs("# callgrind format\nversion: 1\ncreator: memtick " MEMTICK_VERSION "\ncmd: ", out);
    put_safe(out, simulation->runner.command ?: "unknown");
    fputc('\n', out);
    for (enum level level = 0; level <= LEVEL_LL; level++)
        if (geometry->levels[level].size)
            fprintf(out, "desc: %s cache: %" PRIu64 " B, %" PRIu32 " B, %" PRIu32 "-way associative\n",
                    level_names[level], geometry->levels[level].size, geometry->line_size,
                    geometry->levels[level].ways);
    fprintf(out, "positions: instr line\n%ssummary:", events);
    put_costs(&total, out);
    fputc('\n', out);
    put_rows(simulation->names, rows, out);
    fputs("\ntotals:", out);
    put_costs(&total, out);
    arrfree(rows);
}
