#include "engine/runtime/check/stacks.h"

#include "native/clock.h"

enum { BUCKET_BITS = 17, HEADER_WORDS = sizeof(struct stack) / 8 };

/* The area holds the empty stack, the buckets, and then the other stacks. */
static uint64_t words_used = HEADER_WORDS + (sizeof(uint32_t) << BUCKET_BITS) / 8;

static uint32_t hash_of(const uint64_t *pcs, size_t depth, uint64_t tag) {
    uint64_t hash = tag;
    for (size_t i = 0; i < depth; i++)
        hash = (hash << 13 | hash >> 51) + pcs[i];
    return (uint32_t)((hash ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static bool holds(const struct stack *stack, const uint64_t *pcs, size_t depth) {
    uint64_t difference = stack->depth ^ depth;
    for (size_t i = 0; !difference && i < depth; i++)
        difference = stack->pcs[i] ^ pcs[i];
    return !difference;
}

/* Two threads may add the same stack at once. It then has two numbers, which does no harm. */
uint32_t stack_intern(const uint64_t *pcs, size_t depth, enum check_routine routine, uint64_t tag) {
    uint32_t hash = hash_of(pcs, depth, tag);
    uint32_t *bucket = (uint32_t *)stack_at(HEADER_WORDS) + (hash >> (32 - BUCKET_BITS));
    for (uint32_t number = __atomic_load_n(bucket, __ATOMIC_ACQUIRE); number;
         number = stack_at(number)->next) {
        const struct stack *stack = stack_at(number);
        if (stack->hash == hash && stack->tag == tag && stack->routine == routine && holds(stack, pcs, depth))
            return number;
    }
    uint64_t number = __atomic_fetch_add(&words_used, HEADER_WORDS + depth, __ATOMIC_RELAXED);
    if (number + HEADER_WORDS + depth > UINT32_MAX)
        return 0;
    struct stack *stack = stack_at((uint32_t)number);
    *stack = (struct stack){.hash = hash,
                            .tag = tag,
                            .tsc = read_clock_unordered(),
                            .routine = (uint16_t)routine,
                            .depth = (uint16_t)depth};
    for (size_t i = 0; i < depth; i++)
        stack->pcs[i] = pcs[i];
    while (!__atomic_compare_exchange_n(bucket, &stack->next, (uint32_t)number, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        ;
    return (uint32_t)number;
}

void stack_export(uint32_t number, struct check_stack *out) {
    const struct stack *stack = stack_at(number);
    out->tsc = stack->tsc;
    out->routine = stack->routine;
    out->depth = stack->depth;
    for (size_t i = 0; i < stack->depth; i++)
        out->pcs[i] = stack->pcs[i];
}
