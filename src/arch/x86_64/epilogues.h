/* Finds an instruction's frame where no table describes it, by following the code to a return. */
#pragma once

#include "abi/frame_rule.h"
#include "elf/module.h"

#include <stdbool.h>

/* RULE_NONE if no return is in reach. */
struct frame_rule rule_from_epilogue(const struct elf_module *module, uint64_t address,
                                     bool is_return_address);
