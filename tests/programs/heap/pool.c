// An allocator of the program's own, which cuts up a block from malloc. With -DMARKED it says what it does.
#include "keep.h"

#include <stdlib.h>

#ifdef MARKED
#include <memtick/annotate.h>
#else
#define MEMTICK_POOL_ALLOCATED(block, size)
#define MEMTICK_POOL_FREED(block)
#endif

struct pool {
    char *memory;
    size_t used;
};

APART static void *pool_get(struct pool *pool, size_t size) {
    if (!pool->memory)
        pool->memory = malloc(1 << 16);
    void *block = pool->memory + pool->used;
    pool->used += size;
    MEMTICK_POOL_ALLOCATED(block, size);
    return block;
}

APART static void pool_put(struct pool *pool, void *block) {
    MEMTICK_POOL_FREED(block);
}

APART static void kept_pool(void) {
    static struct pool pool;
    for (int i = 0; i < 10; i++) {
        void *block = pool_get(&pool, 24);
        if (i % 2 == 0)
            pool_put(&pool, block);
    }
}

APART static void dropped_pool(void) {
    struct pool pool = {0};
    for (int i = 0; i < 3; i++)
        pool_get(&pool, 100);
    free(pool.memory);
}

int main(void) {
    kept_pool();
    dropped_pool();
    return 0;
}
