/* The supervisor's side of the heap checker: follows a run's processes, and reports what they send. */
#pragma once

#include "analysis/check/report.h"

struct checker;

struct checker *checker_create(const struct check_options *options);
void checker_destroy(struct checker *checker);

/* Give it to run_execute. */
struct sink *checker_sink(struct checker *checker);

/* Returns the reply. `number` is the thread's, in the sink's records. */
uint64_t checker_receive(struct checker *checker, uint32_t number, struct check_message *message);

/* Ends the reports that are still open. False if one could not be written. */
bool checker_finish(struct checker *checker, struct error *error);

struct check_results {
    struct report **reports;     /* stb_ds array */
    struct coverage **coverages; /* likewise */
    struct error_counts counts;
    bool finds_leaks;
    bool is_unsound; /* the program that was named was not checked, or the checker failed somewhere */
    struct check_totals totals; /* of the processes that were searched for leaks */
};

struct check_results checker_results(const struct checker *checker);
