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
        fwrite((uint32_t[10]){0x4A695444, 1, 40, 62, 0, getpid()}, 40, 1, file);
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
