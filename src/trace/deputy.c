#include "trace/deputy.h"

#include "base/int_map.h"
#include "base/memory.h"
#include "trace/reader.h"
#include "trace/unpacker.h"

#include <stdlib.h>

struct deputy {
    struct decoder decoder; /* first, since bind_lazily is given only that */
    struct memtick_reader *reader;
    struct loan loan;
    const struct queued_piece *next; /* or NULL */
    uint64_t log_before;             /* the piece that it is in */
    struct code code;
    struct int_map units; /* its own, by the reader's */
    struct entry_table entries;
    size_t entry_pages;
    struct memtick_summary summary;
    struct unpacker unpacker;
    uint8_t *bytes; /* for a piece that came without any */
};

static struct unit *own_unit(struct deputy *deputy, const struct unit *original) {
    if (!int_map_get(&deputy->units, (uintptr_t)original))
        int_map_put(&deputy->units, (uintptr_t)original, (uintptr_t)code_copy_unit(&deputy->code, original));
    return (struct unit *)int_map_get(&deputy->units, (uintptr_t)original);
}

static const struct bound_entry *bind_lazily(struct decoder *decoder, uint32_t id) {
    struct deputy *deputy = (struct deputy *)decoder;
    pthread_mutex_lock(&deputy->reader->binding_lock);
    const struct bound_entry *found = entries_find(deputy->loan.entries, id);
    struct bound_entry bound = found ? *found : (struct bound_entry){0};
    pthread_mutex_unlock(&deputy->reader->binding_lock);
    if (!bound.entry)
        return NULL;
    const struct unit *original = bound.entry->unit;
    bound.entry = own_unit(deputy, original)->entries + (bound.entry - original->entries);
    return entries_put(&deputy->entries, id, bound);
}

struct deputy *deputy_create(struct memtick_reader *reader) {
    struct deputy *deputy = allocate(1, sizeof *deputy);
    deputy->reader = reader;
    deputy->code.hot_uses = reader->code.hot_uses;
    deputy->entries.pages_in_use = &deputy->entry_pages;
    deputy->decoder = (struct decoder){.entries = &deputy->entries,
                                       .find_entry = bind_lazily,
                                       .code = &deputy->code,
                                       .summary = &deputy->summary,
                                       .batch.thread = &deputy->loan.thread};
    return deputy;
}

void deputy_destroy(struct deputy *deputy) {
    decoder_free(&deputy->decoder);
    code_free(&deputy->code);
    int_map_free(&deputy->units);
    entries_free(&deputy->entries);
    unpacker_free(&deputy->unpacker);
    free(deputy->bytes);
    free(deputy);
}

void deputy_borrow(struct deputy *deputy, const struct loan *loan) {
    if (loan->thread.space != deputy->loan.thread.space) {
        entries_free(&deputy->entries);
        deputy->entries = (struct entry_table){.pages_in_use = &deputy->entry_pages};
    }
    deputy->loan = *loan;
    deputy->next = loan->first;
    deputy->summary = (struct memtick_summary){0};
    deputy->decoder.space_key = space_key(loan->thread.space);
    deputy->decoder.at = deputy->decoder.end;
    deputy->decoder.leg = NULL;
}

static void start_piece(struct deputy *deputy) {
    const struct queued_piece *queued = deputy->next;
    const struct source *source = deputy->reader->source;
    const uint8_t *bytes = queued->piece.bytes;
    deputy->next = queued == deputy->loan.last ? NULL : queued->next;
    deputy->log_before = queued->log_before;
    deputy->decoder.now = queued_piece_start(queued);
    if (!bytes) {
        bytes = deputy->bytes = deputy->bytes ?: allocate(1, LOG_PIECE_LIMIT);
        deputy->summary.damaged_chunks +=
            !source->load_into(source, queued, &deputy->unpacker, deputy->bytes);
    }
    if (!deputy->summary.damaged_chunks)
        decoder_start(&deputy->decoder, bytes, queued->piece.size, queued->piece.last_tsc);
}

enum deputy_place deputy_peek(struct deputy *deputy, struct tap_view *view) {
    const struct memtick_summary *summary = &deputy->summary;
    while (deputy->next && decoder_is_done(&deputy->decoder))
        start_piece(deputy);
    if (summary->damaged_chunks || summary->lost_logs || summary->clamped_stamps)
        return DEPUTY_AT_TROUBLE;
    if (decoder_is_done(&deputy->decoder))
        return DEPUTY_AT_END;
    *view = decoder_view(&deputy->decoder, deputy->log_before);
    return decoder_is_at_code(&deputy->decoder) ? DEPUTY_AT_CODE : DEPUTY_AT_OTHER;
}

const struct memtick_batch *deputy_read(struct deputy *deputy, struct tap *tap) {
    deputy->decoder.tap = tap;
    decoder_next(&deputy->decoder);
    return &deputy->decoder.batch;
}
