/*
 * Usage: starved STRIDE FILE, or starved STRIDE -- PROGRAM...
 * Reads again and again, with memory running out ever later, until one reading is whole. Prints how many
 * failed.
 */
#include <errno.h>
#include <memtick/memtick.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN: the C library's own names */
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
/* NOLINTEND */

static _Atomic long allowance = 1 << 30;

/* libmemtick allocates through these two. The libraries that it uses call malloc, and are spared. */
void *calloc(size_t count, size_t size) {
    return --allowance < 0 ? errno = ENOMEM, NULL : __libc_calloc(count, size);
}

void *reallocarray(void *block, size_t count, size_t size) {
    return --allowance < 0 ? errno = ENOMEM, NULL : __libc_realloc(block, count * size);
}

static bool has_failed(const char *reason) {
    if (reason && !strstr(reason, "out of memory") && !strstr(reason, "cannot start a thread"))
        exit(puts(reason));
    return reason;
}

static bool read_all(char **words) {
    struct memtick_error error;
    struct memtick_options options = {.size = sizeof options, .flags = MEMTICK_WITH_ALLOCATIONS};
    struct memtick_reader *reader = strcmp(*words, "--") ? memtick_open(*words, &options, &error)
                                                         : memtick_run(words + 1, &options, &error);
    if (!reader)
        return !has_failed(error.text);
    while (memtick_next(reader))
        while (memtick_next_allocation(reader))
            continue;
    memtick_warning(reader, 0);
    const struct memtick_summary *summary = memtick_summary(reader);
    bool is_whole = summary->complete;
    if (has_failed(summary->failure) == is_whole)
        exit(puts("a reading is neither whole nor failed"));
    memtick_close(reader);
    return is_whole;
}

int main(int argc, char **argv) {
    long failures = 0;
    for (; argc > 2; failures++) {
        allowance = failures * strtol(argv[1], NULL, 10);
        if (read_all(argv + 2))
            break;
    }
    printf("%ld\n", failures);
}
