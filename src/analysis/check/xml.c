/* The report in version 4 of Valgrind's XML protocol. */
#include "analysis/check/report.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "base/text.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void put_escaped(FILE *out, const char *text) {
    char *safe = safe_text(text);
    for (const char *letter = safe; *letter; letter++) {
        const char *entity = *letter == '&'   ? "&amp;"
                             : *letter == '<' ? "&lt;"
                             : *letter == '>' ? "&gt;"
                                              : NULL;
        /* U+FFFE and U+FFFF are valid UTF-8, but no XML. */
        bool is_barred = starts_with(letter, "\xef\xbf\xbe") || starts_with(letter, "\xef\xbf\xbf");
        letter += is_barred ? 2 : 0;
        if (entity || is_barred)
            fputs(entity ? entity : "&#xFFFD;", out);
        else
            fputc(*letter, out);
    }
    free(safe);
}

static void put_element(FILE *out, int depth, const char *tag, const char *text) {
    if (!text)
        return;
    fprintf(out, "%*s<%s>", 2 * depth, "", tag);
    put_escaped(out, text);
    fprintf(out, "</%s>\n", tag);
}

static void put_number(FILE *out, int depth, const char *tag, uint64_t number) {
    fprintf(out, "%*s<%s>%" PRIu64 "</%s>\n", 2 * depth, "", tag, number, tag);
}

static void put_frame(FILE *out, const struct frame *frame) {
    fprintf(out, "    <frame>\n      <ip>0x%" PRIX64 "</ip>\n", frame->pc);
    put_element(out, 3, "obj", frame->module);
    put_element(out, 3, "fn", frame->symbol ? frame->function : NULL);
    if (frame->file) {
        const char *name = basename(frame->file);
        char *folder =
            name > frame->file ? format_text("%.*s", (int)(name - frame->file - 1), frame->file) : NULL;
        put_element(out, 3, "dir", folder);
        put_element(out, 3, "file", name);
        put_number(out, 3, "line", frame->line);
        free(folder);
    }
    fputs("    </frame>\n", out);
}

static void put_stack(FILE *out, const struct frame *stack) {
    if (!stack)
        return;
    fputs("  <stack>\n", out);
    for (size_t i = 0; i < arrlenu(stack); i++)
        put_frame(out, &stack[i]);
    fputs("  </stack>\n", out);
}

static void put_status(struct report *report, const char *state) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    report->started_ms = report->started_ms ? report->started_ms : now_ms;
    unsigned seconds = (unsigned)((now_ms - report->started_ms) / 1000);
    fprintf(report->xml,
            "<status>\n  <state>%s</state>\n  <time>%02u:%02u:%02u:%02u.%03u</time>\n</status>\n\n", state,
            seconds / 86400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60,
            (unsigned)((now_ms - report->started_ms) % 1000));
    fflush(report->xml);
}

static void put_arguments(FILE *out, const struct check_options *options) {
    fputs("<args>\n  <vargv>\n    <exe>memtick</exe>\n", out);
    for (size_t i = 0; i < options->flag_count; i++)
        put_element(out, 2, "arg", options->flags[i]);
    fputs("  </vargv>\n  <argv>\n", out);
    for (size_t i = 0; options->program[i]; i++)
        put_element(out, 2, i ? "arg" : "exe", options->program[i]);
    fputs("  </argv>\n</args>\n\n", out);
}

void xml_begin(struct report *report, uint32_t parent_pid) {
    FILE *out = report->xml;
    if (!out)
        return;
    fputs("<?xml version=\"1.0\"?>\n\n<valgrindoutput>\n\n<protocolversion>4</protocolversion>\n"
          "<protocoltool>memcheck</protocoltool>\n\n<preamble>\n"
          "  <line>memtick check</line>\n</preamble>\n\n",
          out);
    put_number(out, 0, "pid", report->pid);
    put_number(out, 0, "ppid", parent_pid);
    put_element(out, 0, "tool", "memcheck");
    put_element(out, 0, "usercomment", report->options->xml_comment);
    put_arguments(out, report->options);
    put_status(report, "RUNNING");
}

static const char *kind_name(const struct finding *finding) {
    static const char *const leaks[] = {"Leak_DefinitelyLost", "Leak_IndirectlyLost", "Leak_PossiblyLost",
                                        "Leak_StillReachable"};
    static const char *const errors[] = {
        [CHECK_READ] = "InvalidRead",
        [CHECK_WRITE] = "InvalidWrite",
        [CHECK_BAD_FREE] = "InvalidFree",
        [CHECK_MISMATCHED_FREE] = "MismatchedFree",
        [CHECK_OVERLAP] = "Overlap",
        [CHECK_SYSCALL] = "SyscallParam",
        [CHECK_CLIENT] = "ClientCheck",
        [CHECK_BAD_POOL] = "InvalidMemPool",
        [CHECK_UNDEFINED_BRANCH] = "UninitCondition",
        [CHECK_UNDEFINED_ADDRESS] = "UninitValue",
        [CHECK_UNDEFINED_ARGUMENT] = "SyscallParam",
        [CHECK_UNDEFINED_BUFFER] = "SyscallParam",
        [CHECK_UNDEFINED_CLIENT] = "ClientCheck",
        [CHECK_JUMP] = "InvalidJump",
        [CHECK_NEGATIVE_SIZE] = "FishyValue",
        [CHECK_ZERO_RESIZE] = "ReallocSizeZero",
        [CHECK_MISMATCHED_SIZE] = "MismatchedAllocateDeallocateSize",
        [CHECK_MISMATCHED_ALIGNMENT] = "MismatchedAllocateDeallocateAlignment",
    };
    return finding->kind == CHECK_LEAK ? leaks[finding->leak] : errors[finding->kind];
}

