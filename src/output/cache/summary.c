/* The results on one screen, the worst first. */
#include "output/cache/results.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "output/event_text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { NEGLIGIBLE_SHARE = 1000, CURVE_POINTS = 5, NAME_WIDTH = 72 };

struct screen {
    FILE *out;
    const struct sim_result *result;
    size_t rows;
    const char *bold, *alarm, *plain;
};

/* At most five characters: 9999, 12.3k, 456M. */
static struct short_text brief(uint64_t count) {
    struct short_text result;
    double scaled = (double)count;
    const char *unit = " kMGTPE";
    for (; count > 9999 && scaled >= 999.5; unit++)
        scaled /= 1000;
    snprintf(result.text, sizeof result.text, "%.*f%.*s", count > 9999 && scaled<99.95, scaled, count> 9999,
             unit);
    return result;
}

static struct short_text round_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    struct short_text result;
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    snprintf(result.text, sizeof result.text, "%" PRIu64 " %s", bytes, units[unit]);
    return result;
}

static double percent(uint64_t part, uint64_t whole) {
    return whole ? 100 * (double)part / (double)whole : 0;
}

static uint64_t sharing_among(const uint64_t by_cause[CAUSE_COUNT]) {
    return by_cause[CAUSE_TRUE_SHARING] + by_cause[CAUSE_FALSE_SHARING];
}

/* Cuts a long name, as templates make, at a character's boundary. */
static void put_name(const struct screen *screen, const char *name) {
    size_t length = strlen(name), kept = length > NAME_WIDTH ? NAME_WIDTH - 3 : length;
    while (kept < length && kept && (name[kept] & 0xc0) == 0x80)
        kept--;
    char *cut = format_text("%.*s%s", (int)kept, name, kept < length ? "..." : "");
    put_safe(screen->out, cut);
    free(cut);
}

static void put_place(const struct screen *screen, const char *before, const char *file, uint32_t line,
                      const char *after) {
    if (!file || !*file)
        return;
    fputs(before, screen->out);
    put_name(screen, basename(file));
    fprintf(screen->out, ":%" PRIu32 "%s", line, after);
}

char **describe_crashes(const struct runner *runner) {
    enum { LISTED = 3 };
    char **sentences = NULL;
    for (size_t i = 0; i < arrlenu(runner->crashes); i++) {
        const struct crash *crash = &runner->crashes[i];
        struct words ending = describe_ending(crash->wait_status);
        if (crash->pid == runner->first_pid)
            arrput(sentences, format_text("The program %s, so this is the run up to there.", ending.text));
        else if (i < LISTED)
            arrput(sentences, format_text("Process %u %s.", crash->pid, ending.text));
    }
    if (arrlenu(runner->crashes) > arrlenu(sentences))
        arrput(sentences, format_text("%zu processes crashed in all.", arrlenu(runner->crashes)));
    return sentences;
}

static void print_heading(const struct screen *screen) {
    const struct sim_result *result = screen->result;
    const struct geometry *geometry = result->machines->geometry;
    uint64_t threads = arrlenu(result->rows[TABLE_OF_THREADS]) + result->rows_omitted[TABLE_OF_THREADS];
    uint32_t cores = result->machines->cores;
    fprintf(screen->out, "%s instructions, %s reads and %s writes%s\n",
            grouped(result->work.instructions).text, grouped(result->work.reads).text,
            grouped(result->work.writes).text, result->is_partial ? ", in part of the run" : "");
    fprintf(screen->out,
            "%" PRIu64 " thread%s on %" PRIu32 " core%s, in %s order; %s lines, %s pages, prefetcher %s%s\n",
            threads, threads == 1 ? "" : "s", cores, cores == 1 ? "" : "s", order_name(result),
            round_size(geometry->line_size).text, round_size(geometry->page_size).text,
            prefetcher_names[geometry->prefetcher], geometry->coherent ? "" : ", no coherence");
    char **crashes = describe_crashes(&result->simulation->runner);
    for (size_t i = 0; i < arrlenu(crashes); free(crashes[i++]))
        fprintf(screen->out, "%s\n", crashes[i]);
    arrfree(crashes);
}

static void print_level(const struct screen *screen, enum level level) {
    const struct machine_result *machine = screen->result->machines;
    const struct shape *shape = &machine->geometry->levels[level];
    const uint64_t *by_cause = machine->counts.misses[level];
    uint64_t accesses = machine->accesses[level], misses = machine->misses[level];
    char *layout = format_text("%s, %" PRIu32 "-way %s%s", round_size(shape->size).text, shape->ways,
                               policy_names[shape->policy], shape->inclusive ? ", incl." : "");
    fprintf(screen->out, "%-4s%-26s%8s %14s %6.2f%% %6s %9s", level_names[level], layout,
            brief(accesses).text, grouped(misses).text, percent(misses, accesses),
            brief(by_cause[CAUSE_COLD]).text, brief(by_cause[CAUSE_CAPACITY]).text);
    if (machine->geometry->classify_conflicts)
        fprintf(screen->out, " %8s", brief(by_cause[CAUSE_CONFLICT]).text);
    fprintf(screen->out, " %7s\n", brief(sharing_among(by_cause)).text);
    free(layout);
}

