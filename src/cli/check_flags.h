/* The flags of `memtick check`, which are Valgrind's. */
#pragma once

#include "check/options.h"

struct check_request {
    struct check_options options;
    const char *json;
};

/* Exits on bad usage. */
void check_parse_flags(int argc, char **argv, struct check_request *request);
