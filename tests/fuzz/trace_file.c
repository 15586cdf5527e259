/* Any file reads safely and in time order. Checksums are put right first, to reach what lies behind them. */
#include "format/container.h"
#include "unit/trace_kit.h"

#include <stdlib.h>
#include <string.h>

static void reseal(uint8_t *bytes, size_t size) {
    struct chunk_header header;
    for (size_t at = sizeof(struct file_header); at + sizeof header <= size;
         at += sizeof header + header.stored_size) {
        memcpy(&header, bytes + at, sizeof header);
        if (header.magic[0] != CHUNK_MAGIC[0] || header.stored_size > size - at - sizeof header)
            return;
        header.payload_checksum = trace_checksum(bytes + at + sizeof header, header.stored_size);
        chunk_header_seal(&header);
        memcpy(bytes + at, &header, sizeof header);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *bytes = memcpy(malloc(size + 1), data, size);
    reseal(bytes, size);
    set_scratch((struct blob){bytes, size});
    read_in_order(read_scratch((struct memtick_options){.detail = MEMTICK_DETAIL_INSTRUCTIONS}));
    read_in_order(read_scratch((struct memtick_options){.from_tsc = 500}));
    free(bytes);
    return 0;
}
