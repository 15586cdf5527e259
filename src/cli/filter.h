/* The options that choose part of a trace. */
#pragma once

#include "base/int_map.h"
#include "memtick/memtick.h"

#include <argp.h>

struct names;

struct filter {
    struct memtick_options options; /* what the reader can leave out by itself */
    uint64_t from_tsc, to_tsc;      /* the end is excluded, and 0 for none */
    double from_seconds, to_seconds;
    bool has_seconds;
    uint32_t pid;
    const char *function;
    struct int_map verdicts; /* by code handle: 1 if it is not in `function`, 2 if it is */
};

/* A child parser, whose input is a zeroed struct filter. */
extern const struct argp filter_parser;

/* Completes `options`, given the trace's clock. False, after saying why, if it has none and needs one. */
bool filter_prepare(struct filter *filter, const struct memtick_summary *clock);

bool filter_passes_time(const struct filter *filter, uint64_t tsc);
bool filter_passes_thread(const struct filter *filter, uint32_t pid, uint32_t tid);
bool filter_passes_code(struct filter *filter, struct names *names, uint32_t space, uint64_t pc);
void filter_free(struct filter *filter);
