// A failed execve returns the kernel's error and leaves the process as it was.
#include "check.h"

#include <sys/stat.h>

static void try(const char *path, char *argument) {
    char *arguments[] = {"name", argument, NULL};
    execve(path, arguments, environ);
    printf("%s: %s\n", path, strerrorname_np(errno));
}

static void try_file(const char *path, const char *text, mode_t mode) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    CHECK(write(file, text, strlen(text)) >= 0 && close(file) == 0);
    try(path, NULL);
}

int main(void) {
    try("missing", NULL);
    try("", NULL);
    try("/", NULL);
    try("/bin/true/x", NULL);
    try("/bin/true", memset(calloc(1, 1 << 20), 'x', (1 << 20) - 1));
    try_file("not-executable", "#!/bin/sh\n", 0600);
    try_file("empty", "", 0700);
    try_file("text", "echo hello\n", 0700);
    try_file("cut-elf", "\177ELF\2\1\1", 0700);
    try_file("no-interpreter", "#!/missing\n", 0700);
    try_file("blank-interpreter", "#!\n", 0700);
    try_file("circular", "#!./circular\n", 0700);
    CHECK(!is_blocked(SIGTERM));
    printf("%u\n", churn());
}
