/* The resolver, with this program standing in for the traced one. */
#include "unit.h"

#include "debuginfo/texts.h"
#include "scripted_run.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

struct counter {
    int hits, misses;
};

struct {
    char tag;
    struct counter slots[2][4];
    union {
        long whole;
        char bytes[8];
    } either;
} statistics = {1};
static const int statistics_line = __LINE__ - 1;

__thread struct counter own_counter;

extern const char __ehdr_start[], _end[];

static struct memtick_record own_module(void) {
    struct memtick_record record = {MEMTICK_MODULE_LOAD,
                                    .space = 1,
                                    .start = (uintptr_t)__ehdr_start,
                                    .end = (uintptr_t)_end,
                                    .bias = _r_debug.r_map->l_addr,
                                    .text = "/proc/self/exe"};
    int fd = open(record.text, O_RDONLY);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    XXH128_canonicalFromHash((XXH128_canonical_t *)record.content_hash, XXH3_128bits(bytes, status.st_size));
    munmap(bytes, status.st_size);
    close(fd);
    return record;
}

static int set_up(void **state) {
    *state = start_run();
    tell(*state, own_module());
    return 0;
}

static int tear_down(void **state) {
    names_destroy(*state);
    return 0;
}

static uint64_t last_call;
static int inner_line, outer_line;

__attribute__((noinline)) static void note_caller(int *line, int value) {
    last_call = (uintptr_t)__builtin_return_address(0) - 1;
    *line = value;
}

__attribute__((always_inline)) static inline void inner(void) {
    note_caller(&inner_line, __LINE__);
}

static void inlined_frames_have_their_own_lines(void **state) {
    inner(), outer_line = __LINE__;
    const struct code_name *name = names_describe_code(*state, names_code_at(*state, 1, last_call));
    assert_int_equal(name->frame_count, 2);
    assert_string_equal(name->frames[0].function, "inner");
    assert_int_equal(name->frames[0].line, inner_line);
    assert_string_equal(name->frames[1].function, __func__);
    assert_int_equal(name->frames[1].line, outer_line);
    assert_int_equal(access(name->frames[1].file, R_OK), 0);
    assert_null(names_warning(*state, 0));
}

static void symbols_are_demangled(void **state) {
    static const char *const pairs[][2] = {
        {"_ZN5shape4areaEid", "shape::area"},
        {"_ZN5shape4areaEid.cold", "shape::area"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_RNvCs1234_7mycrate3foo", "mycrate::foo"},
        {"grow.constprop.0.isra.0", "grow"},
        {"count.12", "count"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"main.coldStart.func1", "main.coldStart.func1"},
    };
    struct texts texts = {0};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        assert_string_equal(texts_symbol(&texts, pairs[i][0]), pairs[i][1]);
    texts_free(&texts);
}

static void a_rebuilt_binary_is_reported_and_not_read(void **state) {
    code_handle before = names_code_at(*state, 1, (uintptr_t)set_up);
    struct memtick_record rebuilt = own_module();
    rebuilt.content_hash[3]++;
    tell(*state, rebuilt);
    assert_memory_equal(function_of(*state, names_code_at(*state, 1, (uintptr_t)set_up)), "exe+0x", 6);
    assert_non_null(strstr(names_warning(*state, 0), "rebuilt"));
    assert_string_equal(function_of(*state, before), "set_up");
}

static void the_vdso_is_named_from_its_stored_bytes(void **state) {
    const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
    size_t size = vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr);
    tell(*state,
         (struct memtick_record){MEMTICK_MODULE_LOAD, .space = 1, .start = 0x10000, .end = 0x10000 + size,
                                 .bias = 0x10000, .text = "[vdso]", .data = vdso, .data_size = size});
    bool found = false;
    for (uint64_t pc = 0x10000; pc < 0x10000 + size && !found; pc++)
        found = strcmp(function_of(*state, names_code_at(*state, 1, pc)), "clock_gettime") == 0;
    assert_true(found);
}

static const char *part_at(struct names *names, const void *address, size_t size) {
    struct data_place place = names_data_at(names, 1, (uintptr_t)address);
    return names_describe_part(names, place.object, (uintptr_t)address - place.start, size);
}

static void globals_are_named_down_to_the_field(void **state) {
    assert_string_equal(part_at(*state, &statistics.slots[1][3].misses, 4), "statistics.slots[1][3].misses");
    assert_string_equal(part_at(*state, &statistics.slots[1][3], 8), "statistics.slots[1][3]");
    assert_string_equal(part_at(*state, &statistics.slots[1][0], 16), "statistics.slots[1]");
    assert_string_equal(part_at(*state, &statistics.either.bytes[2], 1), "statistics.either+2");
    assert_string_equal(part_at(*state, &statistics, sizeof statistics), "statistics");
    struct data_place place = names_data_at(*state, 1, (uintptr_t)&statistics.either);
    assert_int_equal(place.start, (uintptr_t)&statistics);
    assert_int_equal(names_describe_object(*state, place.object)->line, statistics_line);
}

