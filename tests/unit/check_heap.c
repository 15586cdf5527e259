/* The checker's allocator, shadow and leak search, at an address that the sanitizers leave free. */
#include "unit.h"

#include "engine/runtime/check/leaks.h"
#include "engine/runtime/check/pools.h"
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/stacks.h"

#include <sched.h>
#include <stdlib.h>

#define TEST_RESERVATION (40 * TEBIBYTE)

static struct check_settings settings;
static struct heap_cache cache;

void acquire(uint32_t *lock) {
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
        sched_yield();
}

void release(uint32_t *lock) {
    __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

static bool map_afresh(uint64_t start) {
    return SYSCALL(mmap, start, RESERVATION_SIZE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == (long)start;
}

static int start_heap(void **state) {
    settings = (struct check_settings){1 << 20, 16, 16, .allocation_fill = -1, .free_fill = -1};
    cache = (struct heap_cache){0};
    prepare_fresh_pattern();
    heap_start(TEST_RESERVATION, &settings);
    return !map_afresh(TEST_RESERVATION) || !map_afresh(page_down((uint64_t)shadow_of(TEST_RESERVATION)));
}

static struct block *take(uint64_t size, uint64_t site) {
    return heap_allocate(&cache,
                         (struct block_request){size, .stack = stack_intern(&site, 1, ROUTINE_MALLOC, 0)});
}

static void assert_guarded(const struct block *block) {
    assert_int_equal(shadow_allowed(block->start, block->size + 1), block->size);
    for (uint64_t i = 0; i < settings.red_zone; i++) {
        assert_int_equal(shadow_allowed(block->start - 1 - i, 1), 0);
        assert_int_equal(shadow_allowed(block->start + block->size + i, 1), 0);
    }
    assert_ptr_equal(heap_block_near(block->start + block->size), block);
    assert_ptr_equal(heap_block_near(block->start - 1), block);
}

static void random_blocks_stay_apart_and_guarded(void **state) {
    struct block *blocks[200] = {0};
    srandom(1);
    for (int round = 0; round < 20000; round++) {
        struct block **slot = &blocks[random() % COUNT_OF(blocks)];
        uint8_t mark = (uint8_t)(slot - blocks + 1);
        if (*slot) {
            assert_guarded(*slot);
            assert_true(!(*slot)->size || ((uint8_t *)(*slot)->start)[(*slot)->size - 1] == mark);
            assert_true(heap_free(&cache, *slot, 0));
            assert_int_equal(shadow_allowed((*slot)->start + (*slot)->size / 2, 1), 0);
        }
        struct block_request request = {random() % (2 << random() % (round % 50 ? 12 : 22)),
                                        1 << random() % 14, .zeroed = round % 2};
        *slot = heap_allocate(&cache, request);
        uint8_t *bytes = (uint8_t *)(*slot)->start;
        assert_int_equal((*slot)->start % greater(request.alignment, 16), 0);
        assert_true(!request.zeroed || !request.size || !(bytes[0] | bytes[request.size - 1]));
        memset(bytes, mark, request.size);
    }
}

static void a_freed_block_waits_for_the_quarantine(void **state) {
    struct block *first = take(1000, 1);
    assert_true(heap_free(&cache, first, 0));
    assert_false(heap_free(&cache, first, 0));
    uint64_t freed = 0;
    for (struct block *block; (block = take(1000, 1)) != first; freed += 1000) {
        assert_true(freed < 2 * settings.quarantine_bytes);
        heap_free(&cache, block, 0);
    }
    assert_true(freed >= settings.quarantine_bytes - 1000);
}

static void impossible_sizes_are_refused(void **state) {
    assert_null(take(UINT64_MAX - 8, 1));
    assert_null(take(UINT64_C(1) << 35, 1));
    assert_null(heap_allocate(&cache, (struct block_request){1, UINT64_C(1) << 63}));
    assert_non_null(take(UINT64_C(31) << 30, 1));
}

static void visit_all(uint64_t start, uint64_t end, memory_scanner *scan) {
    scan(start, end);
}

static bool always(uint64_t address) {
    return true;
}

static bool suppress_site_9(enum leak_kind kind, uint32_t stack, struct check_amount amount,
                            uint64_t indirect) {
    return stack_at(stack)->pcs[0] == 9;
}

static struct check_totals search_from(uint64_t root) {
    struct leak_search search = {&settings, 0xf, visit_all, always, always, suppress_site_9};
    struct check_totals totals;
    leaks_begin(&search);
    leaks_add_root(root);
    leaks_finish(&totals);
    return totals;
}

static void assert_bytes(struct check_totals totals, const uint64_t wanted[LEAK_KINDS]) {
    for (size_t kind = 0; kind < LEAK_KINDS; kind++)
        assert_int_equal(totals.leaks[kind].bytes, wanted[kind]);
}

static void point(const struct block *from, size_t word, uint64_t to) {
    ((uint64_t *)from->start)[word] = to;
}

static void leaks_are_classed_by_their_best_path(void **state) {
    struct block *a = take(16, 1), *b = take(32, 2), *c = take(64, 3), *d = take(128, 4);
    point(a, 0, b->start + 1);
    point(b, 0, c->start);
    point(d, 0, a->start);
    assert_bytes(search_from(a->start), (uint64_t[]){128, 0, 96, 16});
    assert_bytes(search_from(a->start + 16), (uint64_t[]){128, 112, 0, 0});
    assert_bytes(search_from(d->start + 8), (uint64_t[]){0, 0, 240, 0});
    point(a, 1, c->start);
    assert_bytes(search_from(d->start), (uint64_t[]){0, 0, 32, 208});
    point(c, 0, d->start);
    assert_bytes(search_from(0), (uint64_t[]){16, 224, 0, 0});
}

static void a_length_header_makes_an_interior_pointer_count(void **state) {
    struct block *block = take(48, 1);
    point(block, 0, 40);
    assert_int_equal(search_from(block->start + 8).leaks[LEAK_POSSIBLE].blocks, 1);
    settings.heuristics = HEURISTIC_LENGTH_64;
    assert_int_equal(search_from(block->start + 8).leaks[LEAK_REACHABLE].blocks, 1);
}

static void a_suppressed_leak_covers_what_it_holds(void **state) {
    point(take(16, 9), 0, take(32, 1)->start);
    point(take(64, 2), 0, take(128, 1)->start);
    assert_bytes(search_from(0), (uint64_t[]){64, 160, 0, 0}); /* as Valgrind counts them */
    settings.suppresses_indirect = true;
    struct check_totals totals = search_from(0);
    assert_int_equal(totals.suppressed.bytes, 48);
    assert_bytes(totals, (uint64_t[]){64, 128, 0, 0});
}

static void a_pools_blocks_count_in_place_of_its_memory(void **state) {
    struct block *memory = take(4096, 1);
    struct pool *pool = pool_create(1, 0, 0);
    for (uint64_t i = 0; i < 100; i++)
        pool_add(pool, memory->start + i * 37 % 100 * 32, 16, memory->allocated);
    point(memory, 0, memory->start + 64);
    assert_bytes(search_from(memory->start), (uint64_t[]){98 * 16, 0, 0, 32});
    pool_remove(pool_block_at(pool, memory->start + 64), 0);
    assert_int_equal(pool_block_near(memory->start + 70)->state, BLOCK_FREED);
    assert_bytes(search_from(memory->start), (uint64_t[]){98 * 16, 0, 0, 16});
}

#define heap_test(test) cmocka_unit_test_setup(test, start_heap)

int main(void) {
    const struct CMUnitTest tests[] = {
        heap_test(random_blocks_stay_apart_and_guarded),
        heap_test(a_freed_block_waits_for_the_quarantine),
        heap_test(impossible_sizes_are_refused),
        heap_test(leaks_are_classed_by_their_best_path),
        heap_test(a_length_header_makes_an_interior_pointer_count),
        heap_test(a_suppressed_leak_covers_what_it_holds),
        heap_test(a_pools_blocks_count_in_place_of_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
