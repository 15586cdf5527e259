/* Follows the run's processes: which report each writes to, and how far it was checked. */
#include "analysis/check/state.h"

#include "base/arrays.h"
#include "base/memory.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void note_failure(struct checker *checker, const struct error *error) {
    checker->failure = checker->has_failed ? checker->failure : *error;
    checker->has_failed = true;
}

void close_report(struct checker *checker, struct report *report) {
    struct error error;
    if (!report_close(report, &error))
        note_failure(checker, &error);
}

static void join_report(struct checker *checker, struct process *process, uint32_t parent_pid) {
    struct error error;
    if (checker->reports && !reports_are_separate(checker->options))
        process->report = checker->reports[0];
    else if ((process->report = report_open(checker->options, process->pid, parent_pid,
                                            (unsigned)arrlenu(checker->reports) + 1, &error)))
        arrput(checker->reports, process->report);
    else
        return note_failure(checker, &error);
    process->report->users++;
}

static void add_coverage(struct checker *checker, struct process *process, struct coverage *coverage) {
    arrput(checker->coverages, process->coverage = coverage);
    if (process->report)
        arrput(process->report->coverages, coverage);
}

/* A process that execs keeps its entry, unless that has something to tell. */
static void begin_program(struct checker *checker, struct process *process, struct coverage *coverage) {
    if (!process->coverage || process->coverage->reason)
        return add_coverage(checker, process, coverage);
    struct coverage old = *process->coverage;
    *process->coverage = *coverage;
    *coverage = old;
    coverage_destroy(coverage);
}

static void inherit(struct checker *checker, struct process *process, const struct process *parent,
                    bool shares_memory) {
    const struct coverage *from = parent->coverage;
    process->counts = parent->counts;
    if (shares_memory || !from)
        return;
    add_coverage(checker, process, coverage_create(process->pid, from->program));
    if (!from->is_checked)
        coverage_give_up(process->coverage, format_text("%s", from->reason));
}

static struct process *start_process(struct checker *checker, const struct record_thread *record) {
    const struct thread *creator =
        record->creator < arrlenu(checker->threads) ? &checker->threads[record->creator] : NULL;
    const struct process *parent = creator ? creator->process : NULL;
    struct process *process = allocate(1, sizeof *process);
    process->pid = record->pid;
    arrput(checker->processes, process);
    int_map_put(&checker->live_by_pid, record->pid, (uintptr_t)process);
    if (!parent || !checker->options->silent_after_fork)
        join_report(checker, process, parent ? parent->pid : checker->options->parent_pid);
    if (parent)
        inherit(checker, process, parent, creator->space == record->space);
    return process;
}

static void start_thread(struct checker *checker, const struct record_thread *record) {
    struct process *process = (struct process *)int_map_get(&checker->live_by_pid, record->pid);
    process = process && process->pid ? process : start_process(checker, record);
    if (record->continues || !record->creator) {
        process->threads = 0;
        process->counts = (struct error_counts){0};
        if (!process->report)
            join_report(checker, process, 0);
        begin_program(checker, process, coverage_create(record->pid, checker->next_program ?: ""));
    }
    extend_to(checker->threads, record->thread);
    checker->threads[record->thread] =
        (struct thread){process, record->space, record->tid, ++process->threads};
}

void conclude_process(struct checker *checker, struct process *process) {
    struct report *report = process->report;
    if (process->has_ended)
        return;
    process->has_ended = true;
    process->report = NULL;
    /* While another process is left, it may yet fork one that shares the report. */
    bool is_last = report && --report->users == 0 &&
                   (reports_are_separate(checker->options) || !checker->options->silent_after_fork);
    if (is_last)
        close_report(checker, report);
}

/* It has not said that it was ending. The runtime does so for every signal that it can catch. */
static void explain_silence(struct coverage *coverage, int wait_status) {
    int signal = wait_status >= 0 && WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    coverage->has_failed |= wait_status == W_EXITCODE(RUNTIME_FAILURE, 0) || signal == SIGSEGV ||
                            signal == SIGBUS || signal == SIGILL;
    if (coverage->has_failed)
        coverage_give_up(coverage, format_text("the checker failed in it"));
    else if (signal)
        coverage_explain(coverage,
                         format_text("it was killed by signal %d before leaks were looked for", signal));
    else
        coverage_explain(coverage, format_text("it was killed before leaks were looked for"));
}

static void end_process(struct checker *checker, const struct record_process_end *record) {
    struct process *process = (struct process *)int_map_get(&checker->live_by_pid, record->pid);
    if (!process || !process->pid)
        return;
    if (process->departure) {
        begin_program(checker, process, process->departure);
        process->departure = NULL;
    } else if (!process->has_ended &&
               (process->coverage || record->wait_status == W_EXITCODE(RUNTIME_FAILURE, 0))) {
        if (!process->coverage)
            add_coverage(checker, process, coverage_create(record->pid, ""));
        explain_silence(process->coverage, record->wait_status);
    }
    conclude_process(checker, process);
    process->pid = 0; /* the number may be used again */
}

void take_task_record(struct checker *checker, const struct record *record) {
    if (record->kind == RECORD_SPACE_START && !record->space.parent) {
        free(checker->next_program);
        checker->next_program = format_text("%s", record->space.program);
    } else if (record->kind == RECORD_THREAD_START) {
        start_thread(checker, &record->thread);
    } else if (record->kind == RECORD_PROCESS_END) {
        end_process(checker, &record->process_end);
    }
}
