#include "trace/codec/delta_parts.h"

bool delta_unpack_plain(const uint8_t *packed, size_t packed_size, uint8_t *bytes, size_t size) {
    struct parts parts;
    if (!find_parts(scanner_over(packed, packed_size), size, &parts))
        return false;
    for (size_t word = 0; 8 * word < size; word++) {
        unsigned map = parts.word_map[word / 8] >> word % 8 & 1 ? *parts.byte_maps++ : 0;
        for (size_t at = 8 * word; at < 8 * word + 8 && at < size; at++, map >>= 1)
            bytes[at] = map & 1 ? *parts.literals++ : 0;
    }
    struct run run;
    for (size_t at = DELTA_WINDOW; next_run(&parts.runs, at, size, &run);)
        for (; at < run.end; at++)
            bytes[at] += bytes[at - run.distance];
    return !scan_remaining(&parts.runs);
}
