/* Any bytes are refused, or give a module with the same code, which is not rewritten a second time. */
#include "engine/rewrite/rewrite.h"

#include <stb_ds.h>
#include <stdlib.h>

static void require(bool holds) {
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const command[] = {"/usr/bin/memtick", "record", NULL};
    struct error error;
    struct rewritten_file file = {0}, again;
    struct elf_module *input = elf_module_from_memory(data, size, "input", &error);
    if (input && rewrite_module(input, "input", command, &file, &error)) {
        describe_image(&file, "image", 0);
        struct elf_module *output = elf_module_from_memory(file.bytes, arrlenu(file.bytes), "output", &error);
        require(output);
        require(elf_module_code(output).start == elf_module_code(input).start);
        require(elf_module_code(output).end == elf_module_code(input).end);
        require(!rewrite_module(output, "output", command, &again, &error));
        elf_module_close(output);
    }
    arrfree(file.bytes);
    elf_module_close(input);
    return 0;
}
