#include "analysis/cache/model/directory.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>

struct directory_space {
    uint64_t key;
    struct directory_block *value;
};

void directory_init(struct directory *directory, unsigned space_shift) {
    *directory = (struct directory){space_shift,
                                    .recent = allocate(DIRECTORY_RECENT_BLOCKS, sizeof *directory->recent)};
}

void directory_load_block(struct directory *directory, uint64_t key) {
    uint64_t space = key * DIRECTORY_BLOCK_LINES >> directory->space_shift;
    if (hmgeti(directory->spaces, space) < 0)
        hmput(directory->spaces, space, NULL);
    struct directory_space *blocks = hmgetp(directory->spaces, space);
    line_state *states = hmget(blocks->value, key);
    if (!states) {
        states = allocate(DIRECTORY_BLOCK_LINES, sizeof *states);
        hmput(blocks->value, key, states);
    }
    directory->recent[recent_block_index(key)] = (struct recent_block){key, .states = states};
}

static line_state start_sharing(struct directory *directory, uint16_t first_user) {
    struct shared_line *line = allocate(1, sizeof *line + 2 * sizeof *line->copies);
    *line = (struct shared_line){
        .owner = first_user, .last_writer = NO_CORE, .last_taker = NO_CORE, .copy_count = 1};
    line->copies[0] = (struct copy){.core = first_user, .state = COPY_HELD};
    if (!arrlenu(directory->vacant)) {
        arrput(directory->vacant, (uint32_t)arrlenu(directory->shared));
        arrput(directory->shared, NULL);
    }
    uint32_t index = arrpop(directory->vacant);
    directory->shared[index] = line;
    return FIRST_SHARED_STATE + index;
}

struct shared_line *directory_add_copy(struct directory *directory, line_state *state, uint16_t core) {
    if (*state < FIRST_SHARED_STATE)
        *state = start_sharing(directory, (uint16_t)(*state - 1));
    struct shared_line **line = &directory->shared[*state - FIRST_SHARED_STATE];
    size_t count = (*line)->copy_count;
    if (count > 1 && !(count & (count - 1)))
        *line = reallocate(*line, 1, sizeof **line + 2 * count * sizeof(struct copy));
    (*line)->copies[(*line)->copy_count++] = (struct copy){.core = core, .state = COPY_HELD};
    return *line;
}

static void free_block(struct directory *directory, line_state *states) {
    for (size_t i = 0; i < DIRECTORY_BLOCK_LINES; i++) {
        if (states[i] >= FIRST_SHARED_STATE) {
            uint32_t index = states[i] - FIRST_SHARED_STATE;
            free(directory->shared[index]);
            directory->shared[index] = NULL;
            arrput(directory->vacant, index);
        }
    }
    free(states);
}

void directory_forget(struct directory *directory, uint64_t space) {
    struct directory_block *blocks = hmget(directory->spaces, space);
    for (size_t i = 0; i < hmlenu(blocks); i++) {
        struct recent_block *recent = &directory->recent[recent_block_index(blocks[i].key)];
        recent->key = recent->key == blocks[i].key ? 0 : recent->key;
        free_block(directory, blocks[i].value);
    }
    hmfree(blocks);
    (void)hmdel(directory->spaces, space);
}

void directory_free(struct directory *directory) {
    while (hmlenu(directory->spaces))
        directory_forget(directory, directory->spaces[0].key);
    hmfree(directory->spaces);
    arrfree(directory->shared);
    arrfree(directory->vacant);
    free(directory->recent);
}