static void put_suppression_line(FILE *out, const char *line, bool is_first) {
    bool is_function = starts_with(line, "fun:");
    if (strcmp(line, "...") == 0) /* the protocol has no such frame; the raw text keeps it */
        return;
    if (!is_function && !starts_with(line, "obj:")) {
        put_element(out, 2, is_first ? "skind" : "skaux", line);
        return;
    }
    fputs("    <sframe>\n", out);
    put_element(out, 3, is_function ? "fun" : "obj", line + 4);
    fputs("    </sframe>\n", out);
}

static void put_suppression(FILE *out, const struct finding *finding) {
    char **lines = suppression_lines(finding);
    fputs("  <suppression>\n    <sname>insert_a_suppression_name_here</sname>\n", out);
    for (size_t i = 0; i < arrlenu(lines); i++)
        put_suppression_line(out, lines[i], i == 0);
    fputs("    <rawtext>\n<![CDATA[\n{\n   <insert_a_suppression_name_here>\n", out);
    for (size_t i = 0; i < arrlenu(lines); i++)
        fprintf(out, "   %s\n", lines[i]);
    fputs("}\n]]>\n    </rawtext>\n  </suppression>\n", out);
    suppression_free_lines(lines);
}

void xml_finding(struct report *report, const struct finding *finding) {
    FILE *out = report->xml;
    if (!out)
        return;
    fprintf(out, "<error>\n  <unique>0x%x</unique>\n", finding->number);
    put_number(out, 1, "tid", finding->thread);
    put_element(out, 1, "kind", kind_name(finding));
    if (finding->kind == CHECK_LEAK) {
        fputs("  <xwhat>\n", out);
        put_element(out, 2, "text", finding->headline);
        put_number(out, 2, "leakedbytes", finding->size + finding->indirect_bytes);
        put_number(out, 2, "leakedblocks", finding->blocks);
        fputs("  </xwhat>\n", out);
    } else {
        put_element(out, 1, "what", finding->headline);
    }
    put_stack(out, finding->stack);
    put_element(out, 1, "auxwhat", finding->freed.text);
    put_stack(out, finding->freed.stack);
    put_element(out, 1, "auxwhat", finding->allocated.text);
    put_stack(out, finding->allocated.stack);
    put_element(out, 1, "auxwhat", finding->origin.text);
    put_stack(out, finding->origin.stack);
    char *variable = finding->variable ? format_text(VARIABLE_REMARK "%s", finding->variable) : NULL;
    put_element(out, 1, "auxwhat", variable);
    free(variable);
    if (report->options->writes_suppressions)
        put_suppression(out, finding);
    fputs("</error>\n\n", out);
    fflush(out);
}

void xml_from_program(struct report *report, uint32_t thread, const char *text, const struct frame *stack) {
    if (!report->xml)
        return;
    char *line = format_text("%.*s", (int)strlen(text) - (*text && text[strlen(text) - 1] == '\n'), text);
    fputs("<clientmsg>\n", report->xml);
    put_number(report->xml, 1, "tid", thread);
    put_element(report->xml, 1, "text", line);
    put_stack(report->xml, stack);
    fputs("</clientmsg>\n\n", report->xml);
    free(line);
}

void xml_fatal_signal(struct report *report, uint32_t thread, int signal, const struct frame *stack) {
    if (!report->xml)
        return;
    fputs("<fatal_signal>\n", report->xml);
    put_number(report->xml, 1, "tid", thread);
    put_number(report->xml, 1, "signo", (uint64_t)signal);
    fprintf(report->xml, "  <signame>SIG%s</signame>\n", sigabbrev_np(signal) ? sigabbrev_np(signal) : "RT");
    put_stack(report->xml, stack);
    fputs("</fatal_signal>\n\n", report->xml);
}

static void put_suppression_counts(struct report *report) {
    const struct suppression *list = report->options->suppressions;
    for (size_t i = 0; i < arrlenu(list); i++) {
        uint64_t uses = report_uses(report, &list[i]);
        if (!uses)
            continue;
        fputs("  <pair>\n", report->xml);
        put_number(report->xml, 2, "count", uses);
        put_element(report->xml, 2, "name", list[i].name);
        fputs("  </pair>\n", report->xml);
    }
}

/* Not part of Valgrind's protocol, whose readers pass over what they do not know. */
static void put_coverage(FILE *out, const struct coverage *coverage) {
    fputs("  <process>\n", out);
    put_number(out, 2, "pid", coverage->pid);
    put_element(out, 2, "program", coverage->program);
    put_element(out, 2, "checked", coverage->is_checked ? "yes" : "no");
    put_element(out, 2, "searched", coverage->is_searched ? "yes" : "no");
    put_element(out, 2, "reason", coverage->reason);
    fputs("  </process>\n", out);
}

void xml_end(struct report *report) {
    FILE *out = report->xml;
    if (!out)
        return;
    put_status(report, "FINISHED");
    fputs("<errorcounts>\n", out);
    for (size_t i = 0; i < arrlenu(report->findings); i++) {
        const struct finding *finding = report->findings[i];
        if (finding->kind == CHECK_LEAK || finding->suppressed_by)
            continue;
        fputs("  <pair>\n", out);
        put_number(out, 2, "count", finding->count);
        fprintf(out, "    <unique>0x%x</unique>\n  </pair>\n", finding->number);
    }
    fputs("</errorcounts>\n\n<suppcounts>\n", out);
    put_suppression_counts(report);
    fputs("</suppcounts>\n\n<processes>\n", out);
    for (size_t i = 0; i < arrlenu(report->coverages); i++)
        put_coverage(out, report->coverages[i]);
    fputs("</processes>\n\n</valgrindoutput>\n", out);
}
