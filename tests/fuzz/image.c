/* Whatever an image file holds, a lookup stays inside it, ends, and finds only what was asked for. */
#include "abi/image.h"

#include <stdlib.h>
#include <string.h>

enum { CODE_START = 0x1000, CODE_SIZE = 256, SMALLEST_IMAGE = UNIT_ALIGNMENT };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct image_layout layout = {.code_start = CODE_START, .code_end = CODE_START + CODE_SIZE};
    uint8_t *file = size >= SMALLEST_IMAGE ? malloc(size) : NULL;
    if (!file)
        return 0;
    memcpy(file, data, size);
    for (uint64_t address = CODE_START - 1; address <= layout.code_end; address++) {
        const struct unit_entry *entry = image_find(file, size, &layout, address, address & 1);
        if (entry && (uint64_t)entry->pc != address - CODE_START)
            abort();
        if (entry && unit_is_usable(unit_of_entry(entry)) && unit_of_entry(entry)->size > size)
            abort();
    }
    free(file);
    return 0;
}
