// Generated code allocates, and is then replaced at the same address. Its names go to the file in argv[1]:
// line by line to a perf map, or through a buffer that is never full to a jitdump.
#include "keep.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret */
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};

static void announce(FILE *file, int is_dump, void *address, const char *name) {
    if (!is_dump) {
        fprintf(file, "%lx %zx %s\n", (uintptr_t)address, sizeof code, name);
        return;
    }
    /* The line of the call, and of what follows it, at addresses that are 64 too high, as V8's are. */
    uint32_t lines_head[] = {2, 32 + 2 * 24, 0, 0};
    uint64_t start = (uintptr_t)address, script = 0x736a2e656c6966; /* "file.js" */
    uint64_t lines[] = {start, 2, start + 64 + 4, 42, script, start + 64 + 6, 43, script};
    fwrite(lines_head, sizeof lines_head, 1, file);
    fwrite(lines, sizeof lines, 1, file);
    uint32_t head[] = {0, 56 + strlen(name) + 1 + sizeof code, 0, 0, getpid(), gettid()};
    uint64_t body[] = {(uintptr_t)address, (uintptr_t)address, sizeof code, 0};
    fwrite(head, sizeof head, 1, file);
    fwrite(body, sizeof body, 1, file);
    fprintf(file, "%s%c", name, 0);
    fwrite(code, sizeof code, 1, file);
}

int main(int argc, char **argv) {
    char path[256];
    snprintf(path, sizeof path, argv[1], getpid());
    int is_dump = strstr(path, ".dump") != NULL;
    FILE *file = fopen(path, "w");
    if (is_dump)
        fwrite((uint32_t[10]){0x4A695444, 1, 40, 62, 0xdeadbeef, getpid()}, 40, 1, file);
    else
        setlinebuf(file);
    /* Nothing can be read just below the code. */
    void *page = (char *)mmap(NULL, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
    mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (size_t round = 1; round <= 2; round++) {
        memcpy(page, code, sizeof code);
        announce(file, is_dump, page, round == 1 ? "first_jitted" : "second; <jitted>\033");
        KEEP(((void *(*)(size_t, void *(*)(size_t)))page)(111 * round, malloc));
    }
    return fclose(file);
}
