/* A file's functions, named as BOLT names them. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct bolt_function {
    uint64_t start, end;
    char *name;
    bool is_local;
};

/* A sorted stb array, or NULL if the file has no symbol table. */
struct bolt_function *bolt_functions(Elf *elf);
const struct bolt_function *bolt_function_at(const struct bolt_function *functions, uint64_t address);
void bolt_functions_free(struct bolt_function *functions);
