// Code runs from a page whose content is then lost in some way, and other code is put there.
#include "check.h"

#include <sys/shm.h>

static int run_new_code(char *page, int value) {
    protect(page, READ_WRITE);
    write_constant_function(page, value);
    protect(page, PROT_READ | PROT_EXEC);
    return call_code(page);
}

static void through_the_break(void) {
    char *start = sbrk(0), *page = (char *)(((uintptr_t)start + PAGE) & -(uintptr_t)PAGE);
    for (int value = 1; value <= 2; value++) {
        CHECK(brk(page + PAGE) == 0);
        write_constant_function(page, value);
        protect(page, PROT_READ | PROT_EXEC);
        CHECK(call_code(page) == value && brk(start) == 0);
    }
}

static void through_a_segment(void) {
    char *page = NULL;
    for (int value = 1; value <= 2; value++) {
        int segment = shmget(IPC_PRIVATE, PAGE, 0700);
        page = shmat(segment, page, SHM_EXEC);
        shmctl(segment, IPC_RMID, NULL);
        CHECK(page != MAP_FAILED && run_new_code(page, value) == value && shmdt(page) == 0);
    }
}

static void through_a_move(void) {
    char *page = map_pages(1, READ_WRITE);
    CHECK(run_new_code(page, 1) == 1);
    char *moved = mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
    CHECK(moved == MAP_FAILED || (call_code(moved) == 1 && !*page && run_new_code(page, 2) == 2));
}

/* Zeros are `add %al, (%rax)`, which faults here. */
static void through_a_fork(int advice) {
    char *page = map_pages(1, READ_WRITE);
    CHECK(run_new_code(page, 1) == 1 && madvise(page, PAGE, advice) == 0);
    pid_t child = fork();
    if (!child) {
        __asm__ volatile("jmp *%0" : : "r"(page), "a"(0L));
        __builtin_unreachable();
    }
    CHECK(reap(child) == -SIGSEGV);
}

int main(void) {
    through_the_break();
    through_a_segment();
    through_a_move();
    through_a_fork(MADV_WIPEONFORK);
    through_a_fork(MADV_DONTFORK);
}
