/* The straight-line code for the actions of one route's legs. */
#pragma once

#include "trace/read/jit/outlet.h"

bool can_compile_route(const struct outlet *outlet, const struct leg *first);

/* For a route of the chain's, after a tag of one byte; or with no chain, an entry's after its word. It may
 * only add to the debts. Returns its last leg. */
const struct leg *compile_legs(struct outlet *outlet, struct emitters *out, const struct leg *first,
                               const struct chain *chain);

/* Pays all debts, if any is too high to be carried into another leg. */
void compile_high_debts(const struct outlet *outlet, struct emitters *out);

/* Changes the counters so that what they lack is `wanted`, and no longer `debts`. It changes the flags. */
void compile_payment(const struct outlet *outlet, struct emitter *out, struct debts debts,
                     struct debts wanted);

/* LOAD takes what lives in registers from the decoder, and STORE puts it back. */
void compile_state_transfer(struct outlet *outlet, struct emitters *out, enum opcode direction);
