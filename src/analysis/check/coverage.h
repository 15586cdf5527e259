/* How far one program of a run was checked. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct coverage {
    uint32_t pid;
    char *program;
    bool is_checked;
    bool is_searched; /* for leaks, at its end */
    bool is_skipped;  /* as the user asked */
    bool has_failed;  /* the checker, in it */
    char *reason;     /* for any shortfall; or NULL */
};

struct coverage *coverage_create(uint32_t pid, const char *program);
void coverage_destroy(struct coverage *coverage);

/* Both take the text over. The first reason stands. */
void coverage_explain(struct coverage *coverage, char *reason);
void coverage_give_up(struct coverage *coverage, char *reason);
