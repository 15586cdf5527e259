/*
 * Generates machine code for fragments that are taken often. It does what replay.c does for them, runs on
 * from fragment to fragment, and returns to the interpreter for all else. Without executable memory, nothing
 * is generated.
 *
 * Code for batches and code for a plugin are kept apart. Each call concerns the kind that the decoder is
 * using.
 */
#pragma once

#include "trace/read/decoder.h"

/* The fragment starts at the decoder's block, and `tag` chooses it. */
void compile_exit_path(const struct decoder *decoder, uint8_t tag);
void compile_entry(const struct decoder *decoder, struct entry *entry);

/* Lets generated code take an entry that has code by itself, the next time that the log holds `word`. */
void compile_shortcut(const struct decoder *decoder, uint32_t word, const struct bound_entry *bound);

/* Goes on from the decoder's position, which is not within an exit path, for as long as there is code. False
 * if the log ends within a fragment. */
bool run_compiled(struct decoder *decoder);

void compiler_free(struct compiler *compiler);
