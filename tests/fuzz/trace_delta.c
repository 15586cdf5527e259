/* Any bytes survive packing, and both unpackers treat any bytes alike. */
#include "trace/codec/delta.h"

#include <stdlib.h>
#include <string.h>

static void unpack_both_ways(const uint8_t *packed, size_t packed_size, size_t size, const uint8_t *wanted) {
    uint8_t *copy = memcpy(calloc(1, packed_size + DELTA_SLACK), packed, packed_size);
    uint8_t *plain = malloc(size), *fast = malloc(size), *scratch = malloc(delta_room(size));
    bool is_sound = delta_unpack_plain(copy, packed_size, plain, size);
    if (fast_delta_codec() &&
        (fast_delta_codec()->unpack(copy, packed_size, fast, size, scratch) != is_sound ||
         (is_sound && memcmp(plain, fast, size) != 0)))
        abort();
    if (wanted && (!is_sound || memcmp(plain, wanted, size) != 0))
        abort();
    free(copy);
    free(plain);
    free(fast);
    free(scratch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 1)
        return 0;
    unpack_both_ways(data + 1, size - 1, data[0], NULL);
    uint8_t *packed = malloc(delta_room(size)), *scratch = malloc(delta_room(size));
    if (fast_delta_codec())
        unpack_both_ways(packed, fast_delta_codec()->pack(data, size, packed, scratch), size, data);
    free(packed);
    free(scratch);
    return 0;
}