static void stacks_and_tls_belong_to_their_threads(void **state) {
    uint64_t set_fs[] = {158, 0x1002, (uintptr_t)__builtin_thread_pointer()};
    log_bytes(*state, 1, MEMTICK_EVENT_SYSCALL, set_fs, sizeof set_fs);
    assert_string_equal(part_at(*state, &own_counter.misses, 4), "own_counter.misses");

    LOG(*state, 1, EVENT_MAP, event_map, 0x100000, 0x100000, 0, ALLOCATION_ANONYMOUS);
    start_thread(*state, 2, 1, 0x180000, 0x1ff000);
    assert_string_equal(part_at(*state, (void *)0x100000, 8), "stack of thread 102");
    assert_string_equal(part_at(*state, (void *)0x180000, 8), "TLS of thread 102");
    assert_string_equal(names_describe_object(*state, names_data_at(*state, 1, 0x7ffdffff0000).object)->name,
                        "stack of thread 101");
    tell(*state, (struct memtick_record){MEMTICK_THREAD_END, .thread = 2});
    assert_int_equal(names_describe_object(*state, names_data_at(*state, 1, 0x100000).object)->kind,
                     OBJECT_MAPPING);
}

static void a_thread_without_a_stack_pointer_claims_no_stack(void **state) {
    tell(*state, (struct memtick_record){MEMTICK_SPACE_START, .space = 2});
    start_thread(*state, 2, 2, 0, 0);
    assert_int_equal(names_data_at(*state, 2, 0x1000).object, 0);
}

static void allocate_from(struct names *names, uint64_t pc, uint64_t address, uint64_t size) {
    LOG(names, 1, EVENT_FRAMES, event_frame, 1, 0, pc);
    LOG(names, 1, EVENT_ALLOCATE, event_allocate, address, size, 1);
}

static void a_reused_address_is_not_blamed_on_its_next_owner(void **state) {
    allocate_from(*state, (uintptr_t)set_up, 0x5000, 100);
    object_handle first = names_data_at(*state, 1, 0x5063).object;
    assert_int_equal(names_data_at(*state, 1, 0x5064).object, 0);
    tell(*state, (struct memtick_record){MEMTICK_SPACE_START, .space = 2, .parent = 1});
    LOG(*state, 1, EVENT_FREE, event_free, 0x5000);
    assert_int_equal(names_data_at(*state, 1, 0x5000).object, 0);
    allocate_from(*state, (uintptr_t)tear_down, 0x5000, 100);
    assert_string_equal(part_at(*state, (void *)0x5008, 8), "heap block from tear_down+8");
    assert_string_equal(names_describe_object(*state, first)->name, "heap block from set_up");
    assert_int_equal(names_data_at(*state, 2, 0x5000).object, first);
}

static void a_late_free_spares_the_younger_block(void **state) {
    uint64_t then = now++, address = 0x5000;
    allocate_from(*state, (uintptr_t)set_up, address, 100);
    names_event(*state, 1, &(struct memtick_event){then, EVENT_FREE, 1, &address});
    assert_int_equal(names_data_at(*state, 1, address).size, 100);
}

static void a_perf_map_names_only_what_follows(void **state) {
    code_handle unnamed = names_code_at(*state, 1, 0x9010);
    write_map(*state, "9000 40 first one\n0x9000 0X2");
    code_handle first = names_code_at(*state, 1, 0x9010);
    write_map(*state, "0 second\r\n\n");
    assert_string_equal(function_of(*state, names_code_at(*state, 1, 0x9010)), "second");
    assert_string_equal(function_of(*state, first), "first one");
    assert_string_equal(function_of(*state, unnamed), "0x9010");
    assert_null(names_warning(*state, 0));
    LOG(*state, 1, EVENT_UNMAP, event_range, 0x9000, 0x1000);
    assert_int_equal(names_code_at(*state, 1, 0x9010), unnamed);
}

static void a_jitdump_gives_lines_and_follows_moves(void **state) {
    struct __attribute__((packed)) {
        uint32_t header[10];
        uint32_t lines[4];
        uint64_t code, count, address;
        uint32_t line[2];
        char file[5];
        uint32_t load[6];
        uint64_t loaded[4];
        char name[4];
        uint32_t move[6];
        uint64_t moved[5];
    } dump = {{0x4A695444, 1, 40},
              {2, 53},
              0x9000,
              1,
              0x9008,
              {17},
              "a.js",
              {0, 60},
              {0, 0x9000, 0x40},
              "hot",
              {1, 64},
              {0, 0x9000, 0xa000, 0x40}};
    for (size_t i = 0; i < sizeof dump; i++)
        write_jit(*state, JIT_DUMP, (char *)&dump + i, 1);
    const struct source_frame *frame = names_describe_code(*state, names_code_at(*state, 1, 0xa010))->frames;
    assert_string_equal(frame->function, "hot");
    assert_string_equal(frame->file, "a.js");
    assert_int_equal(frame->line, 17);
    assert_string_equal(function_of(*state, names_code_at(*state, 1, 0x9010)), "0x9010");
}

