/* Describes gathers, scatters and masked accesses element by element. */
#pragma once

#include "arch/x86_64/decoded.h"

/* Turns `step` into an OP_VECTOR if a mask or indices govern the access. */
void describe_vector_access(const struct decoded *decoded, const ZydisDecodedOperand *operand,
                            struct operation *step);
