/* The sink that stores a run in a trace file: see docs/trace-format.md. */
#pragma once

#include "base/error.h"
#include "format/sink.h"

struct trace_writer_options {
    uint64_t size_limit; /* bytes, or 0: logging stops when the file reaches it */
    uint64_t keep_last;  /* bytes, or 0: only this much of the newest compressed log is kept, in memory */
    bool is_small;       /* zstd for everything: about half the size, at several times the cost */
    unsigned workers;    /* compressing threads, or 0 to suit the machine */
};

struct trace_writer_totals {
    uint64_t file_bytes, log_bytes;
    bool capped;
};

struct trace_writer;

/* Replaces the file, which may also be a pipe or a device. `options` may be NULL. */
struct trace_writer *trace_writer_open(const char *path, const struct trace_writer_options *options,
                                       struct error *error);
struct sink *trace_writer_sink(struct trace_writer *writer);

/* Releases every piece and frees the writer. After a failure the file reads up to its last whole chunk.
 * `totals` may be NULL. */
bool trace_writer_close(struct trace_writer *writer, struct trace_writer_totals *totals, struct error *error);
