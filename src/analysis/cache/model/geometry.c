#include "analysis/cache/model/geometry.h"

#include "base/memory.h"
#include "base/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

const char *const level_names[] = {"L1I", "L1D", "L2", "LL", "TLB_L1I", "TLB_L1D", "TLB_L2"};
const char *const policy_names[] = {"LRU", "PLRU", "BIT_PLRU", "FIFO", "LFU", "RRIP"};
const char *const prefetcher_names[] = {"none", "nextline", "stride"};

/* In lines or entries. The model takes 12 bytes for each, and a first level more. */
enum { PRIVATE_CAPACITY_LIMIT = 1 << 22, SHARED_CAPACITY_LIMIT = 1 << 26 };

struct geometry geometry_generic(void) {
    return (struct geometry){
        .line_size = 64,
        .page_size = 4096,
        .coherent = true,
        .levels = {[LEVEL_L1I] = {32 << 10, 8},
                   [LEVEL_L1D] = {32 << 10, 8},
                   [LEVEL_L2] = {512 << 10, 8},
                   [LEVEL_LL] = {8 << 20, 16},
                   [LEVEL_ITLB] = {64, 8},
                   [LEVEL_DTLB] = {64, 4},
                   [LEVEL_L2TLB] = {1536, 12}},
    };
}

static int folded(char letter) {
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

/* What follows `prefix` in `name`, or NULL. */
static const char *after_any_case(const char *name, const char *prefix) {
    for (; *prefix; name++, prefix++)
        if (folded(*name) != folded(*prefix))
            return NULL;
    return name;
}

bool is_same_name(const char *name, const char *other) {
    const char *rest = after_any_case(name, other);
    return rest && !*rest;
}

bool parse_quantity(const char *name, const char *value, uint64_t *quantity, struct error *error) {
    return parse_size(value, quantity) ||
           fail(error, "%s is '%s'; give a whole number, such as 8, 48K or 2MiB", name, value);
}

bool parse_switch(const char *name, const char *value, bool *on, struct error *error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            *on = i % 2;
            return true;
        }
    }
    return fail(error, "%s is '%s'; give true or false", name, value);
}

static bool parse_bounded(const char *name, const char *value, uint32_t lowest, uint32_t highest,
                          uint32_t *result, struct error *error) {
    uint64_t number = 0;
    if (!parse_quantity(name, value, &number, error))
        return false;
    if (number < lowest || number > highest)
        return fail(error, "%s is %s; give %u to %u", name, value, lowest, highest);
    *result = (uint32_t)number;
    return true;
}

static bool parse_power(const char *name, const char *value, uint32_t lowest, uint32_t highest,
                        uint32_t *result, struct error *error) {
    if (!parse_bounded(name, value, lowest, highest, result, error))
        return false;
    return !(*result & (*result - 1)) || fail(error, "%s is %s; give a power of two", name, value);
}

static bool set_policy(struct shape *shapes, size_t count, const char *name, const char *value,
                       struct error *error) {
    for (enum policy policy = 0; policy < POLICY_COUNT; policy++) {
        if (is_same_name(value, policy_names[policy]) ||
            (policy == POLICY_PLRU && is_same_name(value, "tree_PLRU"))) {
            for (size_t i = 0; i < count; i++)
                shapes[i].policy = policy;
            return true;
        }
    }
    return fail(error, "%s is '%s'; give LRU, PLRU, BIT_PLRU, FIFO, LFU or RRIP", name, value);
}

static bool set_prefetcher(struct geometry *geometry, const char *name, const char *value,
                           struct error *error) {
    for (enum prefetcher kind = 0; kind < PREFETCHER_COUNT; kind++) {
        if (is_same_name(value, prefetcher_names[kind]) ||
            (kind == PREFETCH_NEXT_LINE && is_same_name(value, "next_line"))) {
            geometry->prefetcher = kind;
            return true;
        }
    }
    return fail(error, "%s is '%s'; give none, nextline or stride", name, value);
}

