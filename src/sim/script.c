/* Waking a thread costs as much as a good part of a page, so a sleeper is woken only for several. */
#include "sim/script.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { PAGES_WORTH_WAKING = SCRIPT_PAGES / 3 };

#define empty_array(array) ((array) ? stbds_header(array)->length = 0 : 0)

void script_init(struct script *script) {
    *script = (struct script){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

void script_free(struct script *script) {
    for (size_t i = 0; i < SCRIPT_PAGES && script->pages[i]; i++) {
        arrfree(script->pages[i]->cues);
        arrfree(script->pages[i]->values);
        free(script->pages[i]);
    }
}

struct page *script_blank_page(struct script *script) {
    pthread_mutex_lock(&script->lock);
    while (script->written - script->read == SCRIPT_PAGES)
        pthread_cond_wait(&script->changed, &script->lock);
    pthread_mutex_unlock(&script->lock);
    struct page **page = &script->pages[script->written % SCRIPT_PAGES];
    if (!*page)
        *page = allocate_aligned(1, sizeof **page);
    (*page)->request_count = 0;
    empty_array((*page)->cues);
    empty_array((*page)->values);
    return *page;
}

void script_send(struct script *script, bool is_last) {

    pthread_mutex_lock(&script->lock);
    script->ended = is_last;
    bool wake = ++script->written - script->read >= PAGES_WORTH_WAKING || is_last;
    pthread_mutex_unlock(&script->lock);
    if (wake)
        pthread_cond_signal(&script->changed);
}

void script_await_reader(struct script *script) {
    pthread_mutex_lock(&script->lock);
    pthread_cond_signal(&script->changed);
    while (script->written != script->read)
        pthread_cond_wait(&script->changed, &script->lock);
    pthread_mutex_unlock(&script->lock);
}

const struct page *script_next_page(struct script *script) {
    pthread_mutex_lock(&script->lock);
    while (script->written == script->read && !script->ended)
        pthread_cond_wait(&script->changed, &script->lock);
    bool any = script->written != script->read;
    pthread_mutex_unlock(&script->lock);
    return any ? script->pages[script->read % SCRIPT_PAGES] : NULL;
}

void script_release(struct script *script) {
    pthread_mutex_lock(&script->lock);
    bool wake = script->written - ++script->read <= SCRIPT_PAGES - PAGES_WORTH_WAKING;
    pthread_mutex_unlock(&script->lock);
    if (wake)
        pthread_cond_signal(&script->changed);
}

struct memtick_record *record_copy(const struct memtick_record *record) {
    size_t text_size = strlen(record->text) + 1;
    struct memtick_record *copy = allocate(1, sizeof *copy + record->data_size + text_size);
    char *data = (char *)(copy + 1);
    *copy = *record;
    if (record->data)
        copy->data = memcpy(data, record->data, record->data_size);
    copy->text = memcpy(data + record->data_size, record->text, text_size);
    return copy;
}
