/* Spots the store with which a program enters a restartable sequence (rseq). It may err on the side of yes:
 * the runtime looks at what was really stored. */
#pragma once

#include "ir/instruction.h"
#include "ir/translation.h"

/* Whether the code holds the signature that comes before an abort handler. */
bool x86_has_abort_handler(const uint8_t *bytes, size_t size);

/* `previous` may be NULL. */
bool x86_may_enter_sequence(const struct source *source, const struct instruction *previous,
                            const struct instruction *instruction, const struct step *steps,
                            bool has_abort_handler);
