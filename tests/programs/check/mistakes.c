/* Makes the mistake that its argument names; link it with -rdynamic. Comments give what must be reported. */
/* NOLINTBEGIN */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <immintrin.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

#define CASE(name) void name(char *block)
#define AT(type, offset) (*(volatile type *)(block + (offset)))
#define BLOCK_SIZE 40

static volatile long sink;
static volatile size_t size = BLOCK_SIZE;
static void *volatile kept;
static char text[4096] = "0123456789012345678901234567890123456789";

CASE(read_after) {
    sink = AT(char, 40); /* invalid-read */
}

CASE(write_before) {
    AT(char, -1) = 1; /* invalid-write */
}

CASE(across_the_end) {
    sink = AT(long, 33); /* invalid-read */
}

CASE(across_the_start) {
    AT(int, -2) = 1; /* invalid-write */
}

CASE(well_past_the_end) {
    AT(long, 80) = 1; /* invalid-write */
}

CASE(far_from_the_only_block) {
    volatile char *alone = kept = malloc(5000);
    alone[-1000] = 1; /* invalid-write */
    alone[8000] = 1;  /* invalid-write */
}

CASE(read_modify_write) {
    __atomic_fetch_add((int *)(block + 40), 1, __ATOMIC_SEQ_CST); /* invalid-read invalid-write */
}

CASE(vector_store) {
    AT(__m128i_u, 25) = (__m128i){0}; /* invalid-write */
}

CASE(long_double) {
    AT(long double, 32) = 1; /* invalid-write */
}

CASE(with_flags_live) {
    char equal = 0;
    __asm__ volatile("cmp %1, %1; mov 40(%1), %%al; sete %0" : "=d"(equal) : "a"(block)); /* invalid-read */
    if (!equal)
        abort();
}

CASE(through_r11) {
    register char *pointer __asm__("r11") = block;
    __asm__ volatile("movb $1, (%0); movb $1, 40(%0)" ::"r"(pointer)); /* invalid-write */
}

CASE(repeated_store) {
    size_t count = 6;
    __asm__ volatile("rep stosq" : "+D"(block), "+c"(count) : "a"(0) : "memory"); /* invalid-write */
}

CASE(call_through_freed) {
    pid_t (**table)(void) = malloc(sizeof *table);
    AT(void *, (char *)table - block) = getpid;
    free(kept = table);
    sink = (*(pid_t(**)(void))kept)(); /* use-after-free */
}

CASE(after_realloc) {
    char *old = malloc(8);
    kept = realloc(kept = old, 9);
    AT(char, old - block) = 1; /* use-after-free */
}

CASE(large_after_free) {
    free(kept = malloc(3 << 20));
    sink = ((volatile char *)kept)[2 << 20]; /* use-after-free */
}

CASE(large_overrun) {
    kept = malloc(100000);
    ((volatile char *)kept)[100000] = 1; /* invalid-write */
}

CASE(empty_block) {
    kept = malloc(size - BLOCK_SIZE);
    sink = *(volatile char *)kept; /* invalid-read */
}

static void *free_it(void *block) {
    free(block);
    return NULL;
}

CASE(freed_by_another_thread) {
    pthread_t thread;
    pthread_create(&thread, NULL, free_it, kept = malloc(8));
    pthread_join(thread, NULL);
    sink = *(volatile char *)kept; /* use-after-free */
}

CASE(free_twice) {
    free(kept = malloc(size - BLOCK_SIZE));
    free(kept); /* double-free */
    sink = 0;
}

CASE(free_interior) {
    free(kept = block + 1); /* invalid-free */
    sink = 0;
}

CASE(free_global) {
    free(kept = text); /* invalid-free */
    sink = 0;
}

CASE(realloc_freed) {
    free(kept = malloc(8));
    kept = realloc(kept, 16); /* double-free */
}

CASE(string_copy) {
    kept = strcpy(block, kept = text); /* invalid-write */
}

CASE(unterminated) {
    memset(block, 'x', size);
    sink = (long)strlen(kept = block); /* invalid-read */
}

CASE(freed_string_in_libc) {
    free(kept = strdup("gone"));
    kept = strdup(kept); /* use-after-free use-after-free */
}

CASE(copy_from_short) {
    kept = memcpy(text, block, size + 8); /* invalid-read */
}

CASE(long_copy) {
    kept = memcpy(malloc(size * 50), text, size * 50 + 1); /* invalid-write */
}

CASE(compare_past_end) {
    memcpy(block, text, size);
    sink = memcmp(block, text, size + 1); /* invalid-read */
}

CASE(wide_unterminated) {
    wmemset((wchar_t *)block, 'x', size / 4);
    sink = (long)wcslen(kept = block); /* invalid-read */
}

CASE(overlapping_copy) {
    kept = memcpy(block, block + 4, size / 2); /* overlap */
}

