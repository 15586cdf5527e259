/* A ring of pages that one thread fills and another reads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { RING_PAGE_LIMIT = 32 };

struct page_ring {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t page_size, page_count;
    void *pages[RING_PAGE_LIMIT];  /* NULL but for those that are being written or are still to be read */
    void *spares[RING_PAGE_LIMIT]; /* the latest is used first, so that few are ever touched */
    size_t spare_count;
    uint64_t written, read;
    bool ended;
};

void page_ring_init(struct page_ring *ring, size_t page_size, size_t page_count);
void page_ring_free(struct page_ring *ring, void (*free_contents)(void *page));

/* For the writer. The first waits for a page that has been read, or is all zeros, and gives the same until it
 * is sent. The third waits until all have been read. */
void *page_ring_blank_page(struct page_ring *ring);
void page_ring_send(struct page_ring *ring, bool is_last);
void page_ring_await_reader(struct page_ring *ring);

/* For the reader. The first waits for a page, and gives NULL after the last. The second hands it back. */
void *page_ring_next_page(struct page_ring *ring);
void page_ring_release(struct page_ring *ring);
