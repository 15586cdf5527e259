/* The results on one screen, the worst first. */
#include "output/cache/results.h"

#include "analysis/cache/findings.h"
#include "base/memory.h"
#include "base/terminal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { NEGLIGIBLE_SHARE = 1000, CURVE_POINTS = 5, NAME_WIDTH = 72 };

struct screen {
    FILE *out;
    const json_t *results;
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

static uint64_t sharing_of(const json_t *row) {
    return count_at(row, "true_sharing") + count_at(row, "false_sharing");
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

static void put_place(const struct screen *screen, const char *before, const json_t *place,
                      const char *after) {
    if (!*text_at(place, "file"))
        return;
    fputs(before, screen->out);
    put_name(screen, basename(text_at(place, "file")));
    fprintf(screen->out, ":%" PRIu64 "%s", count_at(place, "line"), after);
}

static void print_heading(const struct screen *screen) {
    const json_t *results = screen->results, *geometry = json_object_get(results, "geometry");
    uint64_t threads = json_array_size(json_object_get(results, "threads")) +
                       count_at(json_object_get(results, "omitted"), "threads");
    uint64_t cores = count_at(geometry, "cores");
    fprintf(screen->out, "%s instructions, %s reads and %s writes%s\n",
            grouped(count_at(results, "instructions")).text, grouped(count_at(results, "reads")).text,
            grouped(count_at(results, "writes")).text,
            json_is_true(json_object_get(results, "partial")) ? ", in part of the run" : "");
    fprintf(screen->out,
            "%" PRIu64 " thread%s on %" PRIu64 " core%s, in %s order; %s lines, %s pages, prefetcher %s%s\n",
            threads, threads == 1 ? "" : "s", cores, cores == 1 ? "" : "s", text_at(results, "order"),
            round_size(count_at(geometry, "line_size")).text,
            round_size(count_at(geometry, "page_size")).text, text_at(geometry, "data_prefetcher"),
            json_is_true(json_object_get(geometry, "coherence")) ? "" : ", no coherence");
    const json_t *crashes = json_object_get(results, "crashes");
    for (size_t i = 0; i < json_array_size(crashes); i++)
        fprintf(screen->out, "%s\n", json_string_value(json_array_get(crashes, i)));
}

static void print_level(const struct screen *screen, const char *name, const json_t *shape,
                        const json_t *row) {
    uint64_t accesses = count_at(row, "accesses"), misses = count_at(row, "misses");
    char *layout = format_text("%s, %" PRIu64 "-way %s%s", round_size(count_at(shape, "size")).text,
                               count_at(shape, "assoc"), text_at(shape, "replace_policy"),
                               json_is_true(json_object_get(shape, "inclusive")) ? ", incl." : "");
    fprintf(screen->out, "%-4s%-26s%8s %14s %6.2f%% %6s %9s", name, layout, brief(accesses).text,
            grouped(misses).text, percent(misses, accesses), brief(count_at(row, "cold")).text,
            brief(count_at(row, "capacity")).text);
    if (json_object_get(row, "conflict"))
        fprintf(screen->out, " %8s", brief(count_at(row, "conflict")).text);
    fprintf(screen->out, " %7s\n", brief(sharing_of(row)).text);
    free(layout);
}

static void print_levels(const struct screen *screen) {
    static const char *const tlb_words[] = {"code", "data", "second level"};
    const json_t *geometry = json_object_get(screen->results, "geometry");
    bool conflicts = json_is_true(json_object_get(geometry, "conflicts"));
    fprintf(screen->out, "\n%s%-30s%8s %14s %7s %6s %s %7s%s\n", screen->bold, "Cache", "Accesses", "Misses",
            "Rate", "Cold", conflicts ? " Capacity Conflict" : "Cap+confl", "Sharing", screen->plain);
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        const char *name = level_names[level];
        const json_t *shape = json_object_get(geometry, name);
        const json_t *row =
            json_object_get(json_object_get(screen->results, is_tlb(level) ? "tlbs" : "levels"), name);
        if (row && !is_tlb(level))
            print_level(screen, name, shape, row);
        else if (row)
            fprintf(screen->out, "%s %s %s (%" PRIu64 " entries)", level == LEVEL_ITLB ? "TLB misses:" : ",",
                    tlb_words[level - LEVEL_ITLB], brief(count_at(row, "misses")).text,
                    count_at(shape, "entries"));
    }
    fputc('\n', screen->out);
}

static void print_other_geometries(const struct screen *screen) {
    const json_t *others = json_object_get(screen->results, "other_geometries");
    for (size_t i = 0; i < json_array_size(others); i++) {
        const json_t *other = json_array_get(others, i), *levels = json_object_get(other, "levels");
        fputs("Misses with ", screen->out);
        put_safe(screen->out, text_at(other, "changes"));
        fputc(':', screen->out);
        for (enum level level = 0; level <= LEVEL_LL; level++)
            if (json_object_get(levels, level_names[level]))
                fprintf(screen->out, " %s %s,", level_names[level],
                        brief(count_at(json_object_get(levels, level_names[level]), "misses")).text);
        fprintf(screen->out, " sharing %s\n", brief(count_at(other, "coherence_misses")).text);
    }
}

static void put_bytes(const struct screen *screen, const char *verb, const json_t *ranges, uint64_t count) {
    fprintf(screen->out, " %s bytes", verb);
    for (size_t i = 0; i < json_array_size(ranges) && i < 3; i++) {
        const json_t *range = json_array_get(ranges, i);
        fprintf(screen->out, "%c%lld-%lld", i ? ',' : ' ', json_integer_value(json_array_get(range, 0)),
                json_integer_value(json_array_get(range, 1)));
    }
    fprintf(screen->out, "%s, %s time%s", json_array_size(ranges) > 3 ? ",..." : "", brief(count).text,
            count == 1 ? "" : "s");
}

static void print_use(const struct screen *screen, const json_t *use) {
    const json_t *read = json_object_get(use, "bytes_read"), *written = json_object_get(use, "bytes_written");
    uint64_t reads = count_at(use, "reads"), writes = count_at(use, "writes");
    if (count_at(use, "tid"))
        fprintf(screen->out, "  thread %" PRIu64, count_at(use, "tid"));
    else
        fputs("  ended threads", screen->out);
    if (writes)
        put_bytes(screen, reads ? "updated" : "wrote", written, writes);
    else
        put_bytes(screen, "read", read, reads);
    fputs(": ", screen->out);
    put_name(screen, text_at(use, "part"));
    fputs(" in ", screen->out);
    put_name(screen, text_at(use, "function"));
    put_place(screen, " (", use, ")");
    fputc('\n', screen->out);
}

static void print_finding(const struct screen *screen, const json_t *finding, size_t use_rows) {
    const json_t *uses = json_object_get(finding, "uses");
    bool is_false = is_own_false_sharing(finding);
    fputs(is_false ? screen->alarm : screen->bold, screen->out);
    fputs(*text_at(finding, "library") ? "Contention in "
          : is_false                   ? "False sharing"
                                       : "True sharing",
          screen->out);
    put_name(screen, text_at(finding, "library"));
    fprintf(screen->out, "%s: %s misses on ", screen->plain,
            grouped(count_at(finding, "coherence_misses")).text);
    put_name(screen, text_at(finding, "object"));
    put_place(screen, " (", json_object_get(finding, "declared"), ")");
    if (count_at(finding, "lines") > 1)
        fprintf(screen->out, ", %s lines\n", grouped(count_at(finding, "lines")).text);
    else
        fprintf(screen->out, ", line %s\n", text_at(finding, "line"));
    for (size_t i = 0, shown = 0; i < json_array_size(uses) && shown < use_rows; i++) {
        const json_t *use = json_array_get(uses, i);
        uint64_t accesses = count_at(use, "reads") + count_at(use, "writes");
        if (i < 2 || accesses * NEGLIGIBLE_SHARE >= count_at(finding, "coherence_misses")) {
            print_use(screen, use);
            shown++;
        }
    }
    if (use_rows) {
        fputs("  ", screen->out);
        put_safe(screen->out, text_at(finding, "remedy"));
        fputc('\n', screen->out);
    }
}

/* The first `detailed` are shown in full, and so is the worst false sharing. Returns how many were shown. */
static size_t print_sharing(const struct screen *screen, size_t detailed, size_t use_rows) {
    const json_t *findings = json_object_get(screen->results, "sharing");
    size_t shown = 0;
    bool has_false = false;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        bool is_first_false = !has_false && is_own_false_sharing(finding);
        if (count_at(finding, "coherence_misses") < NOTABLE_MISSES || (i >= screen->rows && !is_first_false))
            continue;
        fputs(shown++ ? "" : "\n", screen->out);
        print_finding(screen, finding, i < detailed ? use_rows : is_first_false ? 2 : 0);
        has_false |= is_first_false;
    }
    const json_t *paddings = json_object_get(screen->results, "what_if_padded");
    for (size_t i = 0; i < json_array_size(paddings); i++) {
        const json_t *padding = json_array_get(paddings, i);
        fputs("If ", screen->out);
        put_name(screen, text_at(padding, "object"));
        fprintf(screen->out, " were padded: %s of its %s coherence misses would remain, and %s in all\n",
                grouped(count_at(padding, "misses_after")).text,
                grouped(count_at(padding, "misses_before")).text,
                grouped(count_at(padding, "coherence_misses")).text);
    }
    return shown;
}

