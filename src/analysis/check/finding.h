/* One error or leak, with names, as every kind of report needs it. */
#pragma once

#include "abi/check.h"

#include <stddef.h>

#define BELOW_MAIN "(below main)" /* stands for the C library's start-up code */

#define VARIABLE_REMARK "It was read from "

/* The texts belong to the `struct code_map` that made it. */
struct frame {
    uint64_t pc;
    const char *function; /* for people */
    const char *symbol;   /* for suppressions: mangled; NULL if the function has no name */
    const char *aliases;  /* its other names, each ending in a newline; or NULL */
    const char *module, *file;
    uint32_t line;
    bool is_inlined;
    bool is_replacement; /* the checker's own malloc, memcpy and so on */
};

/* A line that explains an address, and the stack (an stb_ds array) that goes with it. */
struct remark {
    char *text;
    struct frame *stack;
};

struct finding {
    enum check_message_kind kind;
    enum leak_kind leak;
    uint32_t number; /* within the run */
    uint32_t pid, tid;
    uint32_t thread; /* from 1, within its process */
    uint64_t count;  /* of times that it happened */
    uint64_t address, size;
    uint64_t blocks, indirect_bytes; /* of a leak, whose own bytes are `size` */
    uint64_t leak_key;               /* the same in each search of one process */
    bool is_write, is_error;
    struct check_block block;
    char *headline;
    char *parameter; /* of a system call or an allocator: "write(buf)" */
    struct frame *stack;
    struct remark freed, allocated; /* either may lack text */
    enum origin_kind origin_kind;
    struct remark origin;
    char *variable; /* that was uninitialised, or the member of it; NULL if unknown */
    const struct suppression *suppressed_by;
};

struct code_map;

/* The message has been through check_message_clean. A leak's headline waits for finding_number_leak. */
struct finding *finding_create(const struct check_message *message, struct code_map *code, uint32_t space,
                               uint32_t thread);
void finding_number_leak(struct finding *finding, size_t record, size_t records);
void finding_destroy(struct finding *finding);

/* "invalid-read", "use-after-free" and so on. */
const char *finding_kind_name(const struct finding *finding);

/* For a program with operators of its own. Where one was inlined, only the debug information shows it. */
bool is_sure_mismatch(const struct finding *finding);

/* Whether two findings are one mistake in the source, in whichever process. */
bool finding_repeats(const struct finding *one, const struct finding *other);
uint64_t finding_hash(const struct finding *finding);

/* Brings a message, which the program could have overwritten, within its limits. False if it is none. */
bool check_message_clean(struct check_message *message);
