#include "trace/read/deputy.h"

#include "base/int_map.h"
#include "base/memory.h"
#include "trace/read/reader.h"
#include "trace/read/unpacker.h"

#include <stb_ds.h>
#include <stdlib.h>

/* One space's entries, as far as the deputy has needed them. */
struct own_entries {
    struct entry_table table;
    uint32_t users;
};

struct deputy {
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
    struct deputy *deputy;
    struct memtick_thread thread;
    const struct entry_table *originals;
    struct own_entries *entries;
    uint64_t log_before; /* the piece that it is in */
    uint8_t *bytes;      /* for a piece that came without any */
    struct decoder marked;
};

struct deputy *deputy_create(struct memtick_reader *reader) {
    struct deputy *deputy = allocate(1, sizeof *deputy);
    deputy->reader = reader;
    deputy->code.hot_uses = reader->code.hot_uses;
    return deputy;
}

void deputy_destroy(struct deputy *deputy) {
    code_free(&deputy->code);
    int_map_free(&deputy->units);
    hmfree(deputy->spaces);
    unpacker_free(&deputy->unpacker);
    free(deputy);
}

bool deputy_met_damage(struct deputy *deputy) {
    struct memtick_summary summary = deputy->summary;
    deputy->summary = (struct memtick_summary){0};
    return summary.damaged_chunks || summary.lost_logs || summary.clamped_stamps;
}

static struct unit *own_unit(struct deputy *deputy, const struct unit *original) {
    if (!int_map_get(&deputy->units, (uintptr_t)original))
        int_map_put(&deputy->units, (uintptr_t)original, (uintptr_t)code_copy_unit(&deputy->code, original));
    return (struct unit *)int_map_get(&deputy->units, (uintptr_t)original);
}

static const struct bound_entry *bind_lazily(struct decoder *decoder, uint32_t id) {
    struct cursor *cursor = (struct cursor *)decoder;
    struct deputy *deputy = cursor->deputy;
    pthread_mutex_lock(&deputy->reader->binding_lock);
    const struct bound_entry *found = entries_find(cursor->originals, id);
    struct bound_entry bound = found ? *found : (struct bound_entry){0};
    pthread_mutex_unlock(&deputy->reader->binding_lock);
    if (!bound.entry)
        return NULL;
    const struct unit *original = bound.entry->unit;
    bound.entry = own_unit(deputy, original)->entries + (bound.entry - original->entries);
    return entries_put(&cursor->entries->table, id, bound);
}

struct cursor *cursor_create(struct deputy *deputy, const struct loan *loan) {
    struct own_entries *entries = hmget(deputy->spaces, loan->thread.space);
    if (!entries) {
        entries = allocate(1, sizeof *entries);
        entries->table.pages_in_use = &deputy->entry_pages;
        hmput(deputy->spaces, loan->thread.space, entries);
    }
    entries->users++;
    struct cursor *cursor = allocate(1, sizeof *cursor);
    *cursor = (struct cursor){{.space_key = space_key(loan->thread.space),
                               .entries = &entries->table,
                               .find_entry = bind_lazily,
                               .code = &deputy->code,
                               .summary = &deputy->summary,
                               .batch.thread = &cursor->thread},
                              deputy,
                              loan->thread,
                              loan->entries,
                              .entries = entries};
    return cursor;
}

void cursor_destroy(struct cursor *cursor) {
    if (!cursor)
        return;
    if (--cursor->entries->users == 0) {
        entries_free(&cursor->entries->table);
        free(cursor->entries);
        (void)hmdel(cursor->deputy->spaces, cursor->thread.space);
    }
    decoder_free(&cursor->decoder);
    free(cursor->bytes);
    free(cursor);
}

void cursor_start(struct cursor *cursor, const struct queued_piece *queued) {
    struct deputy *deputy = cursor->deputy;
    const struct source *source = deputy->reader->source;
    const uint8_t *bytes = queued->piece.bytes;
    cursor->log_before = queued->log_before;
    cursor->decoder.now = queued_piece_start(queued);
    cursor->decoder.at = cursor->decoder.end;
    cursor->decoder.leg = NULL;
    if (!bytes) {
        bytes = cursor->bytes = cursor->bytes ?: reallocate(NULL, 1, LOG_PIECE_LIMIT);
        if (!source->load_into(source, queued, &deputy->unpacker, cursor->bytes)) {
            deputy->summary.damaged_chunks++;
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
    return cursor->decoder.registers[REGISTER_STACK];
}

bool cursor_peek(const struct cursor *cursor, struct tap_view *view) {
    *view = decoder_view(&cursor->decoder, cursor->log_before);
    return decoder_is_at_code(&cursor->decoder);
}

void cursor_mark(struct cursor *cursor) {
    cursor->marked = cursor->decoder;
}

/* Its buffers may have moved since. */
void cursor_rewind(struct cursor *cursor) {
    struct decoder *decoder = &cursor->decoder;
    const struct decoder *marked = &cursor->marked;
    memcpy(decoder->registers, marked->registers, sizeof decoder->registers);
    decoder->at = marked->at;
    decoder->end = marked->end;
    decoder->is_in_tail = marked->is_in_tail;
    decoder->block = marked->block;
    decoder->leg = marked->leg;
    decoder->now = marked->now;
}

const struct memtick_batch *cursor_read(struct cursor *cursor, struct tap *tap) {
    cursor->decoder.tap = tap;
    decoder_next(&cursor->decoder);
    return &cursor->decoder.batch;
}
