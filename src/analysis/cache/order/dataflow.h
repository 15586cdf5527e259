/* What a short run of instructions does with a value from memory. A trace has no values, so this is how the
 * order of threads tells a wait from an update, and a lock from a counter. */
#pragma once

#include "ir/architecture.h"

enum { WINDOW_BEFORE = 48, WINDOW_AFTER = 96 };

/* Instructions in the order in which they ran. */
struct instruction_window {
    const struct architecture *architecture;
    const struct memtick_instruction *instructions[WINDOW_BEFORE + WINDOW_AFTER];
    size_t count;
    size_t subject;                               /* the one that loads the value */
    const struct memtick_instruction *store_back; /* is known to write the same address; or NULL */
};

/* What an atomic instruction does to its word. */
enum atomic_operation {
    ATOMIC_OTHER,
    ATOMIC_ADD,
    ATOMIC_SUBTRACT,
    ATOMIC_ADD_REAL, /* a floating-point number */
    ATOMIC_SET,      /* as in taking a lock */
    ATOMIC_CLEAR,    /* as in releasing one */
    ATOMIC_EXCHANGE, /* for a value that is not known */
};

/* Of a compare-and-swap, this concerns the value that it expects. */
struct value_use {
    enum atomic_operation operation;
    bool decides : 1;         /* a branch depends on the value */
    bool tests_equality : 1;  /* such a branch tests for equality */
    bool tests_zero : 1;      /* it compares the unchanged value with zero */
    bool escapes : 1;         /* it becomes an address, or is returned or stored elsewhere */
    bool feeds_swap : 1;      /* a compare-and-swap expects it */
    bool precedes_swap : 1;   /* a compare-and-swap of the same word follows soon */
    bool precedes_update : 1; /* some atomic instruction follows */
    bool is_stored_back : 1;
    bool is_always_stored_back : 1; /* it is stored back before any branch */
    bool survives : 1;              /* it is still held somewhere at the window's end */
};

struct value_use follow_value(const struct instruction_window *window);

/* Whether one round of a loop leaves a register or a stack slot for the next to go on from. */
bool loop_has_state(const struct instruction_window *round);
