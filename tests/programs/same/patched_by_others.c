// Code that has run is patched by another process, through /proc and through ptrace, and in its library's
// file.
// libraries: victim
#include "check.h"

#ifdef LIBRARY
__asm__(FUNCTION(in_library) "mov $1, %eax; ret" END(in_library));
#else
#include <dlfcn.h>
#include <sys/ptrace.h>

int in_library(void), constant(void);
__asm__(FUNCTION(constant) "mov $1, %eax; ret; nop; nop; nop" END(constant));

static void write_value(const char *path, off_t offset, char value) {
    int fd = open(path, O_WRONLY);
    skip_unless(fd >= 0);
    CHECK(pwrite(fd, &value, 1, offset) == 1 && close(fd) == 0);
}

static void through_proc(pid_t child) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", child);
    write_value(path, (off_t)constant + 1, 2);
}

static void through_ptrace(pid_t child) {
    char code[8] = {0};
    write_constant_function(code, 2);
    skip_unless(ptrace(PTRACE_SEIZE, child, 0, 0) == 0);
    CHECK(ptrace(PTRACE_INTERRUPT, child, 0, 0) == 0 && waitpid(child, NULL, 0) == child);
    CHECK(ptrace(PTRACE_POKETEXT, child, constant, *(long *)code) == 0);
    CHECK(ptrace(PTRACE_DETACH, child, 0, 0) == 0);
}

static void write_to_library(char value) {
    Dl_info library;
    CHECK(dladdr(in_library, &library));
    write_value(library.dli_fname, (char *)in_library + 1 - (char *)library.dli_fbase, value);
}

static void through_file(pid_t child) {
    write_to_library(2);
}

static void check_patch(int (*function)(void), void (*patch)(pid_t child)) {
    int ready[2], patched[2];
    char byte = 0;
    CHECK(pipe(ready) == 0 && pipe(patched) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(close(patched[1]) == 0 && function() == 1 && write(ready[1], &byte, 1) == 1);
        _exit(read(patched[0], &byte, 1) == 1 ? function() : 0);
    }
    CHECK(read(ready[0], &byte, 1) == 1);
    patch(child);
    CHECK(write(patched[1], &byte, 1) == 1 && reap(child) == 2);
}

int main(void) {
    check_patch(constant, through_proc);
    check_patch(constant, through_ptrace);
    check_patch(in_library, through_file);
    write_to_library(1);
    CHECK(in_library() == 1);
}
#endif