static void put_object(const struct screen *screen, const json_t *row) {
    const json_t *field = json_array_get(json_object_get(row, "fields"), 0);
    put_name(screen, text_at(row, "object"));
    put_place(screen, " (", row, ")");
    if (3 * count_at(field, "misses") > 2 * count_at(json_object_get(row, "misses"), "L1D") &&
        strcmp(text_at(field, "name"), text_at(row, "object")) != 0) {
        fputs(", mostly ", screen->out);
        put_name(screen, text_at(field, "name"));
    }
}

static void put_function(const struct screen *screen, const json_t *row) {
    put_name(screen, text_at(row, "function"));
}

static void put_line(const struct screen *screen, const json_t *row) {
    put_place(screen, "", row, " in ");
    put_function(screen, row);
}

static void put_thread(const struct screen *screen, const json_t *row) {
    fprintf(screen->out, "%" PRIu64 " of process %" PRIu64, count_at(row, "tid"), count_at(row, "pid"));
}

static void print_table(const struct screen *screen, const char *key, const char *title,
                        void (*put_item)(const struct screen *, const json_t *)) {
    const json_t *rows = json_object_get(screen->results, key);
    if (json_array_size(rows))
        fprintf(screen->out, "%s%6s %6s %6s %6s %7s  %s%s\n", screen->bold, "L1I", "L1D", "L2", "LL",
                "Sharing", title, screen->plain);
    for (size_t i = 0; i < json_array_size(rows) && i < screen->rows; i++) {
        const json_t *row = json_array_get(rows, i), *misses = json_object_get(row, "misses");
        for (enum level level = 0; level <= LEVEL_LL; level++)
            fprintf(screen->out, "%6s ",
                    count_at(misses, level_names[level]) ? brief(count_at(misses, level_names[level])).text
                                                         : "-");
        fprintf(screen->out, "%7s  ", sharing_of(row) ? brief(sharing_of(row)).text : "-");
        put_item(screen, row);
        fputc('\n', screen->out);
    }
}

