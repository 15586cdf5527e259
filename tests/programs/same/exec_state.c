// Arguments, environment, mask, ignored and pending signals and descriptors cross each way of calling exec.
// builds: static
#include "check.h"

#include <sys/auxv.h>
#include <sys/prctl.h>

static void nothing(int number, siginfo_t *info, void *context) {}

static void describe(char **arguments) {
    sigset_t pending;
    stack_t stack;
    printf("%s '%s' '%s' %s\n", arguments[0], arguments[1], arguments[2], environ[0] ?: "no environment");
    CHECK(!environ[0] || !environ[1]);
    CHECK(signal(SIGSEGV, SIG_DFL) == SIG_IGN && signal(SIGUSR1, SIG_DFL) == SIG_DFL);
    CHECK(is_blocked(SIGILL) && is_blocked(SIGUSR2) && !is_blocked(SIGTERM));
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR2));
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
    CHECK(fcntl(20, F_GETFD) == 0 && fcntl(21, F_GETFD) == -1);
    printf("%s\n", (const char *)getauxval(AT_EXECFN));
}

static void *execute(void *way) {
    char *arguments[] = {"other name", "", "a b", NULL}, *environment[] = {"ONLY=this", NULL};
    signal(SIGSEGV, SIG_IGN);
    handle(SIGUSR1, nothing, 0);
    use_alternate_stack();
    mask_signal(SIG_BLOCK, SIGILL);
    mask_signal(SIG_BLOCK, SIGUSR2);
    raise(SIGUSR2);
    CHECK(dup2(1, 20) == 20 && dup3(1, 21, O_CLOEXEC) == 21);
    switch ((long)way) {
    case 0:
        execve("/proc/self/exe", arguments, environment);
        break;
    case 1:
        fexecve(open("exec_state", O_RDONLY | O_CLOEXEC), arguments, environment);
        break;
    case 2:
        execveat(open(".", O_PATH), "exec_state", arguments, environment, 0);
        break;
    default:
        syscall(SYS_execve, "./exec_state", arguments, NULL);
    }
    CHECK(false);
    return NULL;
}

int main(int count, char **arguments) {
    if (count > 1) {
        describe(arguments);
        return 0;
    }
    for (long way = 0; way < 4; way++) {
        pid_t child = fork();
        if (child == 0)
            way % 2 ? join(start_thread(execute, (void *)way)) : execute((void *)way);
        CHECK(reap(child) == 0);
    }
}
