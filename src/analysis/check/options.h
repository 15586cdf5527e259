/* What the user asked of `memtick check`. */
#pragma once

#include "analysis/check/code_map.h"
#include "analysis/check/suppressions.h"

/* A file name, in which %p, %n, %q{VARIABLE} and %% are expanded, or else a descriptor, or else a socket, or
 * none. */
struct destination {
    const char *pattern;
    int fd;             /* -1 for none */
    const char *socket; /* an address, perhaps with a port; report_prepare turns it into `fd` */
};

struct check_options {
    struct check_settings settings;
    struct code_map_options naming;
    struct suppression *suppressions; /* stb_ds array */
    uint8_t shown_leaks, error_leaks; /* a bit for each enum leak_kind */
    int error_exit_code;              /* 0 to end as the program did */
    int stopping_error; /* a process stops for gdb from its error of this number on; -1 for never */
    bool exits_on_first_error, silent_after_fork;
    const char *skipped_children, *skipping_arguments; /* patterns between commas, or NULL */
    bool is_valgrind;                                  /* each process has its own summary and exit status */
    uint32_t parent_pid;                               /* of the first process */

    struct destination text, xml;
    bool quiet, lists_errors, lists_suppressed, writes_suppressions;
    const char *begin_marker, *end_marker, *xml_comment;
    const char
        *path_start;      /* source files are shown from after it, if they have it; NULL for the bare name */
    char *const *program; /* with its arguments */
    char *const *flags;   /* that came before it */
    size_t flag_count;
};
