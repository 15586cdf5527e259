/* The straight-line code for one leg's actions. */
#pragma once

#include "trace/outlet.h"

/* For a leg of the chain's, after a tag of one byte; or with no chain, an entry's after its word. It only
 * adds to the debts. */
void compile_leg(struct outlet *outlet, struct emitters *out, const struct leg *leg,
                 const struct chain *chain);

/* Changes the counters so that what they lack is `wanted`, and no longer `debts`. It changes the flags. */
void compile_payment(const struct outlet *outlet, struct emitter *out, struct debts debts,
                     struct debts wanted);

/* LOAD takes what lives in registers from the decoder, and STORE puts it back. */
void compile_state_transfer(struct outlet *outlet, struct emitters *out, enum opcode direction);
