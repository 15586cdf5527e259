// System calls that memtick emulates still answer bad arguments with an error.
#include "check.h"

#include <asm/prctl.h>

#define FAILS(code, ...) CHECK(syscall(__VA_ARGS__) == -1 && errno == (code))

int main(void) {
    void *bad = map_pages(1, PROT_NONE);
    char *arguments[] = {"true", bad, NULL}, text[8] = {0};
    FAILS(EFAULT, SYS_rt_sigaction, SIGUSR1, bad, NULL, 8);
    FAILS(EFAULT, SYS_rt_sigaction, SIGUSR1, NULL, bad, 8);
    FAILS(EINVAL, SYS_rt_sigaction, 65, NULL, NULL, 8);
    FAILS(EINVAL, SYS_rt_sigaction, SIGUSR1, NULL, NULL, 7);
    FAILS(EFAULT, SYS_rt_sigprocmask, SIG_BLOCK, bad, NULL, 8);
    FAILS(EINVAL, SYS_rt_sigprocmask, 9, text, NULL, 8);
    FAILS(EFAULT, SYS_rt_sigsuspend, bad, 8);
    FAILS(EFAULT, SYS_sigaltstack, bad, NULL);
    FAILS(EFAULT, SYS_execve, bad, NULL, NULL);
    FAILS(EFAULT, SYS_execve, "/bin/true", bad, NULL);
    FAILS(EFAULT, SYS_execve, "/bin/true", arguments, NULL);
    FAILS(EFAULT, SYS_readlink, bad, text, sizeof text);
    FAILS(EFAULT, SYS_readlink, "/proc/self/exe", bad, 8);
    FAILS(EFAULT, SYS_openat, AT_FDCWD, bad, O_RDONLY);
    FAILS(EFAULT, SYS_arch_prctl, ARCH_GET_GS, bad);
    FAILS(EINVAL, SYS_clone, CLONE_THREAD, NULL, NULL, NULL, 0);
    FAILS(EINVAL, SYS_mprotect, (char *)bad + 1, PAGE, PROT_EXEC);
    FAILS(EBADF, SYS_mmap, NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, 999, 0);
    FAILS(ENOSYS, 9999);
}
