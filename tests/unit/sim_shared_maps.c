#include "unit.h"

#include "analysis/cache/shared_maps.h"
#include "format/heap_events.h"

#include <string.h>

enum { PARENT = 1, CHILD, STRANGER, PAGE = 0x1000, HERE = 0x100000, THERE = 0x200000 };

static struct shared_maps maps;
static uint64_t told_start[STRANGER + 1], releases;

static void note_remap(void *context, uint32_t space, uint64_t start, uint64_t end) {
    told_start[space] = start;
}

static void note_release(void *context, uint32_t backing) {
    releases++;
}

static void start(uint32_t space, uint32_t parent) {
    shared_maps_take_record(
        &maps, &(struct memtick_record){.kind = MEMTICK_SPACE_START, .space = space, .parent = parent});
}

static void send_event(uint32_t space, uint32_t kind, const void *payload, size_t size) {
    uint64_t values[8] = {0};
    memcpy(values, payload, size);
    shared_maps_take_event(&maps, space, &(struct memtick_event){0, kind, 8, values});
}

#define SEND(space, kind, type, ...) send_event(space, kind, &(struct type){__VA_ARGS__}, sizeof(struct type))

/* The backing and the offset in one, or 0 for a private byte. */
static uint64_t identity(uint32_t space, uint64_t address) {
    uint32_t backing;
    uint64_t offset;
    return shared_maps_locate(&maps, space, address, &backing, &offset) ? (uint64_t)backing << 32 | offset
                                                                        : 0;
}

static int begin(void **state) {
    maps = (struct shared_maps){note_remap, note_release};
    releases = 0;
    start(PARENT, 0);
    start(STRANGER, 0);
    return 0;
}

static int end(void **state) {
    shared_maps_free(&maps);
    return 0;
}

static void a_child_inherits_an_anonymous_mapping_that_no_other_has(void **state) {
    SEND(PARENT, EVENT_MAP, event_map, HERE, PAGE, .flags = ALLOCATION_SHARED | ALLOCATION_ANONYMOUS);
    SEND(STRANGER, EVENT_MAP, event_map, HERE, PAGE, .flags = ALLOCATION_SHARED | ALLOCATION_ANONYMOUS);
    start(CHILD, PARENT);
    assert_int_equal(told_start[CHILD], HERE);
    assert_int_not_equal(identity(CHILD, HERE + 8), 0);
    assert_int_equal(identity(CHILD, HERE + 8), identity(PARENT, HERE + 8));
    assert_int_not_equal(identity(CHILD, HERE + 8), identity(STRANGER, HERE + 8));
    SEND(PARENT, EVENT_UNMAP, event_range, HERE, 0);
    assert_int_equal(identity(PARENT, HERE), 0);
    assert_int_not_equal(identity(CHILD, HERE), 0);
}

static void a_file_is_the_same_wherever_it_is_mapped(void **state) {
    SEND(PARENT, EVENT_MAP, event_map, HERE, 4 * PAGE, 0, ALLOCATION_SHARED, .inode = 7);
    SEND(STRANGER, EVENT_MAP, event_map, THERE, PAGE, 0, ALLOCATION_SHARED, .inode = 7, .offset = 2 * PAGE);
    SEND(STRANGER, EVENT_MAP, event_map, HERE, PAGE, 0, ALLOCATION_SHARED, .inode = 8);
    assert_int_not_equal(identity(STRANGER, THERE), 0);
    assert_int_equal(identity(STRANGER, THERE), identity(PARENT, HERE + 2 * PAGE));
    assert_int_not_equal(identity(STRANGER, HERE), identity(PARENT, HERE));
}

static void a_mapping_keeps_its_offsets_when_it_is_cut_or_moved(void **state) {
    SEND(PARENT, EVENT_MAP, event_map, HERE, 4 * PAGE, 0, ALLOCATION_SHARED, .inode = 7);
    uint64_t last_page = identity(PARENT, HERE + 3 * PAGE);
    SEND(PARENT, EVENT_MAP, event_map, HERE + PAGE, PAGE, 0, ALLOCATION_ANONYMOUS);
    assert_int_equal(identity(PARENT, HERE + PAGE), 0);
    assert_int_equal(identity(PARENT, HERE + 3 * PAGE), last_page);
    SEND(PARENT, EVENT_REMAP, event_remap, HERE + 2 * PAGE, 2 * PAGE, THERE, 3 * PAGE);
    assert_int_equal(told_start[PARENT], THERE);
    assert_int_equal(identity(PARENT, HERE + 3 * PAGE), 0);
    assert_int_equal(identity(PARENT, THERE + 2 * PAGE), last_page + PAGE);
}

static void a_mapping_is_released_with_its_last_byte(void **state) {
    SEND(PARENT, EVENT_MAP, event_map, HERE, 2 * PAGE, .flags = ALLOCATION_SHARED | ALLOCATION_ANONYMOUS);
    start(CHILD, PARENT);
    SEND(PARENT, EVENT_REMAP, event_remap, HERE, 2 * PAGE, THERE, 2 * PAGE);
    shared_maps_take_record(&maps, &(struct memtick_record){.kind = MEMTICK_SPACE_END, .space = CHILD});
    SEND(PARENT, EVENT_UNMAP, event_range, THERE, PAGE);
    assert_int_equal(releases, 0);
    SEND(PARENT, EVENT_UNMAP, event_range, THERE + PAGE, PAGE);
    assert_int_equal(releases, 1);
}

static uint64_t map_briefly(uint64_t inode) {
    SEND(PARENT, EVENT_MAP, event_map, HERE, 1 << 20, 0, ALLOCATION_SHARED, .inode = inode);
    uint64_t first_byte = identity(PARENT, HERE);
    SEND(PARENT, EVENT_UNMAP, event_range, HERE, 1 << 20);
    return first_byte;
}

static void only_the_latest_unmapped_files_are_remembered(void **state) {
    uint64_t first = map_briefly(1);
    assert_int_equal(map_briefly(1), first);
    for (uint64_t inode = 2; inode <= 1000; inode++)
        map_briefly(inode);
    assert_int_equal(releases, 1000 - 256);
    assert_int_not_equal(map_briefly(1), first);
}

#define story(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        story(a_child_inherits_an_anonymous_mapping_that_no_other_has),
        story(a_file_is_the_same_wherever_it_is_mapped),
        story(a_mapping_keeps_its_offsets_when_it_is_cut_or_moved),
        story(a_mapping_is_released_with_its_last_byte),
        story(only_the_latest_unmapped_files_are_remembered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
