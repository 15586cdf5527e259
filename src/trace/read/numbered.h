/* stb arrays of pointers, indexed by numbers that come from a file: dense, but for lost chunks. */
#pragma once

#include "base/arrays.h"

#include <stdbool.h>

enum { NUMBER_LIMIT = 1 << 27, NUMBER_LEAP_LIMIT = 1 << 20 };

#define NUMBERED_AT(array, number) ((number) < arrlenu(array) ? (array)[number] : NULL)

/* False if the number is taken, or too far beyond those seen. */
#define NUMBERED_MAKE_ROOM(array, number)                                                        \
    __extension__({                                                                              \
        bool is_near = (number) < NUMBER_LIMIT && (number) < arrlenu(array) + NUMBER_LEAP_LIMIT; \
        if (is_near)                                                                             \
            extend_to(array, number);                                                            \
        is_near && !(array)[number];                                                             \
    })
