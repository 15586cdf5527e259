/* The unwinding rule for each address that a thread has met. Each thread has its own, and so needs no lock.
 */
#pragma once

#include "engine/runtime/frame_rules.h"

/* A key is an address that is returned to or, with this bit, an instruction's own. */
#define IS_EXACT (UINT64_C(1) << 63)

/* Beside enum rule_flags: no call precedes the address, so it was planted, as at the root of a coroutine. */
enum { RULE_IS_PLANTED = 16 };

struct cached_rule {
    uint64_t key; /* 0 if unused */
    struct frame_rule rule;
};

struct rule_cache {
    struct cached_rule *slots;
    uint32_t capacity, count;
    uint64_t unloads; /* the process's, when it was last emptied */
};

/* Needed at first, and after a module has gone. False without memory. */
bool empty_rule_cache(struct rule_cache *cache);

struct frame_rule learn_rule(struct rule_cache *cache, uint64_t key);

static inline struct cached_rule *rule_slot(const struct rule_cache *cache, uint64_t key) {
    uint32_t index = (uint32_t)(key * 0x9e3779b97f4a7c15 >> 40);
    while (cache->slots[index &= cache->capacity - 1].key != key && cache->slots[index].key)
        index++;
    return &cache->slots[index];
}

static inline struct frame_rule rule_for(struct rule_cache *cache, uint64_t key) {
    const struct cached_rule *slot = rule_slot(cache, key);
    return slot->key ? slot->rule : learn_rule(cache, key);
}
