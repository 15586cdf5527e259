/* Any descriptor and any log decode safely, and to the same with generated code as without. */
#include "unit/trace_kit.h"

#include <stdlib.h>
#include <string.h>

enum { REPEATS = 12 };

/* The first byte is the descriptor's size. The rest is repeated, to be long enough for generated code. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2 || data[0] >= size - 1 || size > LOG_PIECE_LIMIT / REPEATS)
        return 0;
    struct blob unit = {data + 1, data[0]}, start = BLOB(SYNC(100));
    size_t body_size = size - 1 - unit.size;
    uint8_t *bytes = malloc(start.size + REPEATS * body_size), *end = mempcpy(bytes, start.bytes, start.size);
    for (int i = 0; i < REPEATS; i++)
        end = mempcpy(end, unit.bytes + unit.size, body_size);
    struct blob log = {bytes, (size_t)(end - bytes)};
    struct digest judge = digest_piece(unit, log, 0), compiled = digest_piece(unit, log, 1);
    if (judge.hash != compiled.hash || judge.lost_logs != compiled.lost_logs)
        abort();
    free(bytes);
    return 0;
}