static void print_levels(const struct screen *screen) {
    static const char *const tlb_words[] = {"code", "data", "second level"};
    const struct machine_result *machine = screen->result->machines;
    fprintf(screen->out, "\n%s%-30s%8s %14s %7s %6s %s %7s%s\n", screen->bold, "Cache", "Accesses", "Misses",
            "Rate", "Cold", machine->geometry->classify_conflicts ? " Capacity Conflict" : "Cap+confl",
            "Sharing", screen->plain);
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        uint64_t size = machine->geometry->levels[level].size;
        if (size && !is_tlb(level))
            print_level(screen, level);
        else if (size)
            fprintf(screen->out, "%s %s %s (%" PRIu64 " entries)", level == LEVEL_ITLB ? "TLB misses:" : ",",
                    tlb_words[level - LEVEL_ITLB], brief(machine->misses[level]).text, size);
    }
    fputc('\n', screen->out);
}

static void print_other_geometry(const struct screen *screen, const struct machine_result *other) {
    fputs("Misses with ", screen->out);
    put_safe(screen->out, other->changes);
    fputc(':', screen->out);
    for (enum level level = 0; level <= LEVEL_LL; level++)
        if (other->geometry->levels[level].size)
            fprintf(screen->out, " %s %s,", level_names[level], brief(other->misses[level]).text);
    fprintf(screen->out, " sharing %s\n", brief(other->true_misses + other->false_misses).text);
}

static void put_ranges(const struct screen *screen, const char *verb, uint64_t mask, uint64_t count) {
    fprintf(screen->out, " %s bytes", verb);
    for (size_t i = 0; mask && i < 3; i++) {
        struct byte_range range = take_range(&mask, screen->result);
        fprintf(screen->out, "%c%u-%u", i ? ',' : ' ', range.first, range.last);
    }
    fprintf(screen->out, "%s, %s time%s", mask ? ",..." : "", brief(count).text, count == 1 ? "" : "s");
}

static void print_use(const struct screen *screen, const struct use_result *named) {
    const struct line_use *use = &named->use;
    if (tid_of(screen->result, use->thread))
        fprintf(screen->out, "  thread %" PRIu32, tid_of(screen->result, use->thread));
    else
        fputs("  ended threads", screen->out);
    if (use->writes)
        put_ranges(screen, use->reads ? "updated" : "wrote", use->write_mask, use->writes);
    else
        put_ranges(screen, "read", use->read_mask, use->reads);
    fputs(": ", screen->out);
    put_name(screen, named->part);
    fputs(" in ", screen->out);
    put_name(screen, named->frame->function);
    put_place(screen, " (", named->frame->file, named->frame->line, ")");
    fputc('\n', screen->out);
}

static void print_finding(const struct screen *screen, const struct sharing_result *finding,
                          size_t use_rows) {
    const char *library = finding->remedy.library;
    uint64_t misses = sharing_misses_of(&finding->counts);
    fputs(finding->is_own_false ? screen->alarm : screen->bold, screen->out);
    fputs(library ? "Contention in " : finding->is_own_false ? "False sharing" : "True sharing", screen->out);
    put_name(screen, library ?: "");
    fprintf(screen->out, "%s: %s misses on ", screen->plain, grouped(misses).text);
    put_name(screen, finding->objects);
    put_place(screen, " (", finding->worst->file, finding->worst->line, ")");
    if (finding->line_count > 1)
        fprintf(screen->out, ", %s lines\n", grouped(finding->line_count).text);
    else
        fprintf(screen->out, ", line 0x%" PRIx64 "\n", finding->address);
    for (size_t i = 0, shown = 0; i < arrlenu(finding->uses) && shown < use_rows; i++) {
        const struct line_use *use = &finding->uses[i].use;
        if (i < 2 || (use->reads + use->writes) * NEGLIGIBLE_SHARE >= misses) {
            print_use(screen, &finding->uses[i]);
            shown++;
        }
    }
    if (use_rows) {
        fputs("  ", screen->out);
        put_safe(screen->out, finding->remedy.text);
        fputc('\n', screen->out);
    }
}

/* The first `detailed` are shown in full, and so is the worst false sharing. Returns how many were shown. */
static size_t print_sharing(const struct screen *screen, size_t detailed, size_t use_rows) {
    const struct sim_result *result = screen->result;
    size_t shown = 0;
    bool has_false = false;
    for (size_t i = 0; i < arrlenu(result->sharing); i++) {
        const struct sharing_result *finding = &result->sharing[i];
        bool is_first_false = !has_false && finding->is_own_false;
        if (sharing_misses_of(&finding->counts) < NOTABLE_MISSES || (i >= screen->rows && !is_first_false))
            continue;
        fputs(shown++ ? "" : "\n", screen->out);
        print_finding(screen, finding, i < detailed ? use_rows : is_first_false ? 2 : 0);
        has_false |= is_first_false;
    }
    for (const struct padding_result *each = result->paddings; each != array_end(result->paddings); each++) {
        fputs("If ", screen->out);
        put_name(screen, each->object);
        fprintf(screen->out, " were padded: %s of its %s coherence misses would remain, and %s in all\n",
                grouped(each->misses_after).text, grouped(each->misses_before).text,
                grouped(each->coherence_misses).text);
    }
    return shown;
}

