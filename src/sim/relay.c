#include "sim/relay.h"

#include "base/memory.h"

#include <stdlib.h>

/* Waking a thread costs as much as a good part of a page, so a sleeper is woken only for several. */
static size_t pages_worth_waking(const struct relay *relay) {
    return relay->page_count / 3;
}

void relay_init(struct relay *relay, size_t page_size, size_t page_count) {
    *relay = (struct relay){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, page_size,
                            .page_count = page_count};
}

void relay_free(struct relay *relay, void (*free_contents)(void *page)) {
    for (size_t i = 0; i < relay->page_count; i++)
        if (relay->pages[i])
            relay->spares[relay->spare_count++] = relay->pages[i];
    for (size_t i = 0; i < relay->spare_count; i++) {
        free_contents(relay->spares[i]);
        free(relay->spares[i]);
    }
}

void *relay_blank_page(struct relay *relay) {
    pthread_mutex_lock(&relay->lock);
    while (relay->written - relay->read == relay->page_count)
        pthread_cond_wait(&relay->changed, &relay->lock);
    void **page = &relay->pages[relay->written % relay->page_count];
    if (!*page && relay->spare_count)
        *page = relay->spares[--relay->spare_count];
    pthread_mutex_unlock(&relay->lock);
    if (!*page)
        *page = allocate_aligned(1, relay->page_size);
    return *page;
}

void relay_send(struct relay *relay, bool is_last) {
    pthread_mutex_lock(&relay->lock);
    relay->ended = is_last;
    bool wake = ++relay->written - relay->read >= pages_worth_waking(relay) || is_last;
    pthread_mutex_unlock(&relay->lock);
    if (wake)
        pthread_cond_signal(&relay->changed);
}

void relay_await_reader(struct relay *relay) {
    pthread_mutex_lock(&relay->lock);
    pthread_cond_signal(&relay->changed);
    while (relay->written != relay->read)
        pthread_cond_wait(&relay->changed, &relay->lock);
    pthread_mutex_unlock(&relay->lock);
}

void *relay_next_page(struct relay *relay) {
    pthread_mutex_lock(&relay->lock);
    while (relay->written == relay->read && !relay->ended)
        pthread_cond_wait(&relay->changed, &relay->lock);
    bool any = relay->written != relay->read;
    pthread_mutex_unlock(&relay->lock);
    return any ? relay->pages[relay->read % relay->page_count] : NULL;
}

void relay_release(struct relay *relay) {
    pthread_mutex_lock(&relay->lock);
    void **page = &relay->pages[relay->read % relay->page_count];
    relay->spares[relay->spare_count++] = *page;
    *page = NULL;
    bool wake = relay->written - ++relay->read <= relay->page_count - pages_worth_waking(relay);
    pthread_mutex_unlock(&relay->lock);
    if (wake)
        pthread_cond_signal(&relay->changed);
}
