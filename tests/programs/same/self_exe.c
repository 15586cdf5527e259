// Every spelling of /proc/self/exe names and opens the program, and $ORIGIN finds its library.
// libraries: beside
#include "check.h"

int from_library(void);

#ifdef LIBRARY
int from_library(void) {
    return 5;
}
#else
#include <limits.h>
#include <sys/stat.h>

static void check_link(const char *link, const char *program) {
    char target[PATH_MAX] = "";
    struct stat wanted, opened, followed;
    CHECK(readlink(link, target, sizeof target) == (ssize_t)strlen(program) && strcmp(target, program) == 0);
    CHECK(readlinkat(AT_FDCWD, link, target, 3) == 3);
    CHECK(stat(program, &wanted) == 0 && fstat(open(link, O_RDONLY), &opened) == 0 &&
          stat(link, &followed) == 0);
    CHECK(opened.st_ino == wanted.st_ino && followed.st_ino == wanted.st_ino);
}

int main(int count, char **arguments) {
    char *program = realpath(arguments[0], NULL), by_pid[32];
    snprintf(by_pid, sizeof by_pid, "/proc/%d/exe", getpid());
    CHECK(chdir("/") == 0);
    check_link("/proc/self/exe", program);
    check_link("/proc/thread-self/exe", program);
    check_link(by_pid, program);
    CHECK(strcmp(realpath("/proc/self/exe", NULL), program) == 0 && from_library() == 5);
}
#endif
