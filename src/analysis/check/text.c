/* The report as text, laid out as Memcheck's is so that the same tools can read it. */
#include "analysis/check/report.h"

#include "analysis/check/leak_kinds.h"
#include "base/terminal.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <string.h>

static void start_line(FILE *out, uint32_t pid) {
    fprintf(out, "==%u== ", pid);
}

static void put_line(FILE *out, uint32_t pid, const char *indent, const char *text) {
    start_line(out, pid);
    fputs(indent, out);
    put_safe(out, text);
    fputc('\n', out);
}

static void end_paragraph(FILE *out, uint32_t pid) {
    put_line(out, pid, "", "");
    fflush(out);
}

static const char *shown_path(const struct check_options *options, const char *path) {
    const char *start = options->path_start ? strstr(path, options->path_start) : NULL;
    return start ? start + strlen(options->path_start) : options->path_start ? path : basename(path);
}

static void put_stack(const struct report *report, uint32_t pid, const struct frame *stack) {
    FILE *out = report->text;
    for (size_t i = 0; i < arrlenu(stack); i++) {
        const struct frame *frame = &stack[i];
        start_line(out, pid);
        fprintf(out, "   %s 0x%" PRIX64 ": ", i ? "by" : "at", frame->pc);
        put_safe(out, frame->function);
        if (frame->file) {
            fputs(" (", out);
            put_safe(out, shown_path(report->options, frame->file));
            fprintf(out, ":%u)", frame->line);
        } else if (frame->module) {
            fputs(" (in ", out);
            put_safe(out, frame->module);
            fputc(')', out);
        }
        fputc('\n', out);
    }
}

static void put_remark(const struct report *report, uint32_t pid, const struct remark *remark) {
    if (remark->text)
        put_line(report->text, pid, " ", remark->text);
    put_stack(report, pid, remark->stack);
}

static void put_suppression(FILE *out, const struct finding *finding) {
    char **lines = suppression_lines(finding);
    fputs("{\n   <insert_a_suppression_name_here>\n", out);
    for (size_t i = 0; i < arrlenu(lines); i++)
        fprintf(out, "   %s\n", lines[i]);
    fputs("}\n", out);
    fflush(out);
    suppression_free_lines(lines);
}

/* A file may be read far from the command that made it. */
void text_begin(struct report *report) {
    FILE *out = report->text;
    bool is_valgrind = report->options->is_valgrind;
    if (!out || report->options->quiet || !(report->options->text.pattern || is_valgrind))
        return;
    if (is_valgrind)
        put_line(out, report->pid, "", "memtick, in place of Memcheck, a memory error detector");
    start_line(out, report->pid);
    fputs(is_valgrind ? "Command:" : "memtick check:", out);
    for (char *const *word = report->options->program; *word; word++) {
        fputc(' ', out);
        put_safe(out, *word);
    }
    fputc('\n', out);
    end_paragraph(out, report->pid);
}

void text_finding(struct report *report, const struct finding *finding) {
    const struct check_options *options = report->options;
    FILE *out = report->text;
    uint32_t pid = finding->pid;
    if (!out)
        return;
    if (options->begin_marker)
        put_line(out, pid, "", options->begin_marker);
    if (finding->thread > 1 && finding->kind != CHECK_LEAK)
        fprintf(out, "==%u== Thread %u:\n", pid, finding->thread);
    bool stands_out = finding->is_error && wants_colour(out);
    put_line(out, pid, stands_out ? "\033[1;31m" : "", finding->headline);
    fputs(stands_out ? "\033[0m" : "", out);
    put_stack(report, pid, finding->stack);
    put_remark(report, pid, &finding->freed);
    put_remark(report, pid, &finding->allocated);
    put_remark(report, pid, &finding->origin);
    if (finding->variable)
        put_line(out, pid, " " VARIABLE_REMARK, finding->variable);
    if (options->end_marker)
        put_line(out, pid, "", options->end_marker);
    end_paragraph(out, pid);
    if (options->writes_suppressions)
        put_suppression(out, finding);
}

void text_remark(struct report *report, uint32_t pid, const char *text, const struct frame *stack) {
    if (!report->text)
        return;
    put_line(report->text, pid, "", text);
    put_stack(report, pid, stack);
    if (stack)
        put_line(report->text, pid, "", "");
    fflush(report->text);
}

void text_from_program(struct report *report, uint32_t pid, char *text, const struct frame *stack) {
    for (char *line; report->text && (line = strsep(&text, "\n")) && (text || *line);) {
        if (!report->is_mid_line)
            fprintf(report->text, "**%u** ", pid);
        put_safe(report->text, line);
        report->is_mid_line = !text && !stack;
        fputs(report->is_mid_line ? "" : "\n", report->text);
    }
    if (!report->text)
        return;
    put_stack(report, pid, stack);
    fflush(report->text);
}

