/* Writes a stream of items in another tool's format: see docs/import-export.md. */
#pragma once

#include "base/error.h"
#include "memtick/memtick.h"

#include <stdio.h>

struct export {
    FILE *out;
    const struct memtick_summary *summary; /* of the whole trace */
    const char *module;                    /* a pattern, for a format about one; NULL for the program */
    struct error failure;                  /* set by `finish` if the result is void */
    uint64_t extra_records;                /* that repeat an instruction, to hold its further accesses */
    void *state;                           /* the exporter's own, zeroed at first */
};

struct exporter {
    enum memtick_detail detail;
    size_t state_size;
    void (*take)(struct export *export, const struct memtick_item *item);
    void (*finish)(struct export *export); /* optional */
};

extern const struct exporter bolt_exporter, champsim_exporter, dinero_exporter, drmemtrace_exporter,
    perfetto_exporter, ramulator_exporter, ramulator2_exporter;
