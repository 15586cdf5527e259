/* Each step of a run stores to a word of its own, and says where, so that a test can find it in the trace. */
#pragma once

#include <stdio.h>

#define MARK(step)                                  \
    do {                                            \
        static volatile long word;                  \
        word = 1;                                   \
        dprintf(1, "%s %p\n", step, (void *)&word); \
    } while (0)
