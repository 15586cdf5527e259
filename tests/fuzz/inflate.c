/* Any file's DWARF is left alone, or comes out in a file that libelf reads. */
#include "names/inflate.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    elf_version(EV_CURRENT);
    char *copy = memcpy(malloc(size + 1), data, size);
    Elf *elf = elf_memory(copy, size);
    size_t inflated_size;
    char *inflated = inflate_dwarf(elf, &inflated_size);
    Elf *result = inflated ? elf_memory(inflated, inflated_size) : NULL;
    if (inflated && elf_kind(result) != ELF_K_ELF)
        abort();
    elf_end(result);
    free(inflated);
    elf_end(elf);
    free(copy);
    return 0;
}
