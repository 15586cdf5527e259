/*
 * CODEC_DELTA, a compressor for logs: see docs/trace-format.md.
 *
 * A log repeats itself with a few bytes changed each time, and each change costs an LZ compressor a new
 * match. This one subtracts an earlier range instead, keeps to it through the changes, and drops the zeros.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DELTA_WINDOW = 32, /* the least distance, and the bytes at each end that have none */
    DELTA_SIZE_LIMIT = 1 << 20,
    DELTA_SLACK = 128, /* must be readable after packed bytes */
};

/* Of the `packed` and `scratch` buffers, for `size` plain bytes. */
static inline size_t delta_room(size_t size) {
    return 2 * size + 4 * DELTA_SLACK;
}

/* Returns the packed size, which may exceed `size`. Bytes that change meanwhile harm only the contents. */
typedef size_t delta_packer(const uint8_t *bytes, size_t size, uint8_t *packed, uint8_t *scratch);

/* False unless `packed` is sound, and for exactly `size` bytes. */
typedef bool delta_unpacker(const uint8_t *packed, size_t packed_size, uint8_t *bytes, size_t size,
                            uint8_t *scratch);

struct delta_codec {
    delta_packer *pack;
    delta_unpacker *unpack;
};

/* The architecture's; or NULL if this processor lacks the instructions. Any can unpack plainly. */
const struct delta_codec *fast_delta_codec(void);
bool delta_unpack_plain(const uint8_t *packed, size_t packed_size, uint8_t *bytes, size_t size);
