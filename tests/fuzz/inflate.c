/* Any file's DWARF is left alone, or comes out in a file that libelf reads. */
#include "debuginfo/inflate.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    elf_version(EV_CURRENT);
    char *copy = memcpy(malloc(size + 1), data, size);
    Elf *elf = elf_memory(copy, size);
    struct unpacked_elf inflated = inflate_dwarf(elf), symbols = inflate_mini_debug(elf);
    if (inflated.bytes && elf_kind(inflated.elf) != ELF_K_ELF)
        abort();
    unpacked_elf_free(&inflated);
    unpacked_elf_free(&symbols);
    elf_end(elf);
    free(copy);
    return 0;
}
