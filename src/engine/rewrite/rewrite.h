/* Gives an ELF file the stub that starts memtick, and hooks that lead to it: see docs/rewrite.md. */
#pragma once

#include "elf/module.h"

struct rewritten_file {
    uint8_t *bytes; /* an stb_ds array; the image is to follow it in the file */
    bool is_library;
    uint64_t image_gap;     /* the distance at which the image is likely to find room */
    uint64_t stub_offset;   /* of its struct rewritten */
    uint64_t image_section; /* the offset of that section's header, or 0 */
};

/* `command` is memtick's path, the tool and the tool's options; none is empty, and NULL ends them. `name` is
 * for messages. No address of the input changes. */
bool rewrite_module(const struct elf_module *input, const char *name, const char *const *command,
                    struct rewritten_file *file, struct error *error);

void describe_image(struct rewritten_file *file, const char *image_name, uint64_t size);
