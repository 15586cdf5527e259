#pragma once

#include "elf/module.h"
#include "ir/instruction.h"

/* If the instruction seems to name a compiler's jump table, its targets within `function`, as an stb_ds
 * array. */
uint64_t *x86_jump_table(const struct elf_module *module, const struct instruction *instruction,
                         struct address_range function);
