/* A ring of pages that one thread fills and another reads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { RELAY_PAGE_LIMIT = 32 };

struct relay {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t page_size, page_count;
    void *pages[RELAY_PAGE_LIMIT];  /* NULL but for those that are being written or are still to be read */
    void *spares[RELAY_PAGE_LIMIT]; /* the latest is used first, so that few are ever touched */
    size_t spare_count;
    uint64_t written, read;
    bool ended;
};

void relay_init(struct relay *relay, size_t page_size, size_t page_count);
void relay_free(struct relay *relay, void (*free_contents)(void *page));

/* For the writer. The first waits for a page that has been read, or is all zeros, and gives the same until it
 * is sent. The third waits until all have been read. */
void *relay_blank_page(struct relay *relay);
void relay_send(struct relay *relay, bool is_last);
void relay_await_reader(struct relay *relay);

/* For the reader. The first waits for a page, and gives NULL after the last. The second hands it back. */
void *relay_next_page(struct relay *relay);
void relay_release(struct relay *relay);
