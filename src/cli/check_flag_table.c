#include "cli/check_flag_table.h"

#include "base/memory.h"
#include "base/terminal.h"

#include <string.h>

#define FLAG(name, key, value, help) \
    { name, key, value, 0, help, 0 }
#define HEADING(text) \
    { .doc = (text) }

static const struct argp_option own_flags[] = {
    HEADING("The run:"),
    FLAG("error-exitcode", FLAG_ERROR_EXIT_CODE, "N", "exit with N if any process had an error"),
    FLAG("exit-on-first-error", FLAG_EXIT_ON_FIRST_ERROR, "no|yes", "end a process at its first error"),
    FLAG("vgdb-error", FLAG_STOPPING_ERROR, "N",
         "wait for gdb at the Nth error, at later ones and at a crash"),
    FLAG("main-stacksize", FLAG_STACK_SIZE, "N",
         "bytes of stack for the main thread, in place of `ulimit -s`"),
    FLAG("trace-children", FLAG_TRACE_CHILDREN, "yes|no", "check programs that it executes (default yes)"),
    FLAG("trace-children-skip", FLAG_SKIP_CHILDREN, "GLOB,...", "except those whose path matches"),
    FLAG("trace-children-skip-by-arg", FLAG_SKIP_BY_ARGUMENT, "GLOB,...", "or that have such an argument"),
    FLAG("child-silent-after-fork", FLAG_SILENT_AFTER_FORK, "no|yes", "report nothing between fork and exec"),
    FLAG("tool", FLAG_TOOL, "memcheck", "accepted, for scripts that give it"),
    FLAG("version", FLAG_VERSION, NULL, "show the version"),
    {"help-debug", 'h', NULL, OPTION_HIDDEN, NULL, 0},
    {"help-dyn-options", 'h', NULL, OPTION_HIDDEN, NULL, 0},
    {NULL, 'd', NULL, OPTION_HIDDEN, NULL, 0},
    HEADING("Leaks (KINDS is all, none, or some of definite,indirect,possible,reachable):"),
    FLAG("leak-check", FLAG_LEAK_CHECK, "full|summary|no",
         "list leaks (the default), count them, or neither"),
    FLAG("errors-for-leak-kinds", FLAG_ERRORS_FOR_LEAK_KINDS, "KINDS", "errors (default definite,indirect)"),
    FLAG("show-leak-kinds", FLAG_SHOW_LEAK_KINDS, "KINDS", "listed (default: those, and any errors)"),
    FLAG("show-reachable", FLAG_SHOW_REACHABLE, "no|yes", "yes lists every kind"),
    FLAG("show-possibly-lost", FLAG_SHOW_POSSIBLY_LOST, "no|yes", "list possible leaks"),
    FLAG("leak-check-heuristics", FLAG_HEURISTICS, "SET", "interior pointers that count (default all)"),
    FLAG("run-libc-freeres", FLAG_LIBC_FREERES, "yes|no", "let libc free its caches before the search"),
    FLAG("run-cxx-freeres", FLAG_CXX_FREERES, "yes|no", "likewise libstdc++"),
    HEADING("Uninitialised values:"),
    FLAG("undef-value-errors", FLAG_UNDEFINED_ERRORS, "yes|no", "report their uses; no is faster"),
    FLAG("track-origins", FLAG_TRACK_ORIGINS, "no|yes", "say which block or variable each came from"),
    HEADING("Reports:"),
    FLAG("quiet", 'q', NULL, "print errors only"),
    FLAG("verbose", 'v', NULL, "end with each error's count and the suppressions used"),
    {NULL, 's', NULL, OPTION_ALIAS, NULL, 0},
    FLAG("show-error-list", FLAG_SHOW_ERROR_LIST, "no|yes|all", "the same; all lists suppressed errors too"),
    FLAG("json", FLAG_JSON, "OUT", "also write the results as JSON"),
    FLAG("log-file", FLAG_LOG_FILE, "FILE", "write there, not to stderr; %p is the process id"),
    FLAG("log-fd", FLAG_LOG_FD, "N", "write to that descriptor"),
    FLAG("log-socket", FLAG_LOG_SOCKET, "ADDRESS:PORT", "or to a listener there"),
    FLAG("xml", FLAG_XML, "no|yes", "write Memcheck's XML"),
    FLAG("xml-file", FLAG_XML_FILE, "FILE", "to that file; %p is the process id"),
    FLAG("xml-fd", FLAG_XML_FD, "N", "or to that descriptor"),
    FLAG("xml-socket", FLAG_XML_SOCKET, "ADDRESS:PORT", "or to a listener there"),
    FLAG("xml-user-comment", FLAG_XML_COMMENT, "TEXT", "with this comment"),
    FLAG("num-callers", FLAG_NUM_CALLERS, "N", "frames in a stack (default 12)"),
    FLAG("suppressions", FLAG_SUPPRESSIONS, "FILE", "accept the errors in FILE; may be repeated"),
    FLAG("gen-suppressions", FLAG_GEN_SUPPRESSIONS, "no|all", "print a suppression after each error"),
    FLAG("error-markers", FLAG_ERROR_MARKERS, "BEGIN,END", "lines to print around each error"),
    FLAG("show-below-main", FLAG_SHOW_BELOW_MAIN, "no|yes", "let stacks go on past main"),
    FLAG("demangle", FLAG_DEMANGLE, "yes|no", "show C++ and Rust names as written"),
    FLAG("fullpath-after", FLAG_FULL_PATH, "TEXT", "show source files' paths, from after TEXT"),
    HEADING("The heap:"),
    FLAG("soname-synonyms", FLAG_SYNONYMS, "somalloc=GLOB",
         "replace malloc only in libc and in libraries of that soname; NONE is the program"),
    FLAG("realloc-zero-bytes-frees", FLAG_ZERO_RESIZE_FREES, "yes|no", "whether realloc to size 0 frees"),
    FLAG("show-realloc-size-zero", FLAG_SHOW_ZERO_RESIZE, "no|yes", "whether that is an error"),
    FLAG("ignore-range-below-sp", FLAG_BELOW_STACK, "FAR-NEAR",
         "allow accesses so far below the stack pointer"),
    FLAG("freelist-vol", FLAG_FREELIST_VOLUME, "SIZE", "freed bytes to keep from reuse (default 20000000)"),
    FLAG("redzone-size", FLAG_RED_ZONE, "N", "least bytes to guard on each side of a block (default 16)"),
    FLAG("alignment", FLAG_ALIGNMENT, "N", "least alignment of a block (default 16)"),
    FLAG("malloc-fill", FLAG_MALLOC_FILL, "HEX", "fill new blocks with this byte"),
    FLAG("free-fill", FLAG_FREE_FILL, "HEX", "fill freed blocks with this byte"),
    FLAG("partial-loads-ok", FLAG_PARTIAL_LOADS, "yes|no", "allow an aligned load that is partly in a block"),
    FLAG("show-mismatched-frees", FLAG_MISMATCHED_FREES, "yes|no", "report new with free, and the like"),
};