static const char *size_suffix(enum level level) {
    return is_tlb(level) ? "_entries" : "_size";
}

static bool set_level(struct geometry *geometry, const char *name, const char *value, struct error *error) {
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        struct shape *shape = &geometry->levels[level];
        const char *suffix = after_any_case(name, level_names[level]);
        if (!suffix)
            continue;
        if (is_same_name(suffix, size_suffix(level)))
            return parse_quantity(name, value, &shape->size, error);
        if (is_same_name(suffix, "_assoc")) {
            shape->ways_chosen = true;
            return parse_bounded(name, value, 1, WAY_LIMIT, &shape->ways, error);
        }
        if (is_same_name(suffix, "_replace_policy"))
            return set_policy(shape, 1, name, value, error);
        if (is_same_name(suffix, "_inclusive") && (level == LEVEL_L2 || level == LEVEL_LL))
            return parse_switch(name, value, &shape->inclusive, error);
    }
    return fail(error, "there is no setting '%s'; `memtick sim --help` lists them", name);
}

bool geometry_set(struct geometry *geometry, const char *name, const char *value, struct error *error) {
    if (is_same_name(name, "cores") || is_same_name(name, "num_cores"))
        return parse_bounded(name, value, 1, CORE_LIMIT, &geometry->cores, error);
    if (is_same_name(name, "line_size"))
        return parse_power(name, value, 8, 4096, &geometry->line_size, error);
    if (is_same_name(name, "page_size"))
        return parse_power(name, value, 4096, 1 << 30, &geometry->page_size, error);
    if (is_same_name(name, "replace_policy"))
        return set_policy(geometry->levels, LEVEL_ITLB, name, value, error);
    if (is_same_name(name, "TLB_replace_policy"))
        return set_policy(geometry->levels + LEVEL_ITLB, LEVEL_COUNT - LEVEL_ITLB, name, value, error);
    if (is_same_name(name, "data_prefetcher"))
        return set_prefetcher(geometry, name, value, error);
    if (is_same_name(name, "coherence") || is_same_name(name, "coherent"))
        return parse_switch(name, value, &geometry->coherent, error);
    if (is_same_name(name, "conflicts"))
        return parse_switch(name, value, &geometry->classify_conflicts, error);
    return set_level(geometry, name, value, error);
}

uint64_t geometry_capacity(const struct geometry *geometry, enum level level) {
    return geometry->levels[level].size / (is_tlb(level) ? 1 : geometry->line_size);
}

static bool finish_level(struct geometry *geometry, enum level level, struct error *error) {
    struct shape *shape = &geometry->levels[level];
    const char *name = level_names[level], *suffix = size_suffix(level);
    uint64_t unit = is_tlb(level) ? 1 : geometry->line_size, capacity = geometry_capacity(geometry, level);
    uint64_t limit = level == LEVEL_LL ? SHARED_CAPACITY_LIMIT : PRIVATE_CAPACITY_LIMIT;
    if (shape->size == 0)
        return level == LEVEL_L2 || level == LEVEL_L2TLB ||
               fail(error, "%s%s is 0, but only L2 and TLB_L2 can be left out", name, suffix);
    if (capacity > limit)
        return fail(error, "%s%s is %" PRIu64 "; give at most %" PRIu64, name, suffix, shape->size,
                    limit * unit);
    if (shape->size % unit)
        return fail(error, "%s%s is %" PRIu64 "; give a multiple of line_size, %" PRIu64, name, suffix,
                    shape->size, unit);
    while (!shape->ways_chosen && capacity % shape->ways)
        shape->ways--;
    if (capacity % shape->ways)
        return fail(error,
                    "%s%s %" PRIu64 " does not divide into sets of %s_assoc %u; give a multiple of %" PRIu64,
                    name, suffix, shape->size, name, shape->ways, shape->ways * unit);
    return true;
}

bool geometry_finish(struct geometry *geometry, struct error *error) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (!finish_level(geometry, level, error))
            return false;
    return true;
}
