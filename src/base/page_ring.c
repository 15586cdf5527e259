#include "base/page_ring.h"

#include "base/memory.h"

#include <assert.h>
#include <stdlib.h>

/* Waking a thread costs as much as a good part of a page, so a sleeper is woken only for several. */
static size_t pages_worth_waking(const struct page_ring *ring) {
    return ring->page_count / 3;
}

void page_ring_init(struct page_ring *ring, size_t page_size, size_t page_count) {
    assert(page_count <= RING_PAGE_LIMIT);
    *ring = (struct page_ring){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, page_size,
                               .page_count = page_count};
}

void page_ring_free(struct page_ring *ring, void (*free_contents)(void *page)) {
    for (size_t i = 0; i < ring->page_count; i++)
        if (ring->pages[i])
            ring->spares[ring->spare_count++] = ring->pages[i];
    for (size_t i = 0; i < ring->spare_count; i++) {
        free_contents(ring->spares[i]);
        free(ring->spares[i]);
    }
}

void *page_ring_blank_page(struct page_ring *ring) {
    pthread_mutex_lock(&ring->lock);
    while (ring->written - ring->read == ring->page_count)
        pthread_cond_wait(&ring->changed, &ring->lock);
    void **page = &ring->pages[ring->written % ring->page_count];
    if (!*page && ring->spare_count)
        *page = ring->spares[--ring->spare_count];
    pthread_mutex_unlock(&ring->lock);
    if (!*page)
        *page = allocate_aligned(1, ring->page_size);
    return *page;
}

void page_ring_send(struct page_ring *ring, bool is_last) {
    pthread_mutex_lock(&ring->lock);
    ring->ended = is_last;
    bool wake = ++ring->written - ring->read >= pages_worth_waking(ring) || is_last;
    pthread_mutex_unlock(&ring->lock);
    if (wake)
        pthread_cond_signal(&ring->changed);
}

void page_ring_await_reader(struct page_ring *ring) {
    pthread_mutex_lock(&ring->lock);
    pthread_cond_signal(&ring->changed);
    while (ring->written != ring->read)
        pthread_cond_wait(&ring->changed, &ring->lock);
    pthread_mutex_unlock(&ring->lock);
}

void *page_ring_next_page(struct page_ring *ring) {
    pthread_mutex_lock(&ring->lock);
    while (ring->written == ring->read && !ring->ended)
        pthread_cond_wait(&ring->changed, &ring->lock);
    bool any = ring->written != ring->read;
    pthread_mutex_unlock(&ring->lock);
    return any ? ring->pages[ring->read % ring->page_count] : NULL;
}

void page_ring_release(struct page_ring *ring) {
    assert(ring->pages[ring->read % ring->page_count]);
    pthread_mutex_lock(&ring->lock);
    void **page = &ring->pages[ring->read % ring->page_count];
    ring->spares[ring->spare_count++] = *page;
    *page = NULL;
    bool wake = ring->written - ++ring->read <= ring->page_count - pages_worth_waking(ring);
    pthread_mutex_unlock(&ring->lock);
    if (wake)
        pthread_cond_signal(&ring->changed);
}
