#include "analysis/cache/this_machine.h"

#include <cpuid.h>

enum { ZEN_5 = 0x1a };

static unsigned amd_family(void) {
    unsigned signature, unused;
    __cpuid(1, signature, unused, unused, unused);
    return (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
}

/* AMD describes its TLBs for 4 KiB pages in EBX of two leaves, which Intel leaves 0. */
static void read_amd_tlbs(struct geometry *geometry) {
    static const uint8_t encoded_ways[16] = {0, 1, 2, 3, 4, 6, 8, 0, 16, 0, 32, 48, 64, 96, 128, 0};
    unsigned unused, tlbs;
    if (!__get_cpuid(0x80000005, &unused, &tlbs, &unused, &unused))
        return;
    for (enum level level = LEVEL_ITLB; level <= LEVEL_DTLB; level++, tlbs >>= 16) {
        unsigned entries = tlbs & 0xff, ways = tlbs >> 8 & 0xff;
        set_shape(geometry, level, entries, ways == 0xff ? entries : ways);
    }
    if (!__get_cpuid(0x80000006, &unused, &tlbs, &unused, &unused))
        return;
    /* From Zen 5 on, the size is in units of 32. Hypervisors hide the bit that says so, or make up a plain
     * size. */
    unsigned entries = tlbs >> 16 & 0xfff;
    set_shape(geometry, LEVEL_L2TLB, amd_family() >= ZEN_5 && entries < 512 ? entries * 32 : entries,
              encoded_ways[tlbs >> 28]);
}

/* Intel's leaf 0x18 has a sub-leaf for each TLB. */
static void read_intel_tlbs(struct geometry *geometry) {
    enum { DATA = 1, INSTRUCTION = 2, UNIFIED = 3, LOADS = 4, SUB_LEAF_LIMIT = 32 };
    unsigned last, unused, pages_and_ways, sets, kind;
    if (!__get_cpuid_count(0x18, 0, &last, &unused, &unused, &unused))
        return;
    for (unsigned leaf = 0; leaf <= last && leaf < SUB_LEAF_LIMIT; leaf++) {
        __cpuid_count(0x18, leaf, unused, pages_and_ways, sets, kind);
        unsigned type = kind & 0x1f, depth = kind >> 5 & 7, ways = pages_and_ways >> 16;
        if (!(pages_and_ways & 1))
            continue;
        if (depth == 1 && (type == INSTRUCTION || type == DATA || type == LOADS))
            set_shape(geometry, type == INSTRUCTION ? LEVEL_ITLB : LEVEL_DTLB, (uint64_t)ways * sets, ways);
        else if (depth == 2 && type == UNIFIED)
            set_shape(geometry, LEVEL_L2TLB, (uint64_t)ways * sets, ways);
    }
}

void read_tlbs(struct geometry *geometry) {
    read_amd_tlbs(geometry);
    read_intel_tlbs(geometry);
}
