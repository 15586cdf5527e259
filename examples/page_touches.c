/*
 * Counts the pages that a run touches, and names the data in the busiest.
 *
 *   cc -O2 page_touches.c -o page_touches $(pkg-config --cflags --libs memtick)
 *   ./page_touches ls.mtk
 *   ./page_touches -- ls -l
 */
#include <memtick/memtick.h>

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct page {
    unsigned long space, number, touches;
    const char *object; /* at the first touch */
};

static void *pages;
static struct page *busiest;
static unsigned long page_count;

static int compare(const void *one, const void *other) {
    return memcmp(one, other, offsetof(struct page, touches));
}

static void touch(struct memtick_reader *reader, uint32_t space, uint64_t address) {
    struct page wanted = {space, address / 4096, 0, NULL}, **page = tsearch(&wanted, &pages, compare);
    if (*page == &wanted) {
        wanted.object = memtick_identify(reader, space, address)->name;
        *page = memcpy(malloc(sizeof wanted), &wanted, sizeof wanted);
        page_count++;
    }
    ++(*page)->touches;
    if (!busiest || (*page)->touches > busiest->touches)
        busiest = *page;
}

int main(int argc, char **argv) {
    struct memtick_options options = {.size = sizeof options, .flags = MEMTICK_WITH_NAMES};
    struct memtick_error error = {"usage: page_touches FILE | -- PROGRAM ARGS..."};
    struct memtick_reader *reader = NULL;
    if (argc > 1)
        reader = strcmp(argv[1], "--") ? memtick_open(argv[1], &options, &error)
                                       : memtick_run(argv + 2, &options, &error);
    if (!reader)
        return fprintf(stderr, "%s\n", error.text), 1;

    for (const struct memtick_item *item; (item = memtick_next(reader));)
        for (size_t i = 0; i < item->access_count; i++)
            touch(reader, item->thread->space, item->accesses[i].address);

    if (memtick_summary(reader)->failure)
        return fprintf(stderr, "%s\n", memtick_summary(reader)->failure), 1;
    for (size_t i = 0; memtick_warning(reader, i); i++)
        fprintf(stderr, "warning: %s\n", memtick_warning(reader, i));
    printf("%lu pages\n", page_count);
    if (busiest)
        printf("busiest: %#lx, %lu touches, %s\n", busiest->number * 4096, busiest->touches, busiest->object);
    memtick_close(reader);
}
