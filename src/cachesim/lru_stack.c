/* Each touch takes the next position in time. A line's depth is the number of occupied later positions. */
#include "cachesim/lru_stack.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>

static void flip(struct lru_stack *stack, uint32_t position, uint32_t change) {
    stack->occupied[position / 64] ^= UINT64_C(1) << position % 64;
    for (uint32_t node = position / 64 + 1; node <= stack->word_count; node += node & -node)
        stack->tree[node - 1] += change;
}

static uint32_t count_before(const struct lru_stack *stack, uint32_t position) {
    uint64_t earlier = stack->occupied[position / 64] & ((UINT64_C(1) << position % 64) - 1);
    uint32_t count = (uint32_t)__builtin_popcountll(earlier);
    for (uint32_t node = position / 64; node; node &= node - 1)
        count += stack->tree[node - 1];
    return count;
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
    for (stack->next_position = 0; stack->next_position < count; stack->next_position++)
        flip(stack, stack->next_position, 1);
}

static struct lru_entry *add_entry(struct lru_stack *stack, struct lru_entry entry) {
    arrput(stack->entries, entry);
    int_map_put(&stack->numbers, entry.line, arrlenu(stack->entries));
    return &arrlast(stack->entries);
}

struct lru_entry *lru_stack_touch(struct lru_stack *stack, uint64_t line, uint64_t *depth) {
    if (stack->next_position == stack->word_count * 64)
        compact(stack);
    uint64_t number = int_map_get(&stack->numbers, line);
    struct lru_entry *entry;
    if (number) {
        entry = &stack->entries[number - 1];
        *depth = 0;
        if (entry->position + 1 == stack->next_position)
            return entry;
        *depth = arrlenu(stack->entries) - 1 - count_before(stack, entry->position);
        flip(stack, entry->position, UINT32_MAX);
    } else {
        entry = add_entry(stack, (struct lru_entry){.line = line});
        *depth = NEVER_TOUCHED;
    }
    entry->position = stack->next_position++;
    flip(stack, entry->position, 1);
    return entry;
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
            flip(stack, before[i].position, UINT32_MAX);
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
