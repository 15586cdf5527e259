/* The straight-line code for the actions of one exit path's fragments. */
#pragma once

#include "arch/x86_64/trace/backend.h"

bool can_compile_exit_path(const struct backend *backend, const struct fragment *first);

/* For an exit path of the chain's, after a tag of one byte; or with no chain, an entry's after its word. It
 * may only add to the lag. Returns its last fragment. */
const struct fragment *compile_fragments(const struct backend *backend, struct emitters *out,
                                         const struct fragment *first, const struct chain *chain);

/* Brings the counters up to date, if any lags too far to go on into another fragment. */
void compile_lag_limit(const struct backend *backend, struct emitters *out);

/* Adjusts the counters so that they lag by `wanted` instead of by `lag`. It changes the flags. */
void compile_lag_change(const struct backend *backend, struct buffer *out, struct lag lag, struct lag wanted);

/* LOAD takes what lives in registers from the decoder, and STORE puts it back. */
void compile_state_transfer(const struct backend *backend, struct emitters *out, enum opcode direction);
