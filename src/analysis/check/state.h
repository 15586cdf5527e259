/* Shared by the two halves of the checker: processes.c follows a run's tasks, and checker.c their messages.
 */
#pragma once

#include "analysis/check/checker.h"

enum { RUNTIME_FAILURE = 125 }; /* the status of a process in which the checker gives up */

struct process {
    uint32_t pid, threads;
    struct report *report;      /* NULL while it is silent */
    struct finding **leaks;     /* stb_ds array: of the search under way */
    struct int_map leaked;      /* one more than the bytes of each leak in the last search, by its key */
    struct error_counts counts; /* since its exec; a child starts with its parent's */
    struct coverage *coverage;  /* NULL while it runs in its parent's memory */
    struct coverage *departure; /* the program that it is about to exec unchecked; or NULL */
    bool has_ended;             /* it has sent all */
};

struct thread {
    struct process *process;
    uint32_t space, tid, number;
};

struct checker {
    struct sink sink;
    const struct check_options *options;
    struct code_map *code;
    struct report **reports; /* stb_ds arrays */
    struct process **processes;
    struct coverage **coverages;
    struct thread *threads; /* by number */
    char *next_program;     /* of the latest space that an exec has started */
    struct int_map live_by_pid, finding_by_context;
    struct check_totals totals;
    bool has_failed;
    struct error failure;
};

void take_task_record(struct checker *checker, const struct record *record);

/* Once it has sent all, or is gone. Writes what is left to write of it. */
void conclude_process(struct checker *checker, struct process *process);

void close_report(struct checker *checker, struct report *report);
