/* A translated unit as it lies in memory: this header, code, then its tables. Offsets count from the header.
 */
#pragma once

#include "native/context.h"
#include "native/cpu.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each combination has its own images. Code that neither logs nor counts leaves the cursor where it is, so
 * with no bits at all it can run between logging units. */
enum mode {
    MODE_LOGGING = 1,
    MODE_QUIET =
        2, /* for outside windows: the cursor is in the channel, where the supervisor can set the limit */
    MODE_EXACT_TIME = 4,  /* a stamp for each access */
    MODE_REFERENCE = 8,   /* derives nothing */
    MODE_COUNTED = 16,    /* counts instructions in CONTEXT_INSTRUCTIONS or, if quiet, by moving the cursor */
    MODE_SYNC_STACK = 32, /* entries log the stack pointer, which unlogged code may have moved */
    MODE_ANONYMOUS = 64,  /* runs at any distance from its source, and is never stored */
    MODE_CHECKED = 128,   /* each block first compares its source, which may change at any time */
    MODE_SHADOW = 256,    /* checks accesses against the heap checker's shadow; the cursor is always parked */
    MODE_ON_STACK = 512,  /* with MODE_CHECKED: even a store to the stack may change the source */
    MODE_DEFINEDNESS = 1024, /* with MODE_SHADOW: follows undefined bits too */
    MODE_STEPWISE = 2048, /* likewise: see abi/shadow.h. Such units share an image with the ordinary ones */
};

static inline bool counts_by_cursor(uint32_t mode) {
    return (mode & MODE_QUIET) && (mode & MODE_COUNTED);
}

/* Such code needs a poll only to hear of signals and the like. Its entries have none: to get its attention,
 * the runtime also sends every indirect branch to a table that misses. */
static inline bool keeps_cursor_still(uint32_t mode) {
    return !(mode & (MODE_LOGGING | MODE_COUNTED));
}

/* From GATE_LINK on, the index is into the unit's targets, which give the pc to go on at. */
enum gate_reason {
    GATE_LINK = GATE_POLL_AT_BLOCK + 1, /* first use of a direct branch to another unit */
    GATE_SYSCALL,
    GATE_EMULATE,
    GATE_THREAD_POINTER, /* that, or the second base, was written */
    GATE_ANNOTATION,     /* a marker of memtick/annotate.h was passed */
    GATE_SEQUENCE,       /* a restartable sequence may start here */
    GATE_STALE,          /* MODE_CHECKED: the source has changed */
};

/* Between two polls, translated code moves the cursor by less than this. */
enum { UNPOLLED_LOG_LIMIT = 60 << 10 };

struct unit_header {
    uint32_t checksum; /* of the rest, in a stored unit: see abi/image.h */
    uint32_t size;
    int64_t origin; /* pcs count from it; itself counted from this header, unless anonymous */
    int32_t data;   /* struct unit_data */
    uint32_t entries, entry_count;
    uint32_t targets, target_count; /* int32_t pcs */
    uint32_t sites, site_count;     /* by rising code offset */
    uint32_t resolvers;             /* RESOLVER_SIZE bytes of code for each target */
    uint32_t descriptor, descriptor_size;
    uint32_t source, source_size; /* anonymous: a copy of the code from the origin on */
    uint32_t mode : 31;
    uint32_t spares_red_zone : 1; /* MODE_SHADOW: it keeps nothing below the stack pointer */
    uint32_t state_components;    /* if not 0, valid only where saved_state_components() gives the same */
};

enum { RESOLVER_SIZE = 10, UNIT_ALIGNMENT = 128 };

struct unit_entry {
    int32_t pc;
    uint32_t next;      /* in the chain of whichever index holds the unit */
    uint32_t offset;    /* of this struct */
    uint32_t verify;    /* for the lookup table: checks the target, then goes on at `direct` */
    uint32_t direct;    /* for links */
    uint32_t past_poll; /* for the runtime */
    uint32_t block;     /* the block's own code */
};

/* Private to a process, and zero until the unit is bound. */
struct unit_data {
    uint32_t first_entry_twice; /* as the log wants it */
    uint32_t state;             /* the runtime's */
    uint64_t links[];           /* one for each target, unless anonymous */
};

enum site_state {
    SITE_CURSOR_PARKED = 1,     /* and its register holds the program's value */
    SITE_SAVED_PAST_CURSOR = 2, /* the register that branches borrow is `detail` bytes past the cursor */
    SITE_SCRATCH = 4,           /* register `reg` is in CONTEXT_SPILL_SCRATCH */
    SITE_STRING = 8,      /* may have partly run: register `reg` belongs `detail` bytes into the record */
    SITE_GATHER = 16,     /* likewise; mask register `reg` tells what is left of the mask at `detail` */
    SITE_LAST_STAMP = 32, /* the record ends with a stamp that has yet to be written */
    SITE_AFTER_TRAP = 64, /* reached once the instruction has run; the next one may start here too */
    SITE_CURSOR_BORROWED = 128, /* the cursor is parked, and its register holds something of memtick's */
};

/* In a gather's `reg`, above the number: 0 for a mask register, else log2 of the mask's size in bytes. */
enum { SITE_MASK_SHIFT = 5 };

/* An instruction that can fault, and how to get the program's state back when it does. */
struct unit_site {
    uint32_t code : 24;
    uint32_t completed : 8; /* instructions of the block, for the cut */
    int32_t pc;
    uint16_t advance; /* how far the cursor is past the record's start */
    uint16_t size;    /* of the record, once cut */
    uint16_t detail;
    uint8_t state;
    uint8_t reg;
};

_Static_assert(offsetof(struct unit_header, entries) == UNIT_ENTRIES, "known to assembly");
_Static_assert(sizeof(struct unit_entry) == ENTRY_SIZE, "known to assembly");
_Static_assert(offsetof(struct unit_entry, past_poll) == ENTRY_PAST_POLL, "known to assembly");
_Static_assert(offsetof(struct unit_entry, block) == ENTRY_BLOCK, "known to assembly");

static inline const void *unit_part(const struct unit_header *unit, uint32_t offset) {
    return (const uint8_t *)unit + offset;
}

static inline const struct unit_header *unit_of_entry(const struct unit_entry *entry) {
    return (const struct unit_header *)((const uint8_t *)entry - entry->offset);
}
