/* Does things that look like mistakes, and are none. */
#include <dlfcn.h>
#include <errno.h>
#include <immintrin.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static void *volatile exchanged;
static volatile int started;
static volatile size_t too_large = PTRDIFF_MAX - 100;
static __thread void *volatile per_thread;
static ucontext_t outside, inside;

static void *churn(void *unused) {
    for (int i = 0; i < 20000; i++) {
        char *block = malloc((size_t)i % 300 + 1);
        block[i % 300] = 1;
        free(__atomic_exchange_n(&exchanged, block, __ATOMIC_ACQ_REL));
    }
    return unused;
}

/* Still running at exit, with the only pointer in a register. */
static void *hold_in_register(void *unused) {
    void *block = malloc(11);
    __atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST);
    for (;;)
        __asm__ volatile("pause" : "+r"(block));
    return unused;
}

static void *hold_on_stack(void *unused) {
    void *volatile block = malloc(12);
    per_thread = malloc(13);
    __atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST);
    pause();
    return block ? unused : NULL;
}

static void use_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < 5; i++) {
        if (fork() == 0)
            execl("/bin/true", "true", strdup("forked while others allocate"), NULL); /* NOLINT */
        wait(NULL);
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    pthread_create(&threads[0], NULL, hold_in_register, NULL);
    pthread_create(&threads[1], NULL, hold_on_stack, NULL);
    while (started < 2)
        continue;
}

static void coroutine(void) {
    void *volatile block = malloc(14);
    swapcontext(&inside, &outside);
    free(block);
}

/* Its stack is a block with a guard page, and it never finishes. */
static void leave_a_coroutine(void) {
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = valloc(1 << 16), .ss_size = 1 << 16};
    mprotect(inside.uc_stack.ss_sp, 4096, PROT_NONE);
    makecontext(&inside, coroutine, 0);
    swapcontext(&outside, &inside);
}

__attribute__((target("avx2"))) static int use_masks(int *three) {
    __m256i mask = _mm256_setr_epi32(-1, -1, -started / 2, 0, 0, 0, 0, 0);
    _mm256_maskstore_epi32(three, mask, _mm256_set1_epi32(5));
    __m256i all =
        _mm256_mask_i32gather_epi32(mask, three, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), mask, 4);
    return _mm256_extract_epi32(all, 2) + _mm256_extract_epi32(_mm256_maskload_epi32(three, mask), 1);
}

__attribute__((target("avx512f"))) static int use_wide_masks(int *three) {
    _mm512_mask_storeu_epi32(three, (__mmask16)(5 + started), _mm512_set1_epi32(5));
    return _mm512_reduce_add_epi32(_mm512_maskz_loadu_epi32((__mmask16)(5 + started), three));
}

static void read_around_the_end(void) {
    int *three = calloc(3, sizeof *three);
    printf("%lx\n", ((volatile uint64_t *)three)[1] & UINT32_MAX);
    if (__builtin_cpu_supports("avx2"))
        printf("%d\n", use_masks(three));
    if (__builtin_cpu_supports("avx512f"))
        printf("%d\n", use_wide_masks(three));
    free(three);
}

static void fail_as_libc_does(void) {
    void *volatile block = malloc(5), *result = NULL;
    errno = 0;
    printf("%p %m\n", exchanged = malloc(too_large));
    printf("%p %p\n", calloc(too_large, 2), realloc(block, too_large));                /* NOLINT */
    printf("%d %d\n", posix_memalign(&result, 24, 8), malloc_usable_size(block) >= 5); /* NOLINT */
    free(block);
}

int main(void) {
    char *name = strdup("libm.so.6");
    dlclose(dlopen(name, RTLD_NOW));
    free(name);
    void **mapped =
        mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mapped[1 << 20] = malloc(15);
    *(void **)sbrk(8) = malloc(16);
    fail_as_libc_does();
    use_threads();
    leave_a_coroutine();
    read_around_the_end();
    return 0;
}
