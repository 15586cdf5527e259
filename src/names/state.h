/* The resolver's insides. Arrays are stb_ds's. */
#pragma once

#include "debuginfo/binary.h"
#include "format/heap_events.h"
#include "names/allocations.h"
#include "names/names.h"
#include "names/ranges.h"

struct space {
    struct ranges modules;  /* item: a binary; origin: its bias */
    struct ranges mappings; /* item: a mapping */
    struct ranges stacks;   /* item: a thread */
    struct ranges tls;      /* item: a thread; origin: its thread pointer */
    struct ranges jit;      /* item: a JIT symbol */
    struct blocks heap, pool;
    struct int_map heap_members; /* from one of an allocator's heaps to an stb_ds array */
    struct binary *executable;
    uint32_t *free_mappings; /* items that can be used again */
    struct mapping *mapping_table;
    struct range first_stack;     /* at most; the kernel does not say how far it has grown */
    uint64_t first_tls, tls_size; /* its thread pointer; the size is found at first need */
    uint8_t *jit_unparsed[2];     /* by enum jit_format */
    enum { JITDUMP_HEADER, JITDUMP_RECORDS, JITDUMP_DAMAGED } jitdump_stage;
    struct jit_line *jit_lines; /* for the next symbol */
    uint64_t jit_line_bias;
    bool has_ended;
};

struct mapping {
    struct block block;
    const char *path;
    uint64_t bytes_left;
};

struct frame {
    uint64_t pc;
    uint64_t epoch; /* in which `code` was looked up */
    uint32_t caller;
    code_handle code;
    stack_handle stack; /* 0 until it is used */
};

struct thread {
    uint32_t index, number, tid;
    struct space *space;
    struct frame *frames; /* by ID */
    uint64_t stack_pointer, thread_pointer;
    struct block resized[2]; /* by kind, between EVENT_RESIZE and EVENT_RESIZED; start 0 for none */
};

struct jit_line {
    uint64_t address;
    const char *file;
    uint32_t line;
};

struct jit_symbol {
    const char *name;
    uint64_t start;
    struct jit_line *lines;
};

struct code {
    uint64_t address;
    struct binary *binary;
    uint32_t jit_symbol; /* index + 1 */
    struct code_name *name;
};

struct stack_node {
    stack_handle callers;
    code_handle code;
    object_handle heap_object; /* 0 until a block from this stack is looked up */
};

struct object {
    enum object_kind kind;
    stack_handle stack;
    uint32_t tid, thread;
    bool is_backing;
    const char *path;
    struct binary *binary;
    const struct symbol *symbol;
    struct object_name *name;
};

/* What names_data_at found where there was no block. Its sure range leaves blocks aside. */
struct known_place {
    struct data_place place;
    const struct space *space;
    uint64_t layout_epoch;
    uint64_t blockless_epoch; /* of the blocks, when none was seen in its sure range */
};

enum { KNOWN_PLACES = 256, KNOWN_PAGES = 8192 };

struct names {
    const struct architecture *architecture;
    struct names_options options;
    struct block_observer *observer;
    const char *const *wrappers;
    struct texts texts;
    const char **warnings;
    uint64_t code_epoch;
    struct data_epochs data_epochs;
    struct known_place known_places[KNOWN_PLACES], known_pages[KNOWN_PAGES];

    struct binary **binaries;
    struct space **spaces;
    struct thread **threads;
    struct jit_symbol *jit_symbols;
    struct code *codes;
    struct stack_node *stacks;
    struct object *objects;
    struct binary **to_read_ahead, *being_read;
    size_t foreseen_codes;
    struct int_map binary_by_hash, space_by_number, thread_by_number; /* to index + 1, or to a pointer */
    struct int_map code_in_binary, code_in_jit, code_elsewhere, stack_by_top, object_by_key;
};

/* NULL for a space that has ended or never began. */
static inline struct space *space_of(const struct names *names, uint32_t number) {
    struct space *space = (struct space *)int_map_get(&names->space_by_number, number);
    return space && !space->has_ended ? space : NULL;
}

/* names.c */
void names_warn(struct names *names, char *text); /* takes the text */
void warn_if_unusable(struct names *names, struct binary *binary);

/* code.c */
void define_frames(struct thread *thread, const struct event_frame *frames, size_t count);
stack_handle resolve_stack(struct names *names, struct thread *thread, uint32_t id);
void forget_code(struct names *names, struct ranges *code, uint64_t start, uint64_t end);

/* allocations.c */
void on_allocate(struct names *names, struct thread *thread, uint64_t tsc,
                 const struct event_allocate *event);
void on_free(struct names *names, struct space *space, uint64_t tsc, uint64_t address);
void on_resize(struct names *names, struct thread *thread, uint64_t tsc, uint64_t address);
void on_resized(struct names *names, struct thread *thread, uint64_t tsc, const struct event_allocate *event);
void abandon_resizes(struct names *names, struct thread *thread);
void clear_pool(struct names *names, struct space *space, uint64_t start, uint64_t size);
void on_heap_member(struct space *space, const struct event_member *event);
void on_heap_end(struct names *names, struct space *space, uint64_t tsc, const struct event_heap_end *event);
void inherit_blocks(struct space *child, const struct space *parent);
void leak_blocks(struct names *names, struct space *space);
void announce_birth(struct names *names, struct block *block, const struct block *replaced);
void announce_end(struct names *names, const struct block *block, enum block_end end);

/* mappings.c */
void on_map(struct names *names, struct thread *thread, uint64_t tsc, const struct event_map *event,
            size_t size);
void on_unmap(struct names *names, struct space *space, uint64_t start, uint64_t size);
void on_remap(struct names *names, struct thread *thread, uint64_t tsc, const struct event_remap *event);
void inherit_mappings(struct space *child, const struct space *parent);
void leak_mappings(struct names *names, struct space *space);

/* jit.c */
void on_jit_bytes(struct names *names, struct space *space, const struct event_jit_bytes *event);

/* data.c */
void add_thread_areas(struct thread *thread);
void remove_thread_areas(struct thread *thread);
