// A stack overflow is handled on the program's alternate stack, which has room for one frame and no more.
// builds: O0 static
// flags: -Wl,-z,now
#include "check.h"

#include <setjmp.h>
#include <sys/auxv.h>

static stack_t stack;
static sigjmp_buf out;

static void on_overflow(int number, siginfo_t *info, void *context) {
    stack_t now;
    CHECK((size_t)((char *)&now - (char *)stack.ss_sp) < stack.ss_size);
    CHECK(((ucontext_t *)context)->uc_stack.ss_sp == stack.ss_sp);
    CHECK(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_ONSTACK);
    CHECK(sigaltstack(&stack, NULL) == -1 && errno == EPERM);
    siglongjmp(out, 1);
}

static int descend(volatile char *above) {
    volatile char frame[200] = {*above};
    return *above ? 0 : descend(frame) + frame[1];
}

static void *overflow(void *unused) {
    stack_t before;
    char *pages = map_pages(16, READ_WRITE), zero = 0;
    protect(pages, PROT_NONE);
    stack = (stack_t){.ss_sp = pages + PAGE, .ss_size = sysconf(_SC_MINSIGSTKSZ) + 1024};
    CHECK(sigaltstack(&stack, &before) == 0 && before.ss_flags == SS_DISABLE);
    if (!sigsetjmp(out, 1))
        CHECK(descend(&zero) < 0);
    return NULL;
}

int main(void) {
    handle(SIGSEGV, on_overflow, SA_ONSTACK);
    overflow(NULL);
    join(start_thread(overflow, NULL));
}