static void put_object(const struct screen *screen, const struct object_result *object,
                       const struct row *row) {
    put_name(screen, object->name->name);
    put_place(screen, " (", object->name->file, object->name->line, ")");
    if (object->fields && 3 * object->fields->misses > 2 * row->misses.at[LEVEL_L1D] &&
        strcmp(object->fields->key, object->name->name) != 0) {
        fputs(", mostly ", screen->out);
        put_name(screen, object->fields->key);
    }
}

static void put_item(const struct screen *screen, enum result_table table, size_t index) {
    const struct sim_result *result = screen->result;
    const struct row *row = &result->rows[table][index];
    if (table == TABLE_OF_OBJECTS)
        return put_object(screen, &result->objects[index], row);
    if (table == TABLE_OF_THREADS) {
        fprintf(screen->out, "%" PRIu32 " of process %" PRIu32, tid_of(result, row->item),
                result->simulation->attribution.threads[row->item].pid);
        return;
    }
    const struct code_name *name = names_describe_code(result->simulation->names, row->item);
    if (table == TABLE_OF_LINES)
        put_place(screen, "", name->frames->file, name->frames->line, " in ");
    put_name(screen, name->frames[table == TABLE_OF_LINES ? 0 : name->frame_count - 1].function);
}

static void print_table(const struct screen *screen, enum result_table table, const char *title) {
    const struct row *rows = screen->result->rows[table];
    if (arrlenu(rows))
        fprintf(screen->out, "%s%6s %6s %6s %6s %7s  %s%s\n", screen->bold, "L1I", "L1D", "L2", "LL",
                "Sharing", title, screen->plain);
    for (size_t i = 0; i < arrlenu(rows) && i < screen->rows; i++) {
        const struct misses *misses = &rows[i].misses;
        for (enum level level = 0; level <= LEVEL_LL; level++)
            fprintf(screen->out, "%6s ",
                    misses->at[level] && screen->result->machines->geometry->levels[level].size
                        ? brief(misses->at[level]).text
                        : "-");
        fprintf(screen->out, "%7s  ",
                sharing_among(misses->by) ? brief(sharing_among(misses->by)).text : "-");
        put_item(screen, table, i);
        fputc('\n', screen->out);
    }
}

static void print_reuse(const struct screen *screen) {
    const struct reuse *reuse = screen->result->simulation->reuse;
    const struct curve_point *curve = screen->result->curve;
    const struct work *work = &screen->result->work;
    const char *how = reuse->sampling_bits ? " (sampled)" : "";
    size_t count = arrlenu(curve), first = 0;
    if (!count)
        return;
    while (first + 1 < count && UINT64_C(1) << (curve[first].bits + reuse->line_bits) < 4096)
        first++;
    fprintf(screen->out, "\nData miss ratio by cache size%s:", how);
    for (size_t i = first, step = (count - first + CURVE_POINTS - 1) / CURVE_POINTS; i < count; i += step)
        fprintf(screen->out, "%s %s %.2f%%", i == first ? "" : ",",
                round_size(UINT64_C(1) << (curve[i].bits + reuse->line_bits)).text,
                percent(curve[i].misses, work->reads + work->writes));
    uint64_t most = 0;
    for (size_t i = 0; i < reuse->window_count; i++)
        most = greater(most, reuse_working_set(reuse, i));
    fprintf(screen->out, "\nWorking set%s: %s in all, and at most %s in 1/%zu of the run\n", how,
            in_bytes(reuse->first_touches << reuse->line_bits).text, in_bytes(most << reuse->line_bits).text,
            reuse->window_count);
}

void sim_print_summary(const struct sim_result *result, size_t rows, FILE *out) {
    bool colour = wants_colour(out);
    struct screen screen = {out,
                            result,
                            rows ? rows : SUMMARY_ROWS,
                            colour ? "\033[1m" : "",
                            colour ? "\033[1;31m" : "",
                            colour ? "\033[0m" : ""};
    print_heading(&screen);
    if (result->sharing_leads && print_sharing(&screen, rows ? rows : 1, screen.rows + 1) && !rows)
        screen.rows--;
    print_levels(&screen);
    for (size_t i = 1; i < arrlenu(result->machines); i++)
        print_other_geometry(&screen, &result->machines[i]);
    fputc('\n', out);
    print_table(&screen, TABLE_OF_OBJECTS, "Data");
    print_table(&screen, TABLE_OF_FUNCTIONS, "Function");
    print_table(&screen, TABLE_OF_LINES, "Source line");
    if (arrlenu(result->rows[TABLE_OF_THREADS]) > 1)
        print_table(&screen, TABLE_OF_THREADS, "Thread");
    if (!result->sharing_leads)
        print_sharing(&screen, rows, screen.rows + 1);
    print_reuse(&screen);
}