static void put_amount(FILE *out, uint32_t pid, const char *label, struct check_amount amount) {
    fprintf(out, "==%u== %18s: %s bytes in %s blocks\n", pid, label, grouped(amount.bytes).text,
            grouped(amount.blocks).text);
}

static struct check_amount in_use(const struct check_totals *totals) {
    struct check_amount sum = totals->suppressed;
    for (size_t kind = 0; kind < LEAK_KINDS; kind++) {
        sum.bytes += totals->leaks[kind].bytes;
        sum.blocks += totals->leaks[kind].blocks;
    }
    return sum;
}

void text_heap_summary(struct report *report, uint32_t pid, const struct check_totals *totals) {
    FILE *out = report->text;
    if (!out || report->options->quiet)
        return;
    put_line(out, pid, "", "HEAP SUMMARY:");
    put_amount(out, pid, "in use at exit", in_use(totals));
    fprintf(out, "==%u==   total heap usage: %s allocs, %s frees, %s bytes allocated\n", pid,
            grouped(totals->allocated.blocks).text, grouped(totals->frees).text,
            grouped(totals->allocated.bytes).text);
    end_paragraph(out, pid);
}

void text_leak_summary(struct report *report, uint32_t pid, const struct check_totals *totals) {
    FILE *out = report->text;
    bool hides_some = false;
    if (!out || report->options->quiet)
        return;
    if (in_use(totals).blocks == 0) {
        put_line(out, pid, "", "All heap blocks were freed -- no leaks are possible");
        end_paragraph(out, pid);
        return;
    }
    put_line(out, pid, "", "LEAK SUMMARY:");
    for (size_t kind = 0; kind < LEAK_KINDS; kind++) {
        put_amount(out, pid, leak_kind_phrases[kind], totals->leaks[kind]);
        hides_some |= totals->leaks[kind].blocks && !(report->options->shown_leaks & 1 << kind);
    }
    put_amount(out, pid, "suppressed", totals->suppressed);
    if (hides_some)
        put_line(out, pid, "", "To see every block, add --leak-check=full --show-leak-kinds=all");
    end_paragraph(out, pid);
}

static void put_used_suppressions(struct report *report) {
    const struct suppression *list = report->options->suppressions;
    for (size_t i = 0; i < arrlenu(list); i++) {
        uint64_t uses = report_uses(report, &list[i]);
        if (!uses)
            continue;
        fprintf(report->text, "--%u-- used_suppression: %6" PRIu64 " ", report->pid, uses);
        put_safe(report->text, list[i].name);
        fputc(' ', report->text);
        put_safe(report->text, list[i].origin);
        fputc('\n', report->text);
    }
}

static void put_error_list(struct report *report, uint32_t pid) {
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        const struct finding *finding = report->findings[i];
        if ((finding->suppressed_by && !report->options->lists_suppressed) || !finding->is_error ||
            (report->options->is_valgrind && finding->pid != pid))
            continue;
        fprintf(report->text, "==%u== %s times: %s", finding->pid, grouped(finding->count).text,
                finding_kind_name(finding));
        fputs(finding->stack ? " in " : "", report->text);
        put_safe(report->text, finding->stack ? finding->stack->function : "");
        fputc('\n', report->text);
    }
}

static bool has_undefined_uses(const struct report *report) {
    bool found = false;
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        found |= is_undefined_use(report->findings[i]->kind) && !report->findings[i]->suppressed_by;
    return found;
}

void text_error_summary(struct report *report, uint32_t pid, struct error_counts counts) {
    const struct check_options *options = report->options;
    if (!report->text || (options->quiet && !options->lists_errors))
        return;
    if (options->lists_errors) {
        put_error_list(report, pid);
        put_used_suppressions(report);
    }
    if (!options->settings.tracks_origins && has_undefined_uses(report))
        put_line(report->text, pid, "",
                 "Use --track-origins=yes to see where uninitialised values come from");
    if (counts.errors && !options->writes_suppressions)
        put_line(report->text, pid, "", "To accept an error, add --gen-suppressions=all");
    fprintf(report->text,
            "==%u== ERROR SUMMARY: %" PRIu64 " errors from %" PRIu64 " contexts (suppressed: %" PRIu64
            " from %" PRIu64 ")\n",
            pid, counts.errors, counts.contexts, counts.suppressed, counts.suppressed_contexts);
    fflush(report->text);
}
