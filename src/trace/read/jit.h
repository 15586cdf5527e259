/*
 * An architecture's JIT, if it has one, generates machine code for fragments that are taken often. It does
 * what the interpreter does for them, runs on from fragment to fragment, and returns to the interpreter for
 * all else. Without executable memory, nothing is generated.
 *
 * Code for batches and code for a plugin are kept apart. Each call concerns the kind that the decoder is
 * using.
 */
#pragma once

#include "trace/read/decoder.h"

/* Generated code takes no fragment that has more. */
enum { FRAGMENT_LOG_LIMIT = 160, FRAGMENT_SITE_LIMIT = 128 };

/* Generated code follows at most so many fragments after it has last compared LOG with `log_limit`. */
enum { UNCHECKED_FRAGMENTS = 8 };

/* An exit path gives a step for each fragment, and for each element, which counts as a site. */
enum { UNCHECKED_STEPS = UNCHECKED_FRAGMENTS * (1 + FRAGMENT_LOG_LIMIT / 8 + FRAGMENT_SITE_LIMIT) };

/* Between blocks, its position in the log may lag by so much. */
enum { LOG_LAG_LIMIT = 96 };

/* The fragment starts at the decoder's block, and `tag` chooses it. */
void compile_exit_path(const struct decoder *decoder, uint8_t tag);
void compile_entry(const struct decoder *decoder, struct entry *entry);

/* Lets generated code take an entry that has code by itself, the next time that the log holds `word`. */
void compile_shortcut(const struct decoder *decoder, uint32_t word, const struct bound_entry *bound);

/* Goes on from the decoder's position, which is not within an exit path, for as long as there is code. False
 * if the log ends within a fragment. */
bool run_compiled(struct decoder *decoder);

void compiler_free(struct compiler *compiler);
