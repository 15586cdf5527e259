/* Where generated decoders put what they decode, and the registers that all of them keep to. */
#pragma once

#include "arch/x86_64/x64.h"
#include "trace/read/decoder.h"

/* RAX and RCX are scratch. RBX, RBP, RDI and R15 are the outlet's. All else must be left as it is. */
#define LOG RSI
#define BIAS R8
#define SHORTCUTS R11
#define INSTRUCTIONS R12
#define DECODER R14

/* DECODER points here, so that every register is within a byte's reach. */
enum { ANCHOR = 64 };
#define FIELD(member) in_memory(DECODER, (int32_t)offsetof(struct decoder, member) - ANCHOR)

/* A route that is larger is left to the interpreter. Below, a route of several legs counts as one. */
enum { LEG_ACTION_LIMIT = 256, LEG_LOG_LIMIT = 160, LEG_SITE_LIMIT = 128 };

/* No outlet emits more for a leg, to either place. */
enum { LEG_CODE_LIMIT = 256 * LEG_ACTION_LIMIT };

/* Generated code follows at most so many legs after it has last compared LOG with `log_limit`. */
enum { UNCHECKED_LEGS = 8 };

/* A route gives a step for each leg, and for each element, which counts as a site. */
enum { UNCHECKED_STEPS = UNCHECKED_LEGS * (1 + LEG_LOG_LIMIT / 8 + LEG_SITE_LIMIT) };

/* Between blocks, counters may lag by so much. A leg adds less than the second to any. */
enum { LOG_DEBT_LIMIT = 96, DEBT_LIMIT = 1 << 30 };

struct emitters {
    struct emitter main, stubs; /* the second is for what seldom runs */
    struct debts debts;         /* at the main one's position */
};

/* Sites in a row whose addresses are at fixed distances from one place. */
struct access_run {
    const struct leg *leg;
    uint32_t first_site, count;
    struct operand place; /* with no offset; it uses RAX or RCX only if `count` is 1 */
    int32_t offsets[LEG_SITE_LIMIT];
};

struct outlet {
    /* Whether the leg, with any elements, can be compiled yet. NULL if any can. */
    bool (*takes)(const struct leg *leg);
    /* Called once for each direction: LOAD fills the outlet's registers, and STORE puts them back. */
    void (*emit_transfer)(struct outlet *outlet, struct emitters *out, enum opcode direction);
    /* For a leg that has a step, before its accesses and after them. Either may be NULL. */
    void (*emit_step_begin)(struct outlet *outlet, struct emitters *out, const struct leg *leg,
                            const struct chain *chain);
    void (*emit_step_end)(struct outlet *outlet, struct emitters *out, const struct leg *leg);
    /* A block's legs may count on what its first source left behind. The first tells whether this source,
     * which may be NULL, leaves less. If so, the second makes up for it, once some leg is sure to follow.
     * Both may be NULL. */
    bool (*needs_arrival)(struct outlet *outlet, const struct chain *chain, const struct leg *source);
    void (*emit_arrival)(struct outlet *outlet, struct emitters *out, const struct chain *chain);
    void (*emit_accesses)(struct outlet *outlet, struct emitters *out, const struct access_run *run);
    /* For a vector whose elements, of 1, 2, 4 or 8 bytes, lie in a row from the address in RAX. RDX has a bit
     * for each that is accessed, and may be changed. */
    void (*emit_elements)(struct outlet *outlet, struct emitters *out, const struct elements *elements);
    enum host counters[2];
    /* Those of its registers that it has no use for, up to a NO_HOST. */
    enum host spare[3];
    /* Whether it leaves the vector registers from 6 on alone. More of the log's registers then live there: a
     * load of what was just stored has to wait for the addresses of all the outlet's stores between. */
    bool spares_vectors;
};

/* Fills the decoder's batch. The second tells how many bytes of log the batch surely has room for. */
extern struct outlet batch_outlet;
ptrdiff_t batch_room(const struct decoder *decoder);

/* Returns the register that has it: RAX, unless another has already. */
enum host emit_address_of(struct emitter *out, const struct access_run *run, uint32_t index);

/* For any outlet that keeps each access. With the first in each leg, it has room for as many bytes of log as
 * the second says. */
void emit_charge_for_sites(struct emitter *out, const struct leg *leg);
ptrdiff_t log_room_for(ptrdiff_t sites);
