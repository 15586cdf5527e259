/* The functions of the C library, of C++ and of other allocators, and what their arguments mean. */
#pragma once

#include "abi/allocators.h"
#include "elf/module.h"

#include <stdbool.h>

struct allocator_function {
    const char *prefix; /* of its library's names, such as "je_"; or "" */
    const char *name;   /* without that */
    uint64_t address;
    union allocator_signature signature;
};

/* Visits those that the module defines. The standard names come first. */
void visit_allocator_functions(struct elf_module *module,
                               void (*visit)(const struct allocator_function *function, void *context),
                               void *context);

/* The address of a function that other files could call by this name, or 0. */
uint64_t public_function(struct elf_module *module, const char *name);

/* Reads the text of --pool, such as "grow:_,block,size". The function's name is what precedes the colon. */
bool parse_pool(const char *text, union allocator_signature *signature, struct error *error);
