#include "cachesim/portion.h"

#include "base/memory.h"

#include <stdlib.h>

/* Fewer are not worth the passes' fixed costs. More would not stay in the real first level. */
enum { ENOUGH = 512 };

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool tlb_suits(const struct geometry *geometry) {
    uint64_t ways = geometry->levels[LEVEL_DTLB].ways, sets = geometry_capacity(geometry, LEVEL_DTLB) / ways;
    return ways <= WAY_GROUP ? sets <= EXPRESS_SETS && !(sets & (sets - 1))
                             : sets == 1 && ways >= WIDE_TLB_LEAST && ways <= WIDE_TLB_LIMIT;
}

struct bulk *bulk_create(struct machine *machine, size_t room) {
    if (!has_avx512() || !machine->puts_off_second_level || !machine_has_small_pages(machine) ||
        !tlb_suits(&machine->geometry))
        return NULL;
    struct bulk *bulk = machine->bulk = allocate(1, sizeof *bulk);
    bulk->next = bulk->queue = allocate(ENOUGH + room + LANES, sizeof *bulk->queue);
    bulk->machine = machine;
    bulk->portion = allocate_aligned(1, sizeof *bulk->portion);
    bulk->page_marks = allocate(1, sizeof *bulk->page_marks);
    return bulk;
}

void bulk_destroy(struct bulk *bulk) {
    if (!bulk)
        return;
    free(bulk->queue);
    free(bulk->portion);
    free(bulk->page_marks);
    free(bulk);
}

void bulk_make_room(struct bulk *bulk) {
    if (bulk->next - bulk->queue >= ENOUGH)
        bulk_drain(bulk);
}
