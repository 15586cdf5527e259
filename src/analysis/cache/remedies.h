/* What the user can change to be rid of a finding. */
#pragma once

#include "analysis/cache/findings.h"

struct remedy {
    const char *library; /* "malloc" or a file's name, if the data is that library's own; or NULL */
    char *text;          /* the caller frees it */
};

/* `uses` are finding_uses's. */
struct remedy remedy_for(const struct finding *finding, const struct line_use *uses, struct names *names,
                         uint32_t line_size);

/* The field or element that holds all of the use's bytes, or else the first of several. */
const char *name_of_part(struct names *names, const struct line_use *use, uint32_t line_size);

/* The bytes that a bit of a mask stands for. */
static inline uint32_t mask_grain(uint32_t line_size) {
    return line_size > 64 ? line_size / 64 : 1;
}