CASE(overlapping_strings) {
    kept = strcat(kept = text + 30, text + 35); /* overlap */
}

CASE(kernel_writes) {
    sink = read(open("/dev/zero", O_RDONLY), block, size + 1); /* invalid-write */
}

CASE(kernel_reads_vector) {
    sink = writev(open("/dev/null", O_WRONLY), &(struct iovec){block, size + 1}, 1); /* invalid-read */
}

CASE(kernel_reads_freed_path) {
    free(kept = strdup("/dev/null"));
    sink = access(kept, F_OK); /* use-after-free */
}

CASE(kernel_reads_unmapped) {
    int ends[2];
    pipe(ends);
    sink = write(ends[1], (void *)(size << 8), 1); /* invalid-read */
}

CASE(two_bad_buffers) {
    free(kept = strdup("/no/such/link"));
    sink = readlink(kept, block, size + 1); /* use-after-free invalid-write */
}

CASE(short_descriptor_set) {
    sink = select(8 * BLOCK_SIZE + 64, (fd_set *)block, NULL, NULL, &(struct timeval){0}); /* invalid-read */
}

CASE(short_lock) {
    sink = fcntl(open("/dev/null", O_RDONLY), F_GETOWN_EX, block + 36); /* invalid-write */
}

CASE(short_name) {
    sink = prctl(PR_GET_NAME, block + 32); /* invalid-write */
}

CASE(short_request) {
    sink = ioctl(open("/dev/null", O_RDONLY), FIONREAD, block + 38); /* invalid-write */
}

CASE(negative_size) {
    kept = malloc(size - BLOCK_SIZE - 1); /* invalid-size */
}

CASE(through_a_segment) {
    char *offset = (char *)(block - (char *)__builtin_thread_pointer());
    __asm__ volatile("movb $1, %%fs:(%0); movb $1, %%fs:40(%0)" ::"r"(offset)); /* invalid-write */
}

static __attribute__((noinline)) void leave_a_local_behind(void) {
    volatile char local[1000] = "";
    kept = (void *)local;
}

CASE(below_the_stack_pointer) {
    leave_a_local_behind();
    sink = *(volatile char *)kept; /* invalid-read */
    leave_a_local_behind();
}

static sigjmp_buf recovery;

static void recover(int number) {
    siglongjmp(recovery, number);
}

CASE(wild_access_that_is_caught) {
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        *(volatile int *)(size << 8) = 1; /* invalid-write */
}

CASE(jump_to_nowhere) {
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        ((void (*)(void))(size << 8))(); /* invalid-jump */
}

__attribute__((target("avx2"))) CASE(masked_store) {
    __m256i mask = _mm256_setr_epi32(-1, 0, -(size > 0), 0, 0, 0, 0, 0);
    _mm256_maskstore_epi32((int *)(block + 32), mask, mask); /* invalid-write */
}

__attribute__((target("avx2"))) CASE(gather) {
    __m128i indices = _mm_setr_epi32(0, 9, (int)size / 4, 1);
    __m128i found = _mm_i32gather_epi32((int *)block, indices, 4); /* invalid-read */
    sink = found[1];
}

CASE(lost) {
    kept = malloc(7); /* leak */
    kept = NULL;
}

CASE(lost_cycle) {
    void *volatile *first = malloc(8), *volatile *second = malloc(16); /* leak leak */
    *first = (void *)second;
    *second = (void *)first;
}

static void *lose(void *unused) {
    void *volatile on_stack = malloc(9); /* leak */
    return on_stack ? NULL : unused;
}

CASE(lost_by_ended_thread) {
    pthread_t thread;
    pthread_create(&thread, NULL, lose, NULL);
    pthread_join(thread, NULL);
}

static __attribute__((noinline)) void lose_a_copy(void) {
    sink = *strdup(text); /* leak */
}

CASE(lost_before_errx) {
    lose_a_copy();
    kept = block;
    errx(0, "gives up");
}

static void *lose_and_park(void *done) {
    sink = *strdup(text); /* leak */
    dprintf(*(int *)done, "!");
    return pause() ? NULL : done;
}

CASE(lost_by_parked_thread) {
    pthread_t thread;
    int ends[2];
    pipe(ends);
    pthread_create(&thread, NULL, lose_and_park, &ends[1]);
    sink = read(ends[0], block, 1);
}

CASE(lost_with_no_descriptor_left) {
    sink = *strdup(text); /* leak */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
}

CASE(lost_before_abort) {
    sink = *strdup(text); /* leak */
    kept = block;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    abort();
}

int main(int argc, char **argv) {
    void (*make)(char *block) = dlsym(RTLD_DEFAULT, argv[argc - 1]);
    char *block = calloc(size, 1);
    make(block);
    free(block);
    puts("went on");
    return 0;
}
/* NOLINTEND */