static void print_reuse(const struct screen *screen) {
    const json_t *reuse = json_object_get(screen->results, "reuse");
    const json_t *curve = json_object_get(reuse, "miss_ratio_curve");
    const json_t *windows = json_object_get(json_object_get(screen->results, "working_set"), "bytes");
    const char *how = json_is_true(json_object_get(reuse, "estimated")) ? " (sampled)" : "";
    size_t count = json_array_size(curve), first = 0;
    if (!count)
        return;
    while (first + 1 < count && count_at(json_array_get(curve, first), "size") < 4096)
        first++;
    fprintf(screen->out, "\nData miss ratio by cache size%s:", how);
    for (size_t i = first, step = (count - first + CURVE_POINTS - 1) / CURVE_POINTS; i < count; i += step)
        fprintf(screen->out, "%s %s %.2f%%", i == first ? "" : ",",
                round_size(count_at(json_array_get(curve, i), "size")).text,
                100 * json_real_value(json_object_get(json_array_get(curve, i), "miss_ratio")));
    uint64_t most = 0;
    for (size_t i = 0; i < json_array_size(windows); i++)
        if ((uint64_t)json_integer_value(json_array_get(windows, i)) > most)
            most = (uint64_t)json_integer_value(json_array_get(windows, i));
    fprintf(screen->out, "\nWorking set%s: %s in all, and at most %s in 1/%zu of the run\n", how,
            in_bytes(count_at(reuse, "footprint_bytes")).text, in_bytes(most).text, json_array_size(windows));
}

void sim_print_summary(const json_t *results, size_t rows, FILE *out) {
    bool colour = wants_colour(out);
    struct screen screen = {out,
                            results,
                            rows ? rows : SUMMARY_ROWS,
                            colour ? "\033[1m" : "",
                            colour ? "\033[1;31m" : "",
                            colour ? "\033[0m" : ""};
    print_heading(&screen);
    bool sharing_leads = json_is_true(json_object_get(results, "sharing_leads"));
    if (sharing_leads && print_sharing(&screen, rows ? rows : 1, screen.rows + 1) && !rows)
        screen.rows--;
    print_levels(&screen);
    print_other_geometries(&screen);
    fputc('\n', out);
    print_table(&screen, "objects", "Data", put_object);
    print_table(&screen, "functions", "Function", put_function);
    print_table(&screen, "lines", "Source line", put_line);
    if (json_array_size(json_object_get(results, "threads")) > 1)
        print_table(&screen, "threads", "Thread", put_thread);
    if (!sharing_leads)
        print_sharing(&screen, rows, screen.rows + 1);
    print_reuse(&screen);
}
