/* Where generated decoders put what they decode, and the registers that all of them keep to. */
#pragma once

#include "arch/x86_64/assembler.h"
#include "trace/read/decoder.h"
#include "trace/read/jit.h"
#include "trace/read/plugin.h"

/* RAX and RCX are scratch. RBX, RBP, RDI and R15 are the backend's. All else must be left as it is. */
#define LOG RSI
#define BIAS R8
#define SHORTCUTS R11
#define INSTRUCTIONS R12
#define DECODER R14

/* DECODER points here, so that every general register is within a byte's reach. */
enum { ANCHOR = 128 };
#define FIELD(member) at(DECODER, (int32_t)offsetof(struct decoder, member) - ANCHOR)

/* An exit path that is larger is left to the interpreter. Below, an exit path of several fragments counts as
 * one. */
enum { FRAGMENT_ACTION_LIMIT = 256 };

/* No backend emits more for a fragment, to either place. */
enum { FRAGMENT_CODE_LIMIT = 256 * FRAGMENT_ACTION_LIMIT };

/* A fragment adds less than this to what any counter lags by. */
enum { LAG_LIMIT = 1 << 30 };

/* Registers that count: the log's position, the instructions, and up to two of the backend's. */
enum counter { COUNTER_LOG, COUNTER_INSTRUCTIONS, COUNTER_FIRST_OWN, COUNTER_SECOND_OWN, COUNTERS };

/* Generated code puts off adding to the counters. This is how far each is behind its true value. */
struct lag {
    int32_t of[COUNTERS];
};

/* A block's generated code: see compile.c. */
struct chain {
    const uint8_t *gate;           /* the way in from the interpreter, with no lag */
    uint8_t *code, *give_up, *end; /* with the lag below */
    struct lag lag;
    unsigned unchecked_fragments; /* at most, on any way in */
    const struct fragment *first_fragment,
        *first_source; /* that were compiled: out of it, and into it, or NULL */
};

struct emitters {
    struct plugin *plugin;     /* NULL for batches */
    struct buffer main, stubs; /* the second is for what seldom runs */
    struct lag lag;            /* at the main one's position */
};

/* Sites in a row whose addresses are at fixed distances from one place. */
struct access_run {
    const struct fragment *fragment;
    uint32_t first_site, count;
    struct location place; /* with no offset; it uses RAX or RCX only if `count` is 1 */
    int32_t offsets[FRAGMENT_SITE_LIMIT];
};

struct backend {
    /* Whether the fragment, with any elements, can be compiled yet. NULL if any can. */
    bool (*takes)(const struct fragment *fragment);
    /* Called once for each direction: LOAD fills the backend's registers, and STORE puts them back. */
    void (*emit_transfer)(struct plugin *plugin, struct emitters *out, enum opcode direction);
    /* For a fragment that has a step, before its accesses and after them. Either may be NULL. */
    void (*emit_step_begin)(struct plugin *plugin, struct emitters *out, const struct fragment *fragment,
                            const struct chain *chain);
    void (*emit_step_end)(struct plugin *plugin, struct emitters *out, const struct fragment *fragment);
    /* A block's fragments may count on what its first source left behind. The first tells whether this
     * source, which may be NULL, leaves less. If so, the second makes up for it, once some fragment is sure
     * to follow. Both may be NULL. */
    bool (*needs_arrival)(struct plugin *plugin, const struct chain *chain, const struct fragment *source);
    void (*emit_arrival)(struct plugin *plugin, struct emitters *out, const struct chain *chain);
    void (*emit_accesses)(struct plugin *plugin, struct emitters *out, const struct access_run *run);
    /* For a vector whose elements, of 1, 2, 4 or 8 bytes, lie in a row from the address in RAX. RDX has a bit
     * for each that is accessed, and may be changed. */
    void (*emit_elements)(struct plugin *plugin, struct emitters *out, const struct elements *elements);
    /* Generates what it does at each stamp that it runs through, with RAX and RCX but not the flags. Or NULL.
     */
    void (*emit_at_stamp)(const struct plugin *plugin, struct buffer *out);
    /* For one that keeps each access: how many more bytes of log generated code may read. Or NULL. */
    ptrdiff_t (*log_room)(const struct plugin *plugin);
    unsigned counters[2];
    /* Those of its registers that it has no use for, up to a NO_REGISTER. */
    unsigned spare[3];
    /* Whether it leaves the vector registers from 6 on alone. More of the log's registers then live there: a
     * load of what was just stored has to wait for the addresses of all the backend's stores between. */
    bool spares_vectors;
};

/* Fills the decoder's batch. The second tells how many bytes of log the batch surely has room for. */
extern const struct backend batch_backend;
ptrdiff_t batch_room(const struct decoder *decoder);

/* Returns the register that has it: RAX, unless another has already. */
unsigned emit_address_of(struct buffer *out, const struct access_run *run, uint32_t index);

/* For any backend that keeps each access. With the first in each fragment, it has room for as many bytes of
 * log as the second says. */
void emit_charge_for_sites(struct buffer *out, const struct fragment *fragment);
ptrdiff_t log_room_for(ptrdiff_t sites);
