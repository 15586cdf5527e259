#include "output/heap/flame.h"

#include "base/arrays.h"
#include "base/int_map.h"
#include "base/memory.h"

#include <stdlib.h>

enum { STACKS_PER_WEIGHT = 400 };

static const int weights[] = {COUNT_BYTES, COUNT_ALLOCATIONS, COUNT_PEAK_BYTES, COUNT_LEAKED_BYTES};

static int compare_weights(const void *left, const void *right, void *weight) {
    const struct flame_stack *one = left, *other = right;
    uint64_t mine = one->counts[*(int *)weight], theirs = other->counts[*(int *)weight];
    return (mine > theirs) - (mine < theirs);
}

static void move_heaviest(struct flame_stack *from, struct flame_stack **to) {
    for (size_t i = 0; from && i < COUNT_OF(weights); i++) {
        int weight = weights[i];
        qsort_r(from, arrlenu(from), sizeof *from, compare_weights, &weight);
        for (size_t moved = 0; moved < STACKS_PER_WEIGHT && arrlenu(from) && arrlast(from).counts[weight];
             moved++)
            arrput(*to, arrpop(from));
    }
}

static struct flame_stack *fold_by_innermost_frame(struct names *names, const struct flame_stack *stacks) {
    struct flame_stack *folded = NULL;
    struct int_map numbers = {0};
    for (const struct flame_stack *each = stacks; each != array_end(stacks); each++) {
        uint64_t key = 1 + (uint64_t)(each->stack ? names_stack_top(names, each->stack) : 0);
        if (!int_map_get(&numbers, key)) {
            arrput(folded, ((struct flame_stack){each->stack, true}));
            int_map_put(&numbers, key, arrlenu(folded));
        }
        for (size_t i = 0; folded && i < COUNT_OF(weights); i++)
            folded[int_map_get(&numbers, key) - 1].counts[weights[i]] += each->counts[weights[i]];
    }
    int_map_free(&numbers);
    return folded;
}

struct flame_stack *choose_flame_stacks(const struct heap_model *model, size_t *omitted) {
    struct flame_stack *rest = NULL, *chosen = NULL;
    for (const struct origin *origin = model->origins; origin != array_end(model->origins); origin++) {
        if (origin->kind == BLOCK_MAPPING)
            continue;
        arrput(rest, ((struct flame_stack){origin->stack}));
        memcpy(arrlast(rest).counts, origin->counts, sizeof origin->counts);
    }
    move_heaviest(rest, &chosen);
    *omitted = arrlenu(rest);
    struct flame_stack *folded = fold_by_innermost_frame(model->names, rest);
    move_heaviest(folded, &chosen);
    arrfree(folded);
    arrfree(rest);
    return chosen;
}