static void blocks_agree_with_a_plain_list(void **state) {
    enum { SLOTS = 200 };
    struct block plain[SLOTS] = {0}, removed;
    struct blocks blocks = {0};
    srandom(5);
    for (int round = 0; round < 50000; round++) {
        struct block *slot = &plain[random() % SLOTS];
        if (slot->start)
            assert_int_equal(blocks_remove(&blocks, slot->start, 0, &removed), REMOVAL_DONE);
        struct block fresh = {.start = 1 + random() % (1 << (8 + random() % 20)),
                              .size = random() % (1 << random() % 24)};
        *slot = (struct block){0};
        uint64_t holder = 0, probe = plain[random() % SLOTS].start + random() % (1 << random() % 24);
        bool is_clear = true;
        for (const struct block *other = plain; other < plain + SLOTS; other++) {
            is_clear &= fresh.start > other->start + other->size || other->start > fresh.start + fresh.size;
            holder = probe - other->start < other->size ? other->start : holder;
        }
        const struct block *found = blocks_find(&blocks, probe);
        assert_int_equal(found ? found->start : 0, holder);
        if (is_clear)
            *slot = *blocks_add(&blocks, &fresh);
    }
    blocks_free(&blocks);
}

static void a_sure_range_has_one_answer(void **state) {
    uint64_t data = (uintptr_t)&statistics;
    LOG(*state, 1, EVENT_MAP, event_map, 0x100000, 0x8000, 0, ALLOCATION_ANONYMOUS);
    start_thread(*state, 2, 1, 0x106800, 0x107000);
    allocate_from(*state, (uintptr_t)set_up, 0x100100, 0x1800);
    allocate_from(*state, (uintptr_t)tear_down, 0x102000, 24);
    LOG(*state, 1, EVENT_ALLOCATE, event_allocate, 0x100800, 8, 1, FAMILY_POOL);
    LOG(*state, 1, EVENT_ALLOCATE, event_allocate, data + 8, 8, 1, FAMILY_POOL);
    const uint64_t starts[] = {0xff000, data - 0x5000};
    size_t sure = 0;
    for (size_t i = 0; i < 2; i++) {
        struct data_place last = {0};
        for (uint64_t address = starts[i]; address < starts[i] + 0xa000; address++) {
            struct data_place place = names_data_at(*state, 1, address);
            bool is_same = place.object == last.object && place.start == last.start;
            assert_true(is_same || address - last.sure_start >= last.sure_size);
            assert_true(is_same || address == starts[i] || address - 1 - place.sure_start >= place.sure_size);
            sure += address - place.sure_start < place.sure_size;
            last = place;
        }
    }
    assert_true(sure > 0x10000);
}

static void hints_agree_with_a_search_where_blocks_nest(void **state) {
    enum { SLOTS = 40, AREA = 200000 };
    const uint64_t limits[] = {1, 1 << 10, 1 << 16, 1 << 17},
                   rooms[] = {AREA / SLOTS, AREA / SLOTS * 2, AREA};
    uint64_t starts[SLOTS] = {0};
    struct blocks blocks = {0};
    struct block removed;
    size_t hinted = 0;
    srandom(7);
    for (uint32_t round = 0; round < 20000; round++) {
        /* Small blocks and middling ones take turns, and may lie in each other and in the one large one. */
        uint64_t slot = random() % SLOTS, level = slot ? slot % 2 : 2, *start = &starts[slot];
        uint64_t most = rooms[level] / 2 < limits[level + 1] ? rooms[level] / 2 : limits[level + 1];
        blocks_remove(&blocks, *start, 0, &removed);
        *start = (slot * (AREA / SLOTS) + random() % (rooms[level] / 2)) / 4 * 4 + level +
                 (1 + random() % 2) * HINT_PAGE * HINT_SETS;
        uint64_t size = limits[level] + 1 + random() % (most - limits[level] - 4);
        blocks_add(&blocks, &(struct block){*start, size, .stack = round});
        for (int i = 0; i < 20; i++) {
            uint64_t address = starts[random() % SLOTS] + random() % (1 << random() % 14);
            const struct block *block = blocks_find(&blocks, address);
            hinted += page_hints_find(&blocks.hints, address).size != 0;
            struct block_extent extent = blocks_extent_at(&blocks, address);
            assert_int_equal(extent.size, block ? block->size : 0);
            assert_int_equal(extent.stack, block ? block->stack : 0);
        }
    }
    assert_true(hinted > 10000);
    blocks_free(&blocks);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(inlined_frames_have_their_own_lines),
        TEST(symbols_are_demangled),
        TEST(a_rebuilt_binary_is_reported_and_not_read),
        TEST(the_vdso_is_named_from_its_stored_bytes),
        TEST(globals_are_named_down_to_the_field),
        TEST(stacks_and_tls_belong_to_their_threads),
        TEST(a_reused_address_is_not_blamed_on_its_next_owner),
        TEST(a_thread_without_a_stack_pointer_claims_no_stack),
        TEST(a_late_free_spares_the_younger_block),
        TEST(a_perf_map_names_only_what_follows),
        TEST(a_jitdump_gives_lines_and_follows_moves),
        TEST(blocks_agree_with_a_plain_list),
        TEST(hints_agree_with_a_search_where_blocks_nest),
        TEST(a_sure_range_has_one_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
