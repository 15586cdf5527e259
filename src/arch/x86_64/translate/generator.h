/*
 * Emits a unit's code and, in step with it, its descriptor. Shared by the parts of the generator.
 *
 * A block writes its values at fixed offsets from the start of its record. An exit is committed by writing
 * its number there and moving the cursor to the record's end. Stores are what logging costs, so a branch
 * commits only once it is taken, in a detour. One that closes a loop commits ahead and goes straight
 * to its target; if it is not taken, the record simply grows.
 */
#pragma once

#include "abi/shadow.h"
#include "arch/x86_64/assembler.h"
#include "arch/x86_64/decoded.h"
#include "engine/translate/backend.h"
#include "format/descriptor.h"

#include <string.h>

enum { CURSOR = CURSOR_REGISTER };

struct placed_block {
    uint32_t start;         /* for branches from within the unit */
    uint32_t entry;         /* its number, if it has one */
    uint32_t verified_jump; /* once its entry's first half is out: the branch that goes on to the second */
    uint32_t failed_poll;   /* likewise */
    uint32_t likeliest;     /* the number + 1 of the detour that most often leads here */
};

/* How far the block that is being emitted has got. */
struct block_state {
    uint32_t completed; /* instructions before the current one */
    uint32_t counted;   /* instructions that earlier exits have added to the count */
    uint32_t exits;     /* so far */
    uint32_t size;      /* of the record so far */
    uint32_t advance;   /* of the cursor, past the record's start */
    bool is_parked;     /* CONTEXT_PARKED_CURSOR is current */
    bool r11_live, r11_written;
    bool r11_borrowed; /* by a check of the shadow */
};

struct fixup {
    uint32_t branch_end;
    int32_t block;
};

/* Code that is kept out of the way, after the blocks. */
struct detour {
    enum { DETOUR_EDGE, DETOUR_POLL, DETOUR_STALE } kind;
    uint32_t branch_end;
    const struct edge *edge;
    const struct block *block;
    struct block_state state; /* at an edge's branch */
    bool is_emitted;
};

/* Where one check of the shadow goes if it fails. */
struct shadow_detour {
    const struct node *node;
    uint32_t branches_end; /* those that lead here, in `shadow_branches` */
    uint32_t resume;       /* the instruction's own code, if the runtime is called; else 0 */
    uint8_t stepwise;      /* enum stepwise_flag */
    bool has_saved_flags;
    /* The last two try more inline, and go back if that succeeds. */
    enum { SHADOW_FAILURE, SHADOW_FIRST_STORE, SHADOW_NEAR_STACK } kind;
    uint32_t back;
    struct location stored; /* SHADOW_FIRST_STORE: the shadow, of `size` bytes */
    uint32_t size;
    int32_t
        excess; /* SHADOW_NEAR_STACK: of r11, over the address plus the part of the red zone that is in use */
};

struct frame_facts {
    bool sets_pointer, has_pointer; /* rbp; the second if it has no other use */
    bool makes_calls;
    bool spares_red_zone;
    bool is_ordinary;      /* it is a module's code, and switches no stacks */
    bool may_use_red_zone; /* at the instruction being emitted */
    bool has_frame;        /* likewise: it has moved the stack pointer down */
};

struct generator {
    const struct graph *graph;
    struct translation *translation;
    uint32_t mode;
    uint64_t origin;
    struct buffer code, descriptor;
    uint32_t gate, miss; /* the unit's ways out to the runtime */

    /* stb_ds arrays */
    struct placed_block *placed;
    struct unit_entry *entries;
    struct unit_site *sites;
    int32_t *targets;
    struct fixup *fixups;
    struct detour *detours;
    struct shadow_detour *shadow_detours;
    uint32_t *shadow_branches;
    uint64_t *defined_on_entry; /* for each block, as `defined` */
    struct frame_facts frame;

    /* The block being emitted. */
    const struct block *block;
    struct block_state state;
    register_set shadowed;    /* the register, if any, whose shadow address a borrowed r11 holds */
    register_set above_stack; /* bases that have been compared with the stack pointer */
    uint64_t defined;         /* the undefined_bit of each register that is known to be defined */
    const struct node
        *stack_checked_until; /* loads from the frame have been checked ahead, before this one */
};

/* As `shadowed`: r11 holds CONTEXT_STACK_SHADOW. */
#define STACK_DISTANCE (UINT32_C(1) << 31)

static inline bool is_encoded_as(const struct instruction *instruction, const char *bytes) {
    return instruction->length == strlen(bytes) &&
           memcmp(instruction->bytes, bytes, instruction->length) == 0;
}

