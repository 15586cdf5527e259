/* A fresh working directory for a test, and shell commands in it. */
#pragma once

#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define shell(...)                                        \
    do {                                                  \
        char command_[4096];                              \
        snprintf(command_, sizeof command_, __VA_ARGS__); \
        if (system(command_) != 0)                        \
            fail_msg("failed: %s", command_);             \
    } while (0)

static inline int enter_scratch(void **state) {
    char path[] = "/tmp/memtick-test-XXXXXX";
    return !mkdtemp(path) || chdir(path) != 0;
}

static inline int leave_scratch(void **state) {
    char path[64];
    if (!getcwd(path, sizeof path) || chdir("/") != 0)
        return 1;
    shell("rm -rf '%s'", path);
    return 0;
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
