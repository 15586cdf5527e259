#include "analysis/check/coverage.h"

#include "base/memory.h"

#include <stdlib.h>

struct coverage *coverage_create(uint32_t pid, const char *program) {
    struct coverage *coverage = allocate(1, sizeof *coverage);
    *coverage = (struct coverage){pid, format_text("%s", program), .is_checked = true};
    return coverage;
}

void coverage_destroy(struct coverage *coverage) {
    if (!coverage)
        return;
    free(coverage->program);
    free(coverage->reason);
    free(coverage);
}

void coverage_explain(struct coverage *coverage, char *reason) {
    if (coverage->reason)
        free(reason);
    else
        coverage->reason = reason;
}

void coverage_give_up(struct coverage *coverage, char *reason) {
    coverage->is_checked = false;
    coverage_explain(coverage, reason);
}
