// The environment, auxiliary vector, name, command line, children and threads are the program's alone.
// builds: no-pie static static-pie
#include "check.h"

#include <dirent.h>
#include <link.h>
#include <sys/auxv.h>

extern const Elf64_Ehdr __ehdr_start;
void _start(void);

static void print_file(const char *path) {
    char text[4096];
    ssize_t size = read(open(path, O_RDONLY), text, sizeof text);
    CHECK(size > 0);
    for (ssize_t i = 0; i < size; i++)
        putchar(text[i] ?: '|');
    putchar('\n');
}

static int count_entries(const char *path) {
    struct dirent **entries;
    return scandir(path, &entries, NULL, NULL) - 2;
}

int main(int count, char **arguments) {
    CHECK(count_entries("/proc/self/task") == 1);
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    CHECK(environ == arguments + count + 1);
    for (char **variable = environ; *variable; variable++)
        printf("%.*s\n", (int)strcspn(*variable, "="), *variable);
    for (int number = 1; number < 32; number++)
        printf("%d%d", is_blocked(number), signal(number, SIG_DFL) == SIG_IGN);
    CHECK(getauxval(AT_ENTRY) == (uintptr_t)_start && getauxval(AT_PHNUM) == __ehdr_start.e_phnum);
    CHECK(getauxval(AT_PHDR) == (uintptr_t)&__ehdr_start + __ehdr_start.e_phoff);
    printf("\n%s %s %d\n", (char *)getauxval(AT_EXECFN), (char *)getauxval(AT_PLATFORM),
           getauxval(AT_BASE) != 0);
    print_file("/proc/self/comm");
    print_file("/proc/self/cmdline");
}
