/* The straight-line code for one leg's actions. */
#pragma once

#include "trace/outlet.h"

/* LOG points at the tag, or the entry's word, of `tag_size` bytes. */
void compile_leg(struct outlet *outlet, struct emitters *out, const struct leg *leg, int32_t tag_size);

/* LOAD takes what lives in registers from the decoder, and STORE puts it back. */
void compile_state_transfer(struct outlet *outlet, struct emitters *out, enum opcode direction);
