/* Any bytes are refused, or give tables that keep the promises of elf/module.h. */
#include "elf/module.h"

#include <stdlib.h>

static void require(bool holds) {
    if (!holds)
        abort();
}

static void check_symbol(const struct elf_symbol *symbol, void *context) {
    require(symbol->is_function || !symbol->is_ifunc);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error error;
    struct elf_module *module = elf_module_from_memory(data, size, "input", &error);
    if (!module)
        return 0;
    struct address_range code = elf_module_code(module), function;
    size_t count = 0, available = 0;
    const uint64_t *seeds = elf_module_seeds(module, (struct address_range){0, UINT64_MAX}, &count);
    for (size_t i = 0; i < count; i++) {
        require(i == 0 || seeds[i - 1] < seeds[i]);
        elf_module_function(module, seeds[i], &function);
        require(code.start <= function.start && function.start <= seeds[i]);
        require(seeds[i] < function.end && function.end <= code.end);
        require(!elf_module_bytes(module, seeds[i], &available) || available <= size);
    }
    elf_module_interpreter(module);
    elf_module_find_symbol(module, "sized", check_symbol, NULL);
    elf_module_close(module);
    return 0;
}
