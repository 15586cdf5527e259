/* Where the program's code is, and where its translations are. Unless noted, calls need the process's lock.
 */
#pragma once

#include "engine/runtime/frame_rules.h"
#include "engine/runtime/ranges.h"
#include "engine/runtime/runtime.h"

#include <elf.h>

/* One image of a module, as this process has it mapped. */
struct arena {
    bool is_open;
    int32_t image;
    struct image_layout layout;
    const uint8_t *file;
    uint64_t size;   /* as far as the file is known to reach */
    uint64_t filled; /* the private data has its pages up to this address */
};

struct module {
    struct module *next;
    size_t mapped_size; /* of this struct */
    int32_t number;     /* the supervisor's */
    uint64_t device, inode, bias;
    struct range span, code, data; /* the last holds its writable segments */
    uint64_t gap;                  /* between it and its images */
    uint64_t dynamic;              /* PT_DYNAMIC's address, or 0 */
    uint64_t frame_header;         /* PT_GNU_EH_FRAME's address, or 0 */
    uint64_t frames;               /* .eh_frame's */
    struct frame_bookmark frame_bookmark;
    struct frame_index frame_index; /* made when a stack first leads here */
    bool is_chosen;
    bool is_altered; /* its code may differ from the file, and so runs as anonymous code */
    struct arena arenas[IMAGE_ARENAS];
    uint32_t hook_count;
    struct hook hooks[]; /* by address */
};

/* The values of `code_map`, where they are not a struct module. */
enum { CODE_ANONYMOUS = 1, CODE_CHANGEABLE = 2 };

extern struct range_map code_map;

static inline struct module *module_of(const struct range_value *range) {
    return range && range->value > CODE_CHANGEABLE ? (struct module *)range->value : NULL;
}

/* elf.c: no lock needed */
enum { SEGMENT_LIMIT = 64 };
struct elf_headers {
    Elf64_Ehdr file;
    Elf64_Phdr segments[SEGMENT_LIMIT];
    struct range span, code; /* link-time */
};
bool read_elf_headers(int fd, struct elf_headers *headers);
bool parse_elf_headers(const void *bytes, size_t size, struct elf_headers *headers);
const Elf64_Phdr *find_segment(const struct elf_headers *headers, uint32_t type);

/* modules.c */
extern struct module *modules;
uint64_t room_for_arenas(uint64_t span); /* no lock needed */
/* With no descriptor, the module is taken from memory. NULL if the supervisor cannot read it. */
struct module *load_module(struct thread *thread, int fd, uint64_t path, const struct elf_headers *headers,
                           uint64_t bias);
void unload_module(struct thread *thread, struct module *module);
void alter_module(struct module *module);
struct module *module_at(uint64_t address);
bool was_arena(uint64_t address);

/* stored.c */
enum { UNIT_BOUND = 0xb0d0b0d0 }; /* in unit_data.state; no link's upper half looks like it */
enum translate_reply find_stored_entry(struct thread *thread, struct module *module,
                                       const struct unit_entry **entry);
const struct unit_header *stored_unit_at(uint64_t address);
void reset_links(const struct unit_header *unit);
void number_entries(struct thread *thread, const struct unit_header *unit, struct binding binding);

/* anonymous.c */
enum translate_reply find_anonymous_entry(struct thread *thread, uint32_t mode, struct range bounds,
                                          const struct unit_entry **entry);
const struct unit_header *anonymous_unit_at(uint64_t address);
void withdraw_anonymous(uint64_t start, uint64_t end);
extern uint64_t cache_epoch;

/* tables.c */
enum table_kind { TABLE_QUIET, TABLE_LOGGING, TABLE_STEPWISE, TABLE_WATCH, TABLE_KINDS };
enum { TABLE_SLOTS = 1 << 16 };
extern uint64_t *tables[TABLE_KINDS];
uint64_t *make_table(enum table_kind kind); /* takes the lock itself */
/* Forgets every entry for the addresses in `source` that lies in `translations`. */
void withdraw_entries(struct range source, struct range translations);

/* lookup.c: takes the lock itself. NULL if the thread's state has changed instead, as by a fault. */
const struct found_entry *find_entry(struct thread *thread);
void link_unit(const struct unit_header *unit, uint32_t target, const struct found_entry *found);

static inline uint64_t *table_slot(enum table_kind kind, uint64_t pc) {
    uint64_t *table = __atomic_load_n(&tables[kind], __ATOMIC_ACQUIRE);
    return (table ? table : make_table(kind)) + pc % TABLE_SLOTS;
}

/* As the context wants it. */
static inline uint64_t table_for(enum table_kind kind) {
    return (uint64_t)table_slot(kind, 0) / sizeof(uint64_t);
}

static inline struct unit_data *data_of(const struct unit_header *unit) {
    return (struct unit_data *)((uint64_t)unit + (uint64_t)(int64_t)unit->data);
}

static inline uint64_t pc_of(const struct unit_header *unit, int32_t pc) {
    return (unit->mode & MODE_ANONYMOUS ? 0 : (uint64_t)unit) + (uint64_t)(unit->origin + pc);
}

static inline uint64_t code_of(const struct unit_entry *entry, uint32_t offset) {
    return (uint64_t)unit_of_entry(entry) + offset;
}