/* Valgrind's other flags, each with the value, if any, that describes memtick as it is. */
static const struct {
    const char *name, *holds;
} foreign_flags[] = {
    {"allow-mismatched-debuginfo", "no"},
    {"debuginfo-server", NULL},
    {"default-suppressions", "no"},
    {"dsymutil", "no"},
    {"enable-debuginfod", "no"},
    {"error-limit", "no"},
    {"extra-debuginfo-path", NULL},
    {"ignore-ranges", NULL},
    {"keep-debuginfo", "yes"},
    {"keep-stacktraces", "alloc-and-free"},
    {"leak-resolution", "high"},
    {"merge-recursive-frames", "0"},
    {"modify-fds", "no"},
    {"progress-interval", "0"},
    {"read-inline-info", "yes"},
    {"read-var-info", "no"},
    {"require-text-symbol", NULL},
    {"stats", "no"},
    {"sym-offsets", "no"},
    {"time-stamp", "no"},
    {"trace-malloc", "no"},
    {"trace-signals", "no"},
    {"trace-syscalls", "no"},
    {"track-fds", "no"},
    {"vgdb-stop-at", "none"},
    {"workaround-gcc296-bugs", "no"},
    {"xtree-leak", "no"},
    {"xtree-memory", "none"},
};

/* These tune or debug Valgrind itself, or serve one of those above. */
static const char *const idle_flags[] = {
    "aspace-minaddr",
    "avg-transtab-entry-size",
    "command-line-only",
    "core-redzone-size",
    "debug-dump",
    "dump-error",
    "expensive-definedness-checks",
    "fair-sched",
    "freelist-big-blocks",
    "input-fd",
    "kernel-variant",
    "max-guard-pages",
    "max-stackframe",
    "max-threads",
    "num-transtab-sectors",
    "profile-flags",
    "profile-heap",
    "profile-interval",
    "px-default",
    "px-file-backed",
    "resync-filter",
    "sanity-level",
    "scheduling-quantum",
    "show-emwarns",
    "sigill-diagnostics",
    "sim-hints",
    "smc-check",
    "trace-cfi",
    "trace-flags",
    "trace-notabove",
    "trace-notbelow",
    "trace-redir",
    "trace-sched",
    "trace-symtab",
    "trace-symtab-patt",
    "unw-stack-scan-frames",
    "unw-stack-scan-thresh",
    "valgrind-stacksize",
    "vex-guest-chase",
    "vex-guest-max-insns",
    "vex-iropt-fold-expr",
    "vex-iropt-level",
    "vex-iropt-register-updates",
    "vex-iropt-unroll-thresh",
    "vex-iropt-verbosity",
    "vex-regalloc-version",
    "vgdb",
    "vgdb-poll",
    "vgdb-prefix",
    "vgdb-shadow-registers",
    "wait-for-gdb",
    "xtree-compress-strings",
    "xtree-leak-file",
    "xtree-memory-file",
};

