/* Reads the payloads of a trace file's chunks. Each thread that does needs its own; all zero is a new one. */
#pragma once

#include "base/buffer.h"
#include "format/container.h"

#include <zstd.h>

struct unpacker {
    ZSTD_DCtx *zstd;
    struct buffer stored, scratch;
};

/* Where the chunk's stored bytes are to be put. That may be in `payload`, which has room for its size. */
uint8_t *unpacker_place(struct unpacker *unpacker, const struct chunk_header *header, uint8_t *payload);

/* Once they are there. False if they are damaged. */
bool unpacker_finish(struct unpacker *unpacker, const struct chunk_header *header, uint8_t *payload);

void unpacker_free(struct unpacker *unpacker);
