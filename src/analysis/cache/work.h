/* What some code did. */
#pragma once

#include <stdint.h>

struct work {
    uint64_t instructions, reads, writes;
};

static inline void work_add(struct work *sum, const struct work *more) {
    sum->instructions += more->instructions;
    sum->reads += more->reads;
    sum->writes += more->writes;
}

static inline uint64_t work_references(const struct work *work) {
    return work->instructions + work->reads + work->writes;
}

/* Work, and how long it takes a core: a tick for each instruction, and for each line of a string. */
struct timed_work {
    struct work work;
    uint64_t duration;
};
