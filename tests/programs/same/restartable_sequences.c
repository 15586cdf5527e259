// Per-CPU counters add up, over threads and processes: through rseq where libc could register it, and through
// its fallback where not.
// heavy: yes
#include "check.h"

#include <sys/rseq.h>

enum { THREADS = 3, PROCESSES = 2, ROUNDS = 100000, CPU_LIMIT = 4096 };
static long *counters;

/* Returns whether the increment was committed. */
bool increment_on_cpu(struct rseq *area, long *table);
// clang-format off
__asm__(FUNCTION(increment_on_cpu) "lea 4f(%rip), %rax; mov %rax, 8(%rdi)\n"
        "1: mov 4(%rdi), %eax; mov (%rsi, %rax, 8), %rdx; inc %rdx\n"
        "   mov $200, %ecx; 5: dec %ecx; jnz 5b; mov %rdx, (%rsi, %rax, 8)\n" /* long enough to be pre-empted */
        "2: mov $1, %eax; ret; .long 0x53053053; 3: xor %eax, %eax; ret" END(increment_on_cpu)
        ".data; .balign 32; 4: .long 0, 0; .quad 1b, 2b - 1b, 3b; .text");
// clang-format on

static void *count(void *unused) {
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    for (int done = 0; done < ROUNDS;) {
        if (__rseq_size)
            done += increment_on_cpu(area, counters);
        else
            done += __atomic_add_fetch(&counters[sched_getcpu()], 1, __ATOMIC_RELAXED) > 0;
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    long total = 0;
    counters = mmap(NULL, CPU_LIMIT * sizeof *counters, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    for (int i = 1; i < THREADS; i++)
        threads[i] = start_thread(count, NULL);
    count(NULL);
    for (int i = 1; i < THREADS; i++)
        join(threads[i]);
    if (child == 0)
        return 0;
    CHECK(reap(child) == 0);
    for (size_t i = 0; i < CPU_LIMIT; i++)
        total += counters[i];
    CHECK(total == PROCESSES * THREADS * ROUNDS);
}
