/* The flags of `memtick check`, which are Valgrind's. */
#pragma once

#include "analysis/check/options.h"

enum { VALGRIND_FAILURE = 1 }; /* how Valgrind exits on bad usage */

struct check_request {
    struct check_options options;
    const char *json, *allocator_soname;
};

/* Exits on bad usage. */
void check_parse_flags(int argc, char **argv, bool is_valgrind, struct check_request *request);
