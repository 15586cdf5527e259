/* Helpers for the test programs. docs/testing.md describes the `// key: value` lines that they start with. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, READ_WRITE = PROT_READ | PROT_WRITE, EXIT_SKIP = 77 };

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define SAVED(context, name) (((ucontext_t *)(context))->uc_mcontext.gregs[REG_##name])

/* Brackets file-scope assembly, so that it looks like a compiled function. */
#define FUNCTION(name) ".text; .globl " #name "; .type " #name ", @function; " #name ":\n"
#define END(name) "\n.size " #name ", . - " #name "\n"
#define SAVE_REGISTERS "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
#define RESTORE_REGISTERS "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"

__attribute__((noreturn)) static inline void check_failed(const char *file, int line, const char *text) {
    dprintf(2, "%s:%d: %s does not hold (errno %d)\n", file, line, text, errno);
    _exit(99);
}

/* For what this kernel or this user is not allowed to do. */
static inline void skip_unless(bool possible) {
    if (!possible)
        _exit(EXIT_SKIP);
}

static inline char *map_pages(size_t count, int protection) {
    void *pages = mmap(NULL, count * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return (char *)pages;
}

static inline void protect(void *page, int protection) {
    CHECK(mprotect(page, PAGE, protection) == 0);
}

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    CHECK(sigaction(number, &action, NULL) == 0);
}

static inline void use_alternate_stack(void) {
    stack_t stack = {map_pages(32, READ_WRITE), 0, 32 * PAGE};
    CHECK(sigaltstack(&stack, NULL) == 0);
}

static inline sigset_t only_signal(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static inline void mask_signal(int how, int number) {
    sigset_t set = only_signal(number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static inline bool is_blocked(int number) {
    sigset_t set;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
    return sigismember(&set, number);
}

/* A period of 0 stops the timer. */
static inline void set_timer(int which, long microseconds) {
    struct itimerval period = {{0, microseconds}, {0, microseconds}};
    CHECK(syscall(SYS_setitimer, which, &period, NULL) == 0);
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

/* The child's exit status, or minus the signal that ended it. */
static inline int reap(pid_t child) {
    int status;
    CHECK(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* Makes enough accesses that cannot be predicted to fill several of the log's chunks. */
static inline unsigned churn(void) {
    volatile unsigned char cells[256] = {0};
    unsigned state = 1;
    for (int i = 0; i < 300000; i++) {
        state = state * 1664525 + 1013904223 + cells[state >> 24];
        cells[state >> 16 & 255] = (unsigned char)i;
    }
    return state;
}

static inline void *churn_thread(void *result) {
    churn();
    return result;
}

/* Writes `mov $value, %eax; ret`. */
static inline void write_constant_function(char *code, int value) {
    code[0] = (char)0xb8;
    memcpy(code + 1, &value, 4);
    code[5] = (char)0xc3;
}

static inline int call_code(const void *code) {
    __asm__ volatile("" ::: "memory");
    return ((int (*)(void))code)();
}
