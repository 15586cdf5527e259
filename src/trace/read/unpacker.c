#include "trace/read/unpacker.h"

#include "base/memory.h"
#include "trace/codec/delta.h"

#include <stdlib.h>

uint8_t *unpacker_place(struct unpacker *unpacker, const struct chunk_header *header, uint8_t *payload) {
    return header->codec == CODEC_NONE ? payload
                                       : buffer_reserve(&unpacker->stored, header->stored_size + DELTA_SLACK);
}

bool unpacker_finish(struct unpacker *unpacker, const struct chunk_header *header, uint8_t *payload) {
    const uint8_t *stored = unpacker_place(unpacker, header, payload);
    if (trace_checksum(stored, header->stored_size) != header->payload_checksum)
        return false;
    if (header->codec == CODEC_NONE)
        return header->stored_size == header->size;
    if (header->codec == CODEC_DELTA && !fast_delta_codec())
        return delta_unpack_plain(stored, header->stored_size, payload, header->size);
    if (header->codec == CODEC_DELTA)
        return fast_delta_codec()->unpack(stored, header->stored_size, payload, header->size,
                                          buffer_reserve(&unpacker->scratch, delta_room(header->size)));
    if (!unpacker->zstd)
        unpacker->zstd = allocated(ZSTD_createDCtx());
    return header->codec == CODEC_ZSTD && ZSTD_decompressDCtx(unpacker->zstd, payload, header->size, stored,
                                                              header->stored_size) == header->size;
}

void unpacker_free(struct unpacker *unpacker) {
    ZSTD_freeDCtx(unpacker->zstd);
    free(unpacker->stored.bytes);
    free(unpacker->scratch.bytes);
}
