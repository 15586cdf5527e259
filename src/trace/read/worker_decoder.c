#include "trace/read/worker_decoder.h"

#include "base/int_map.h"
#include "base/memory.h"
#include "trace/read/reader.h"
#include "trace/read/unpacker.h"

#include <assert.h>
#include <stb_ds.h>
#include <stdlib.h>

/* One space's entries, as far as the worker decoder has needed them. */
struct own_entries {
    struct entry_table table;
    uint32_t users;
};

struct worker_decoder {
    struct memtick_reader *reader;
    struct code code;
    struct int_map units; /* its own, by the reader's */
    struct {
        uint32_t key;
        struct own_entries *value;
    } * spaces;
    size_t entry_pages;
    struct memtick_summary summary;
    struct unpacker unpacker;
};

struct cursor {
    struct decoder decoder; /* first, since bind_lazily is given only that */
    struct worker_decoder *worker_decoder;
    struct memtick_thread thread;
    const struct entry_table *originals;
    struct own_entries *entries;
    uint64_t log_before; /* the piece that it is in */
    uint8_t *bytes;      /* for a piece that came without any */
    struct decoder marked;
};

struct worker_decoder *worker_decoder_create(struct memtick_reader *reader) {
    struct worker_decoder *worker_decoder = allocate(1, sizeof *worker_decoder);
    worker_decoder->reader = reader;
    worker_decoder->code.hot_uses = reader->code.hot_uses;
    return worker_decoder;
}

void worker_decoder_destroy(struct worker_decoder *worker_decoder) {
    code_free(&worker_decoder->code);
    int_map_free(&worker_decoder->units);
    hmfree(worker_decoder->spaces);
    unpacker_free(&worker_decoder->unpacker);
    free(worker_decoder);
}

bool worker_decoder_met_damage(struct worker_decoder *worker_decoder) {
    struct memtick_summary summary = worker_decoder->summary;
    worker_decoder->summary = (struct memtick_summary){0};
    return summary.damaged_chunks || summary.lost_logs || summary.clamped_stamps;
}

static struct unit *own_unit(struct worker_decoder *worker_decoder, const struct unit *original) {
    if (!int_map_get(&worker_decoder->units, (uintptr_t)original))
        int_map_put(&worker_decoder->units, (uintptr_t)original,
                    (uintptr_t)code_copy_unit(&worker_decoder->code, original));
    return (struct unit *)int_map_get(&worker_decoder->units, (uintptr_t)original);
}

static const struct bound_entry *bind_lazily(struct decoder *decoder, uint32_t id) {
    struct cursor *cursor = (struct cursor *)decoder;
    struct worker_decoder *worker_decoder = cursor->worker_decoder;
    pthread_mutex_lock(&worker_decoder->reader->binding_lock);
    const struct bound_entry *found = entries_find(cursor->originals, id);
    struct bound_entry bound = found ? *found : (struct bound_entry){0};
    pthread_mutex_unlock(&worker_decoder->reader->binding_lock);
    if (!bound.entry)
        return NULL;
    const struct unit *original = bound.entry->unit;
    bound.entry = own_unit(worker_decoder, original)->entries + (bound.entry - original->entries);
    return entries_put(&cursor->entries->table, id, bound);
}

struct cursor *cursor_create(struct worker_decoder *worker_decoder, const struct piece_range *piece_range) {
    struct own_entries *entries = hmget(worker_decoder->spaces, piece_range->thread.space);
    if (!entries) {
        entries = allocate(1, sizeof *entries);
        entries->table.pages_in_use = &worker_decoder->entry_pages;
        hmput(worker_decoder->spaces, piece_range->thread.space, entries);
    }
    entries->users++;
    worker_decoder->code.stack_pointer = worker_decoder->reader->code.stack_pointer;
    struct cursor *cursor = allocate(1, sizeof *cursor);
    *cursor = (struct cursor){{.space_key = space_key(piece_range->thread.space),
                               .entries = &entries->table,
                               .find_entry = bind_lazily,
                               .code = &worker_decoder->code,
                               .summary = &worker_decoder->summary,
                               .batch.thread = &cursor->thread},
                              worker_decoder,
                              piece_range->thread,
                              piece_range->entries,
                              .entries = entries};
    return cursor;
}

void cursor_destroy(struct cursor *cursor) {
    if (!cursor)
        return;
    if (--cursor->entries->users == 0) {
        entries_free(&cursor->entries->table);
        free(cursor->entries);
        (void)hmdel(cursor->worker_decoder->spaces, cursor->thread.space);
    }
    decoder_free(&cursor->decoder);
    free(cursor->bytes);
    free(cursor);
}

void cursor_start(struct cursor *cursor, const struct queued_piece *queued) {
    struct worker_decoder *worker_decoder = cursor->worker_decoder;
    const struct source *source = worker_decoder->reader->source;
    const uint8_t *bytes = queued->piece.bytes;
    cursor->log_before = queued->log_before;
    cursor->decoder.now = queued_piece_start(queued);
    cursor->decoder.at = cursor->decoder.end;
    cursor->decoder.fragment = NULL;
    if (!bytes) {
        bytes = cursor->bytes = cursor->bytes ?: reallocate(NULL, 1, LOG_PIECE_LIMIT);
        if (!source->load_into(source, queued, &worker_decoder->unpacker, cursor->bytes)) {
            worker_decoder->summary.damaged_chunks++;
            return;
        }
    }
    decoder_start(&cursor->decoder, bytes, queued->piece.size, queued->piece.last_tsc);
}

bool cursor_is_done(const struct cursor *cursor) {
    return decoder_is_done(&cursor->decoder);
}

size_t cursor_unread(const struct cursor *cursor) {
    return (size_t)(cursor->decoder.end - cursor->decoder.at);
}

uint64_t cursor_tsc(const struct cursor *cursor) {
    return cursor->decoder.now;
}

uint64_t cursor_stack_pointer(const struct cursor *cursor) {
    return cursor->decoder.registers[cursor->decoder.code->stack_pointer];
}

bool cursor_peek(const struct cursor *cursor, struct plugin_view *view) {
    *view = decoder_view(&cursor->decoder, cursor->log_before);
    return decoder_is_at_code(&cursor->decoder);
}

void cursor_mark(struct cursor *cursor) {
    cursor->marked = cursor->decoder;
}

/* Its buffers may have moved since. */
void cursor_rewind(struct cursor *cursor) {
    assert(cursor->marked.last_tsc == cursor->decoder.last_tsc);
    struct decoder *decoder = &cursor->decoder;
    const struct decoder *marked = &cursor->marked;
    memcpy(decoder->registers, marked->registers, sizeof decoder->registers);
    decoder->at = marked->at;
    decoder->end = marked->end;
    decoder->is_in_tail = marked->is_in_tail;
    decoder->block = marked->block;
    decoder->fragment = marked->fragment;
    decoder->now = marked->now;
}

const struct memtick_batch *cursor_read(struct cursor *cursor, struct plugin *plugin) {
    cursor->decoder.plugin = plugin;
    decoder_next(&cursor->decoder);
    return &cursor->decoder.batch;
}
