/*
 * Names for code and data, as they were at each moment of a run.
 *
 * Feed it every record and event in time order; of two threads' claims on one block, the later time wins.
 * A look-up answers for the moment reached so far, with a
 * handle: a small, dense integer that means the same for ever, whatever is unloaded or freed later. Handles
 * are cheap. Describing one reads symbols and DWARF, once, and can wait until the report.
 *
 * Use it from one thread at a time. It owns all that it returns, until names_destroy. Text comes from the
 * program's files as it is, so escape it on output.
 */
#pragma once

#include "debuginfo/source_frame.h"
#include "ir/architecture.h"
#include "memtick/memtick.h"

struct names;

struct names_options {
    bool debuginfod;               /* fetch missing debug files from $DEBUGINFOD_URLS */
    bool forgets_inherited_blocks; /* spares copying them at each fork, for a user that names no data */
};

struct names *names_create(const struct names_options *options); /* NULL for the defaults */
void names_destroy(struct names *names);

/* Both ignore what does not concern them, and withstand damaged input. Modules' names need only records. */
void names_record(struct names *names, const struct memtick_record *record);
void names_event(struct names *names, uint32_t thread, const struct memtick_event *event);

/* What could not be named and why, such as a binary rebuilt since the recording. NULL past the last.
 * Describing adds to them, so print them at the end. */
const char *names_warning(const struct names *names, size_t index);

const struct architecture *names_architecture(const struct names *names); /* the run's */

/* ---- Code ---- */

typedef uint32_t code_handle; /* never 0; the same for one instruction of one file, in any process */

/* Equal texts are the same pointer, so they can be compared and hashed as pointers. */
struct code_name {
    const char *module;                /* a path, "[vdso]", "[jit]" or "[anonymous]" */
    uint64_t address;                  /* as linked, for addr2line; the pc itself outside modules */
    const struct source_frame *frames; /* innermost first; all but the last were inlined */
    uint32_t frame_count;              /* at least 1 */
};

code_handle names_code_at(struct names *names, uint32_t space, uint64_t pc);
const struct code_name *names_describe_code(struct names *names, code_handle code);

/* For a caller that will describe all the code so far in the end. Each call may start a thread that prepares
 * for that. It is cheap when there is nothing new. */
void names_read_ahead(struct names *names);

/* The function of the last of those frames. Much cheaper, since a symbol spares it reading DWARF. */
const char *names_function(struct names *names, code_handle code);

/* Every name that the symbol table has for that function. The caller frees the stb_ds array. */
const char **names_aliases(struct names *names, code_handle code);

/* How far that code is into its function, and the line that opens the function. Each is 0 if not known. */
uint64_t names_offset_in_function(struct names *names, code_handle code, uint32_t *opening_line);

/* By the variables in scope there: "options.retries". NULL if none fits; else the caller frees it. */
char *names_describe_local(struct names *names, code_handle code, struct local_bytes bytes);

/* A counter that moves whenever a pc that was looked up may have a new handle. The pointer stays valid. */
const uint64_t *names_code_epoch(const struct names *names);

/* A handle for code that is known only by name, as in another tool's profile. It copies the texts. */
code_handle names_code_called(struct names *names, const char *module, struct source_frame frame);

/* ---- Call stacks ---- */

typedef uint32_t stack_handle; /* 0 is the empty stack */

stack_handle names_stack_push(struct names *names, stack_handle callers, code_handle code);
bool names_has_stack(const struct names *names, stack_handle stack); /* false for the empty one too */
code_handle names_stack_top(const struct names *names, stack_handle stack);
stack_handle names_stack_callers(const struct names *names, stack_handle stack);

/* ---- Data ---- */

typedef uint32_t object_handle; /* 0 is memory of which nothing is known */

enum object_kind {
    OBJECT_UNKNOWN,
    OBJECT_GLOBAL,  /* one variable */
    OBJECT_MODULE,  /* a section of a module, where no symbol covers it */
    OBJECT_HEAP,    /* all blocks allocated from one call stack */
    OBJECT_STACK,   /* one thread's */
    OBJECT_TLS,     /* one thread-local variable in all threads, or the rest of one thread's TLS */
    OBJECT_MAPPING, /* all mappings of one file, or anonymous ones made from one call stack */
};

struct data_place {
    object_handle object;
    enum object_kind kind;
    uint64_t start, size; /* this variable, block or mapping; offsets count from `start` */
    uint64_t sure_start,
        sure_size; /* around the address: the answer is the same there while the epochs stand */
};

struct object_name {
    enum object_kind kind;
    const char *name;          /* "stats", "heap block from make_tallies", "stack of thread 4711" */
    const char *module, *file; /* where it was defined or allocated; NULL if unknown */
    uint32_t line;
    stack_handle stack; /* that allocated or mapped it, or 0 */
    bool is_backing;    /* an allocator mapped it, to hand it out in parts */
};

/* Some tens of nanoseconds: call it for a miss, not for every access. */
struct data_place names_data_at(struct names *names, uint32_t space, uint64_t address);
const struct object_name *names_describe_object(struct names *names, object_handle object);

/* The number of the thread whose stack, or rest of TLS, the object is; or 0. */
uint32_t names_owner(const struct names *names, object_handle object);

/* An object that no address gives, for a caller that gathers those of ended threads. */
object_handle names_ended_stacks(struct names *names);

/* Counters that move whenever a place that was looked up may be wrong. The pointer stays valid. */
struct data_epochs {
    uint64_t blocks; /* concerns heap blocks, and whatever a new block may lie in */
    uint64_t layout; /* modules, mappings and threads */
};
const struct data_epochs *names_data_epochs(const struct names *names);

/* The innermost field or element that holds all `size` bytes at `offset`: "stats.hits" or "slots[3]". With
 * no type to go by, the object's name and "+24". */
const char *names_describe_part(struct names *names, object_handle object, uint64_t offset, uint64_t size);
