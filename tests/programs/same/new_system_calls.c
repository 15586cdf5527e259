// Calls and flags of recent kernels. Where the kernel lacks one, the failure must be the same.
#include "check.h"

#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <linux/sched.h>

enum { SEAL = 462, INSTALL_GUARD = 102, ONLY_CHECK = 0x10000 };

static volatile sig_atomic_t was_masked = -1;

static void guard_the_middle(void) {
    char *pages = map_pages(3, READ_WRITE);
    *(void **)(pages + 2 * PAGE) = malloc(1);
    printf("guard %d\n", madvise(pages + PAGE, PAGE, INSTALL_GUARD));
}

static void fail_to_unmap_sealed_code(void) {
    char *code = map_pages(1, READ_WRITE);
    write_constant_function(code, 5);
    protect(code, PROT_READ | PROT_EXEC);
    CHECK(call_code(code) == 5);
    if (syscall(SEAL, code, PAGE, 0) == 0)
        CHECK(munmap(code, PAGE) != 0 && call_code(code) == 5);
}

static void clone_with_long_arguments(void) {
    struct clone_args *arguments = (struct clone_args *)map_pages(1, READ_WRITE);
    arguments->exit_signal = SIGCHLD;
    fflush(stdout);
    long child = syscall(SYS_clone3, arguments, PAGE / 2);
    if (!child)
        _exit(3);
    printf("clone3 %d\n", child < 0 ? -errno : reap((pid_t)child));
}

static void note_mask(int number, siginfo_t *info, void *context) {
    was_masked = is_blocked(SIGUSR2);
}

static void wait_on_a_ring_under_a_mask(void) {
    long ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    sigset_t mask = only_signal(SIGUSR2);
    handle(SIGUSR1, note_mask, 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, &mask, sizeof(uint64_t));
    printf("ring %d %d\n", was_masked, is_blocked(SIGUSR1));
}

int main(void) {
    char *const command[] = {"false", NULL};
    struct open_how how = {.resolve = RESOLVE_NO_MAGICLINKS};
    guard_the_middle();
    fail_to_unmap_sealed_code();
    clone_with_long_arguments();
    wait_on_a_ring_under_a_mask();
    printf("check %ld\n", syscall(SYS_execveat, AT_FDCWD, "/bin/false", command, environ, ONLY_CHECK));
    CHECK(syscall(SYS_openat2, AT_FDCWD, "/proc/self/exe", &how, sizeof how) < 0);
}
