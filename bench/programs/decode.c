/* Reads a trace through libmemtick and counts its addresses: on one core, or in a share for each.
 * Usage: decode batches|accesses|shares FILE */
#define _GNU_SOURCE
#include <memtick/batches.h>

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

struct share {
    pthread_t thread;
    const char *path;
    struct memtick_options options;
    uint64_t addresses;
};

static void *decode(void *argument) {
    struct share *share = argument;
    struct memtick_error error;
    struct memtick_reader *reader = memtick_open(share->path, &share->options, &error);
    if (!reader)
        errx(1, "%s", error.text);
    uint64_t count = 0;
    for (const struct memtick_item *item; (item = memtick_next(reader));)
        count += item->batch ? item->batch->address_count : item->access_count;
    if (!memtick_summary(reader)->complete)
        errx(1, "%s is not complete", share->path);
    share->addresses = count;
    memtick_close(reader);
    return NULL;
}

int main(int argc, char **argv) {
    static struct share shares[CPU_SETSIZE];
    if (argc != 3)
        errx(2, "usage: decode batches|accesses|shares FILE");
    struct memtick_options options = {.size = sizeof options, .share_count = 1};
    options.detail = strcmp(argv[1], "accesses") == 0 ? MEMTICK_DETAIL_ACCESSES : MEMTICK_DETAIL_BATCHES;
    cpu_set_t cores;
    if (strcmp(argv[1], "shares") == 0 && sched_getaffinity(0, sizeof cores, &cores) == 0)
        options.share_count = (uint32_t)CPU_COUNT(&cores);
    for (; options.share < options.share_count; options.share++) {
        struct share *share = &shares[options.share];
        *share = (struct share){.path = argv[2], .options = options};
        if (pthread_create(&share->thread, NULL, decode, share) != 0)
            errx(1, "cannot start a thread");
    }
    uint64_t count = 0;
    for (uint32_t i = 0; i < options.share_count; i++) {
        pthread_join(shares[i].thread, NULL);
        count += shares[i].addresses;
    }
    printf("%lu\n", count);
}