static inline bool is_logging(const struct generator *generator) {
    return generator->mode & MODE_LOGGING;
}

static inline struct placed_block *placement(const struct generator *generator, const struct block *block) {
    return &generator->placed[block - generator->graph->blocks];
}

/* references.c: things outside the code */
void refer_to_source(struct generator *generator, uint32_t field, uint64_t address);
void refer_to_data(struct generator *generator, uint32_t offset); /* from the displacement just emitted */
bool is_within_reach(const struct generator *generator, uint64_t address);
void emit_source_address(struct generator *generator, unsigned reg, uint64_t address);
uint32_t add_target(struct generator *generator, uint64_t pc);
void emit_gate_call(struct generator *generator, unsigned reason,
                    uint32_t index); /* rcx is at its edge slot */

/* logging.c: the record and its descriptor */
void use_cursor(struct generator *generator);
void save_program_r11(struct generator *generator);
void lend_r11(struct generator *generator);
void borrow_r11(struct generator *generator);
void prepare_r11(struct generator *generator, const struct instruction *instruction);
void note_r11(struct generator *generator, const struct instruction *instruction); /* once it is out */
void log_before(struct generator *generator, const struct node *node, struct unit_site *site);
void log_after(struct generator *generator, const struct node *node);
uint32_t logged_after(const struct generator *generator, const struct node *node); /* in bytes */
void describe_edge(struct generator *generator, int32_t block, struct values values);
void log_edge_values(struct generator *generator, struct values values, uint32_t offset);
void count_instructions(struct generator *generator);
void commit_exit(struct generator *generator, struct values edge_values);

/* The next four serve MODE_SHADOW. stack_frames.c: what a unit does with its stack */
struct frame_facts survey_frame(const struct graph *graph);
struct location stack_shadow(struct generator *generator, const struct instruction *instruction,
                             unsigned base, int32_t offset); /* for the access that is emitted next */
void mark_red_zone(struct generator *generator, const struct instruction *instruction);
void prepare_new_frame(struct generator *generator, const struct node *node);
void follow_stack_switch(struct generator *generator,
                         const struct instruction *instruction); /* once it is out */

/* shadow.c: the checks */
void find_defined_registers(struct generator *generator);
void check_shadow(struct generator *generator, const struct node *node);
bool is_client_request(const struct generator *generator, const struct instruction *instruction);
void save_flags(struct buffer *code); /* in rax, whose own value is spilt */
void restore_flags(struct buffer *code);

/* The accesses of up to `widest` bytes that cover a range. The last may overlap the one before. */
static inline unsigned part_size(unsigned size, unsigned widest) {
    return size >= widest ? widest : 1U << (31 - __builtin_clz(size));
}

static inline struct location part_at(struct location start, unsigned done, unsigned part, unsigned size) {
    start.displacement += (int32_t)(done + part > size ? size - part : done);
    return start;
}

/* shadow_detours.c: what follows when one fails */
void emit_defining(struct buffer *code, struct location shadow, unsigned size);
void emit_shadow_detours(struct generator *generator);

/* shadow_rules.c: how undefined bits travel. The second appends any code for RULE_REPLAY. */
uint64_t registers_touched(const struct instruction *instruction);
struct shadow_rule derive_rule(const struct graph *graph, const struct instruction *instruction,
                               struct buffer *replay);

/* copy.c: the program's own instructions */
struct unit_site start_site(const struct generator *generator, const struct instruction *instruction);
void add_site(struct generator *generator, struct unit_site site);
void copy_instruction(struct generator *generator, const struct instruction *instruction,
                      struct unit_site site);

/* exits.c: ways out of a block */
void emit_conditional(struct generator *generator, const struct node *node, const struct edge *edge);
bool emit_block_end(struct generator *generator, const struct node *last,
                    const struct edge *edge); /* true: falls on */
void emit_edge_detour(struct generator *generator, const struct detour *detour, bool falls_on);
bool ends_block_itself(const struct instruction *instruction);
/* Gives the slot for the target in rax, in the table at that offset in the context, and complements rax. */
struct location emit_lookup(struct buffer *code, int32_t table);

/* entries.c: ways into a block */
struct values entry_values(const struct generator *generator, const struct block *block);
void emit_entry_check(struct generator *generator, const struct block *block);
void emit_entry(struct generator *generator, const struct block *block);
void emit_poll_without_flags(struct generator *generator); /* clears rcx if the limit is reached */
void emit_block_checks(struct generator *generator, const struct block *block);
void emit_check_detour(struct generator *generator, const struct detour *detour);