enum { OTHER_FLAGS = COUNT_OF(foreign_flags) + COUNT_OF(idle_flags) };

static const char *other_flag_name(size_t index) {
    return index < COUNT_OF(foreign_flags) ? foreign_flags[index].name
                                           : idle_flags[index - COUNT_OF(foreign_flags)];
}

#define PURPOSE                                                                                        \
    "Run a program and report its memory errors: accesses outside a block or after its free, uses of " \
    "uninitialised values, bad frees, overlapping copies, bad buffers in system calls, and leaks.\v"

struct argp check_flag_parser(argp_parser_t parse, bool is_valgrind) {
    static struct argp_option all[COUNT_OF(own_flags) + OTHER_FLAGS + 1];
    memcpy(all, own_flags, sizeof own_flags);
    for (size_t i = 0; i < OTHER_FLAGS; i++)
        all[COUNT_OF(own_flags) + i] = (struct argp_option){
            other_flag_name(i), FIRST_FOREIGN_FLAG + (int)i, "VALUE", OPTION_HIDDEN, NULL, 0};
    return (struct argp){
        .options = all,
        .parser = parse,
        .args_doc = "[--] PROGRAM [ARGS...]",
        .doc = is_valgrind ? PURPOSE
                   "This is memtick. Under this name the defaults are Valgrind's, not those above: "
                   "--leak-check=summary --show-leak-kinds=definite,possible "
                   "--errors-for-leak-kinds=definite,possible --trace-children=no."
                           : PURPOSE
                   "The flags are Valgrind's, and are also read from .valgrindrc and VALGRIND_OPTS. "
                   "`memtick prepare --tool=check PROGRAM` translates ahead of time.\n\n"
                   "Example: memtick check --error-exitcode=1 -- ./unit-tests",
    };
}

const char *check_flag_name(int key) {
    for (size_t i = 0; i < COUNT_OF(own_flags); i++)
        if (own_flags[i].key == key)
            return own_flags[i].name;
    return "";
}

bool check_pass_over_flag(int key, const char *value) {
    size_t index = (size_t)key - FIRST_FOREIGN_FLAG;
    if (index >= COUNT_OF(foreign_flags))
        return index < OTHER_FLAGS;
    if (!foreign_flags[index].holds || strcmp(foreign_flags[index].holds, value) != 0)
        say("--%s=%s is not supported; going on without it", foreign_flags[index].name, value);
    return true;
}
