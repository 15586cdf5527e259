/* The findings of one process, or of all that share its log, written as they arrive. */
#pragma once

#include "analysis/check/coverage.h"
#include "analysis/check/options.h"
#include "base/int_map.h"

struct report {
    const struct check_options *options;
    FILE *text, *xml; /* either may be NULL */
    char *text_name, *xml_name;
    uint32_t pid; /* of its first process */
    uint64_t started_ms;
    bool is_mid_line;          /* in text that the program prints */
    struct finding **findings; /* stb_ds array, suppressed ones too */
    struct int_map by_hash;
    struct coverage **coverages; /* stb_ds array; the checker owns them */
    uint32_t users;              /* processes that have not ended */
};

struct error_counts {
    uint64_t errors, contexts, suppressed, suppressed_contexts;
};

/* Whether each process has a report of its own. */
bool reports_are_separate(const struct check_options *options);

/* Before the run: fails if a report could not be written, and takes copies of the descriptors. */
bool report_prepare(struct check_options *options, struct error *error);

/* `sequence` is for %n. */
struct report *report_open(const struct check_options *options, uint32_t pid, uint32_t parent_pid,
                           unsigned sequence, struct error *error);

/* Writes the summary and closes the files. The findings stay until report_destroy. */
bool report_close(struct report *report, struct error *error);
void report_destroy(struct report *report);

/* Takes the finding over, and returns it or the earlier one that it repeats. */
struct finding *report_add(struct report *report, struct finding *finding);

void count_finding(struct error_counts *counts, const struct finding *finding, uint64_t count, bool is_new);
struct error_counts report_counts(const struct report *report);
uint64_t report_uses(const struct report *report, const struct suppression *suppression);

/* text.c. Each does nothing if the report has no text. */
void text_begin(struct report *report);
void text_finding(struct report *report, const struct finding *finding);
void text_remark(struct report *report, uint32_t pid, const char *text, const struct frame *stack);
void text_from_program(struct report *report, uint32_t pid, char *text,
                       const struct frame *stack); /* cuts the text up */
void text_heap_summary(struct report *report, uint32_t pid, const struct check_totals *totals);
void text_leak_summary(struct report *report, uint32_t pid, const struct check_totals *totals);
void text_error_summary(struct report *report, uint32_t pid, struct error_counts counts);

/* xml.c, likewise. */
void xml_begin(struct report *report, uint32_t parent_pid);
void xml_finding(struct report *report, const struct finding *finding);
void xml_from_program(struct report *report, uint32_t thread, const char *text, const struct frame *stack);
void xml_fatal_signal(struct report *report, uint32_t thread, int signal, const struct frame *stack);
void xml_end(struct report *report);
