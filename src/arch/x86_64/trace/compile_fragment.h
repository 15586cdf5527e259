/* The straight-line code for the actions of one exit path's fragments. */
#pragma once

#include "arch/x86_64/trace/backend.h"

bool can_compile_exit_path(const struct backend *backend, const struct fragment *first);

/* For an exit path of the chain's, after a tag of one byte; or with no chain, an entry's after its word. It
 * may only add to the debts. Returns its last fragment. */
const struct fragment *compile_fragments(const struct backend *backend, struct emitters *out,
                                         const struct fragment *first, const struct chain *chain);

/* Pays all debts, if any is too high to be carried into another fragment. */
void compile_high_debts(const struct backend *backend, struct emitters *out);

/* Changes the counters so that what they lack is `wanted`, and no longer `debts`. It changes the flags. */
void compile_payment(const struct backend *backend, struct buffer *out, struct debts debts,
                     struct debts wanted);

/* LOAD takes what lives in registers from the decoder, and STORE puts it back. */
void compile_state_transfer(const struct backend *backend, struct emitters *out, enum opcode direction);
