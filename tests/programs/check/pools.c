/* An allocator that tells Valgrind what it does. Comments give what must be reported. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <valgrind/memcheck.h>

static volatile char sink;

static void use_pool(char *memory) {
    VALGRIND_MAKE_MEM_NOACCESS(memory, 4096);
    VALGRIND_CREATE_MEMPOOL(memory, 8, 0);
    VALGRIND_MEMPOOL_ALLOC(memory, memory + 16, 10);
    VALGRIND_MEMPOOL_ALLOC(memory, memory + 64, 32);
    VALGRIND_MEMPOOL_ALLOC(memory, memory + 128, 5);
    memory[25] = 1;
    memory[26] = 1; /* invalid-write */
    VALGRIND_MEMPOOL_FREE(memory, memory + 16);
    sink = memory[16];                          /* use-after-free */
    VALGRIND_MEMPOOL_FREE(memory, memory + 16); /* double-free */
    VALGRIND_MEMPOOL_TRIM(memory, memory + 64, 16);
    sink = memory[79];
    sink = memory[80];  /* invalid-read */
    sink = memory[128]; /* use-after-free */
    printf("exists %u", VALGRIND_MEMPOOL_EXISTS(memory));
    VALGRIND_DESTROY_MEMPOOL(memory);
    printf(" then %u\n", VALGRIND_MEMPOOL_EXISTS(memory));
}

static void use_loose_blocks(char *memory) {
    VALGRIND_MALLOCLIKE_BLOCK(memory + 1000, 10, 4, 0); /* leak */
    VALGRIND_RESIZEINPLACE_BLOCK(memory + 1000, 10, 20, 4);
    memory[1019] = 1;
    memory[1020] = 1; /* invalid-write */
    VALGRIND_DISABLE_ERROR_REPORTING;
    memory[1021] = 1;
    VALGRIND_ENABLE_ERROR_REPORTING;
    (void)VALGRIND_CHECK_MEM_IS_ADDRESSABLE(memory + 1000, 21); /* invalid-read */
}

int main(void) {
    char *mapped = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("running %u\n", RUNNING_ON_VALGRIND);
    VALGRIND_STACK_DEREGISTER(VALGRIND_STACK_REGISTER(mapped, mapped + 8191));
    use_pool(mapped);
    use_loose_blocks(malloc(4096)); /* NOLINT */
    mapped = mmap(mapped, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    sink = mapped[16];
    printf("errors %u\n", VALGRIND_COUNT_ERRORS);
    VALGRIND_LOAD_PDB_DEBUGINFO(0, 0, 0, 0); /* not supported */
    return 0;
}
