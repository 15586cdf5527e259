/* The names and the help of the flags of `memtick check`. */
#pragma once

#include <argp.h>
#include <stdbool.h>

enum check_flag {
    FLAG_JSON = 256,
    FLAG_ERROR_EXIT_CODE,
    FLAG_EXIT_ON_FIRST_ERROR,
    FLAG_TRACE_CHILDREN,
    FLAG_SKIP_CHILDREN,
    FLAG_SKIP_BY_ARGUMENT,
    FLAG_SILENT_AFTER_FORK,
    FLAG_TOOL,
    FLAG_LEAK_CHECK,
    FLAG_SHOW_LEAK_KINDS,
    FLAG_ERRORS_FOR_LEAK_KINDS,
    FLAG_SHOW_REACHABLE,
    FLAG_SHOW_POSSIBLY_LOST,
    FLAG_HEURISTICS,
    FLAG_LIBC_FREERES,
    FLAG_CXX_FREERES,
    FLAG_LOG_FILE,
    FLAG_LOG_FD,
    FLAG_LOG_SOCKET,
    FLAG_XML_SOCKET,
    FLAG_XML,
    FLAG_XML_FILE,
    FLAG_XML_FD,
    FLAG_XML_COMMENT,
    FLAG_NUM_CALLERS,
    FLAG_SUPPRESSIONS,
    FLAG_GEN_SUPPRESSIONS,
    FLAG_SHOW_ERROR_LIST,
    FLAG_ERROR_MARKERS,
    FLAG_SHOW_BELOW_MAIN,
    FLAG_DEMANGLE,
    FLAG_FREELIST_VOLUME,
    FLAG_RED_ZONE,
    FLAG_ALIGNMENT,
    FLAG_MALLOC_FILL,
    FLAG_FREE_FILL,
    FLAG_PARTIAL_LOADS,
    FLAG_MISMATCHED_FREES,
    FLAG_FULL_PATH,
    FLAG_SYNONYMS,
    FLAG_BELOW_STACK,
    FLAG_STACK_SIZE,
    FLAG_ZERO_RESIZE_FREES,
    FLAG_SHOW_ZERO_RESIZE,
    FLAG_UNDEFINED_ERRORS,
    FLAG_TRACK_ORIGINS,
    FLAG_STOPPING_ERROR,
    FLAG_VERSION,
    FIRST_FOREIGN_FLAG
};

struct argp check_flag_parser(argp_parser_t parse, bool is_valgrind);
const char *check_flag_name(int key);

/* True for one of Valgrind's other flags, which it names on stderr unless the value asks for what is so
 * anyway. */
bool check_pass_over_flag(int key, const char *value);
