/* Each touch takes the next position in time. A line's depth is the number of occupied later positions. */
#include "analysis/cache/model/lru_stack.h"

#include "base/memory.h"
#include "native/vectors.h"

#include <stb_ds.h>
#include <stdlib.h>

static void add_to_tree(struct lru_stack *stack, uint32_t word, uint32_t change) {
    for (uint32_t node = word + 1; node <= stack->word_count; node += node & -node)
        stack->tree[node - 1] += change;
}

/* Most touches are of recent lines, so a word joins the tree only once its positions are used up. */
static inline __attribute__((always_inline)) uint32_t occupy_next(struct lru_stack *stack) {
    uint32_t position = stack->next_position++, word = position / 64;
    stack->occupied[word] |= UINT64_C(1) << position % 64;
    if (position % 64 == 63)
        add_to_tree(stack, word, (uint32_t)__builtin_popcountll(stack->occupied[word]));
    return position;
}

static void vacate(struct lru_stack *stack, uint32_t position) {
    stack->occupied[position / 64] ^= UINT64_C(1) << position % 64;
    if (position / 64 < stack->next_position / 64)
        add_to_tree(stack, position / 64, UINT32_MAX);
}

static inline __attribute__((always_inline)) uint32_t count_before(const struct lru_stack *stack,
                                                                   uint32_t position) {
    uint64_t earlier = stack->occupied[position / 64] & ((UINT64_C(1) << position % 64) - 1);
    uint32_t count = (uint32_t)__builtin_popcountll(earlier);
    for (uint32_t node = position / 64; node; node &= node - 1)
        count += stack->tree[node - 1];
    return count;
}

static inline __attribute__((always_inline)) uint64_t count_after(const struct lru_stack *stack,
                                                                  uint32_t position) {
    if (position / 64 == stack->next_position / 64)
        return (uint64_t)__builtin_popcountll(stack->occupied[position / 64] >> position % 64) - 1;
    return arrlenu(stack->entries) - 1 - count_before(stack, position);
}

/* Closes the gaps between positions, and leaves room for several times as many more. */
static void compact(struct lru_stack *stack) {
    uint32_t count = (uint32_t)arrlenu(stack->entries);
    for (uint32_t i = 0; i < count; i++)
        stack->entries[i].position = count_before(stack, stack->entries[i].position);
    free(stack->occupied);
    free(stack->tree);
    stack->word_count = count / 8 + 64;
    stack->occupied = allocate(stack->word_count, sizeof *stack->occupied);
    stack->tree = allocate(stack->word_count, sizeof *stack->tree);
    for (stack->next_position = 0; stack->next_position < count;)
        occupy_next(stack);
}

static struct lru_entry *add_entry(struct lru_stack *stack, struct lru_entry entry) {
    arrput(stack->entries, entry);
    int_map_put(&stack->numbers, entry.line, arrlenu(stack->entries));
    return &arrlast(stack->entries);
}

CLONED_FOR_BIT_COUNTS static struct lru_entry *touch(struct lru_stack *stack, uint64_t line,
                                                     uint64_t *depth) {
    if (stack->next_position == stack->word_count * 64)
        compact(stack);
    uint64_t number = int_map_get(&stack->numbers, line);
    struct lru_entry *entry;
    if (number) {
        entry = &stack->entries[number - 1];
        *depth = 0;
        if (entry->position + 1 == stack->next_position)
            return entry;
        *depth = count_after(stack, entry->position);
        vacate(stack, entry->position);
    } else {
        entry = add_entry(stack, (struct lru_entry){.line = line});
        *depth = NEVER_TOUCHED;
    }
    entry->position = occupy_next(stack);
    return entry;
}

struct lru_entry *lru_stack_touch(struct lru_stack *stack, uint64_t line, uint64_t *depth) {
    return touch(stack, line, depth);
}

void lru_stack_filter(struct lru_stack *stack, bool (*keep)(uint64_t line, const void *context),
                      const void *context) {
    struct lru_entry *before = stack->entries;
    stack->entries = NULL;
    int_map_free(&stack->numbers);
    for (size_t i = 0; i < arrlenu(before); i++) {
        if (keep(before[i].line, context))
            add_entry(stack, before[i]);
        else
            vacate(stack, before[i].position);
    }
    arrfree(before);
}

void lru_stack_free(struct lru_stack *stack) {
    arrfree(stack->entries);
    int_map_free(&stack->numbers);
    free(stack->occupied);
    free(stack->tree);
    *stack = (struct lru_stack){0};
}
