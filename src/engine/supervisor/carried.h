/* The image that a rewritten file carries: making it, and putting it in the store. */
#pragma once

#include "abi/rewritten.h"
#include "engine/supervisor/modules.h"

struct carried_image {
    struct image *image; /* its file has no name */
    char *name;
    uint64_t blocks;
};

/* Translates all of the module, for the mode that the options give it. */
bool make_carried_image(struct elf_module *elf, const char *path, const struct run_options *options,
                        uint64_t gap, void (*progress)(const char *module, uint64_t done, uint64_t total),
                        struct carried_image *carried, struct error *error);

/* False unless the module is a rewritten file. */
bool read_rewritten(const struct module *module, struct rewritten *header);

/* Copies the module's image to `path`, if it has one of that name and the store has none. Should that fail,
 * the code is translated as it runs. */
void unpack_carried_image(const struct module *module, const char *name, const char *path);

/* All of it or nothing, and never over another. */
void write_new_file(const char *path, const uint8_t *bytes, size_t size);
