/* What an architecture supplies to translation, from its own `translate` folder. */
#pragma once

#include "abi/frame_rule.h"
#include "engine/translate/graph.h"

/* Fails if this processor lacks something that translated code or the runtime uses. */
bool check_processor(struct error *error);

/* Decodes into the IR, and appends the instruction's accesses to the stb_ds array `steps`. */
void decode_with_accesses(const uint8_t *bytes, size_t available, uint64_t pc,
                          struct instruction *instruction, struct operation **steps);

/* Identifies the decoder, whose quirks end up in images. */
uint64_t decoder_version(void);

/* If the instruction seems to name a compiler's jump table, its targets within `function`, as an stb_ds
 * array. */
uint64_t *jump_table_targets(const struct elf_module *module, const struct instruction *instruction,
                             struct address_range function);

/* These spot the store with which a program enters a restartable sequence (rseq). They may err on the side of
 * yes, since the runtime looks at what was really stored. `previous` may be NULL. */
bool has_abort_handler(const uint8_t *bytes, size_t size);
bool may_enter_sequence(const struct source *source, const struct instruction *previous,
                        const struct instruction *instruction, const struct operation *steps,
                        bool has_handler);

/* Emits the code, and the descriptor that the plan calls for. */
void generate_unit(const struct graph *graph, struct translation *translation);

/* For code that no table describes: follows it to a return. RULE_NONE if there is none in reach. */
struct frame_rule rule_from_epilogue(const struct elf_module *module, uint64_t address,
                                     bool is_return_address);
