/* The delta codec: its specified bytes, and round trips through both unpackers. */
#include "trace/codec/delta.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

static bool unpacks_to(const uint8_t *packed, size_t packed_size, const uint8_t *wanted, size_t size) {
    uint8_t *copy = memcpy(calloc(1, packed_size + DELTA_SLACK), packed, packed_size);
    uint8_t *bytes = malloc(size), *scratch = malloc(delta_room(size));
    bool is_sound = delta_unpack_plain(copy, packed_size, bytes, size);
    assert_true(!is_sound || memcmp(bytes, wanted, size) == 0);
    memset(bytes, 0xee, size);
    assert_true(!fast_delta_codec() ||
                fast_delta_codec()->unpack(copy, packed_size, bytes, size, scratch) == is_sound);
    assert_true(!fast_delta_codec() || !is_sound || memcmp(bytes, wanted, size) == 0);
    free(copy);
    free(bytes);
    free(scratch);
    return is_sound;
}

static void the_documented_example_unpacks(void **state) {
    uint8_t packed[] = {3, 0, 0, 0, 32, 0, 128, 0x01, 0x01, 0x03, 0x02, 0, 0, 7, 9, 1};
    uint8_t wanted[128] = {[0] = 7, [1] = 9, [32] = 7, [33] = 9, [64] = 7, [65] = 10};
    assert_true(unpacks_to(packed, sizeof packed, wanted, sizeof wanted));
    for (size_t size = 0; size < sizeof packed; size++)
        assert_false(unpacks_to(packed, size, wanted, sizeof wanted));
    assert_false(unpacks_to(packed, sizeof packed, wanted, sizeof wanted - 1));
    for (packed[4] = 31; packed[4] <= 33; packed[4] += 2)
        assert_false(unpacks_to(packed, sizeof packed, wanted, sizeof wanted));
}

static void runs_need_not_be_whole_windows(void **state) {
    uint8_t packed[] = {6, 0, 0, 0, 32, 0, 2 * 1, 33, 0, 2 * 40, 0x01, 0x00, 0x03, 0, 0, 0, 7, 9};
    uint8_t wanted[128] = {[0] = 7, [1] = 9, [32] = 7, [33] = 7, [34] = 9, [65] = 7, [66] = 7, [67] = 9};
    assert_true(unpacks_to(packed, sizeof packed, wanted, sizeof wanted));
}

/* Repeats with a period, and changes one byte in `calm`. Returns the packed size. */
static size_t round_trip(size_t size, size_t period, unsigned calm) {
    uint8_t *bytes = malloc(size), *packed = malloc(delta_room(size)), *scratch = malloc(delta_room(size));
    for (size_t i = 0; i < size; i++)
        bytes[i] = i >= period && random() % calm ? bytes[i - period] : random() % 3 ? random() : 0;
    size_t packed_size = fast_delta_codec()->pack(bytes, size, packed, scratch);
    assert_true(unpacks_to(packed, packed_size, bytes, size));
    free(bytes);
    free(packed);
    free(scratch);
    return packed_size;
}

static void any_bytes_come_back(void **state) {
    if (!fast_delta_codec())
        skip();
    srandom(1);
    for (size_t size = 1; size < 2000; size++)
        round_trip(size, 1 + random() % 100, 1 + random() % 8);
    for (size_t size = 3 * 8192 - 100; size < 3 * 8192 + 100; size++) /* the codec works in strips */
        round_trip(size, 1 + random() % 100, 1 + random() % 8);
    for (int i = 0; i < 20; i++)
        round_trip(100000 + random() % 200000, 1 + random() % (i % 2 ? 90000 : 900), 1 << random() % 20);
    round_trip(DELTA_SIZE_LIMIT, 1, 1);
}

static void repeats_with_changes_shrink(void **state) {
    if (!fast_delta_codec())
        skip();
    assert_in_range(round_trip(200000, 1000, 50), 1, 200000 / 10);
    assert_in_range(round_trip(200000, 13, 1 << 30), 1, 200000 / 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_documented_example_unpacks),
        cmocka_unit_test(runs_need_not_be_whole_windows),
        cmocka_unit_test(any_bytes_come_back),
        cmocka_unit_test(repeats_with_changes_shrink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
