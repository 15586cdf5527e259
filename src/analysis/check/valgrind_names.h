/* What Valgrind, from 3.19 to 3.27, calls frames and parameters in its suppressions. */
#pragma once

#include "analysis/check/finding.h"

/* Where Valgrind has the functions that it stands in for. People's files name it. */
#define VALGRIND_PRELOAD "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so"

/* Whether a pattern for fnmatch fits any name that the frame has, here or there. */
bool frame_is_called(const struct frame *frame, const char *glob);

/* The stack as Valgrind may see it: one replacement may call another, and frames go on below main. An stb_ds
 * array, or NULL if `is_nested` makes no difference. */
struct frame *valgrinds_stack(const struct frame *stack, bool is_nested);

/* The lines that match the frame in every version, or NULL if they are simply its own. */
const char *portable_pattern(const struct frame *frame);

bool is_same_parameter(const char *written, const char *found);
