#include "analysis/cache/timeline.h"

#include "base/arrays.h"

#include <stb_ds.h>
#include <string.h>

enum { FIRST_ROW_BITS = 6 };

static void halve(uint64_t *windows, bool take_most) {
    for (size_t i = 0; i < WINDOW_LIMIT / 2; i++) {
        uint64_t one = windows[2 * i], other = windows[2 * i + 1];
        windows[i] = !take_most ? one + other : one > other ? one : other;
    }
    memset(windows + WINDOW_LIMIT / 2, 0, WINDOW_LIMIT / 2 * sizeof *windows);
}

/* Boyer and Moore's majority vote. */
static void vote(struct heat_owner *owner, struct heat_owner votes) {
    if (owner->object == votes.object)
        owner->lead += votes.lead;
    else if (owner->lead > votes.lead || (!votes.lead && !votes.object))
        owner->lead -= votes.lead;
    else
        *owner = (struct heat_owner){votes.object, votes.lead - owner->lead};
}

static void halve_owners(struct heat_owner *owners) {
    for (size_t i = 0; i < WINDOW_LIMIT / 2; i++) {
        owners[i] = owners[2 * i];
        vote(&owners[i], owners[2 * i + 1]);
    }
    memset(owners + WINDOW_LIMIT / 2, 0, WINDOW_LIMIT / 2 * sizeof *owners);
}

static void merge_windows(struct timeline *timeline) {
    for (size_t i = 0; i < arrlenu(timeline->rows); i++) {
        halve(timeline->rows[i].accesses, false);
        halve(timeline->rows[i].misses, false);
        halve_owners(timeline->rows[i].owners);
    }
    for (size_t i = 0; i < THREAD_ROW_LIMIT; i++) {
        halve(timeline->threads[i].instructions, false);
        halve(timeline->threads[i].misses, false);
        halve(timeline->threads[i].coherence_misses, false);
    }
    halve(timeline->heap_bytes, true);
    timeline->window /= 2;
}

void timeline_advance(struct timeline *timeline, uint64_t time) {
    timeline->time = time > timeline->time ? time : timeline->time;
    for (; timeline->time >> (FIRST_WINDOW_BITS + timeline->merges) >= WINDOW_LIMIT; timeline->merges++)
        merge_windows(timeline);
    while (timeline->window < timeline->time >> (FIRST_WINDOW_BITS + timeline->merges))
        timeline->heap_bytes[++timeline->window] = timeline->live_heap_bytes;
}

static struct heat_row *row_with_key(struct timeline *timeline, uint64_t key) {
    uint64_t number = int_map_get(&timeline->row_numbers, key);
    if (number)
        return &timeline->rows[number - 1];
    arrput(timeline->rows, (struct heat_row){.key = key});
    int_map_put(&timeline->row_numbers, key, arrlenu(timeline->rows));
    return &arrlast(timeline->rows);
}

static void merge_rows(struct timeline *timeline) {
    struct heat_row *before = timeline->rows;
    timeline->rows = NULL;
    int_map_free(&timeline->row_numbers);
    for (const struct heat_row *old = before; old != array_end(before); old++) {
        struct heat_row *row = row_with_key(timeline, old->key / 2);
        for (size_t i = 0; i < WINDOW_LIMIT; i++) {
            row->accesses[i] += old->accesses[i];
            row->misses[i] += old->misses[i];
            vote(&row->owners[i], old->owners[i]);
        }
    }
    arrfree(before);
    timeline->row_bits++;
}

static struct heat_row *row_at(struct timeline *timeline, uint32_t space, uint64_t address) {
    while (arrlenu(timeline->rows) >= HEAT_ROW_LIMIT)
        merge_rows(timeline);
    if (!timeline->row_bits)
        timeline->row_bits = FIRST_ROW_BITS;
    return row_with_key(timeline, ((uint64_t)space << REQUEST_ADDRESS_BITS | address) >> timeline->row_bits);
}

uint64_t timeline_row_start(const struct timeline *timeline, const struct heat_row *row) {
    return row->key << timeline->row_bits;
}

static struct thread_row *row_of(struct timeline *timeline, uint32_t thread) {
    return &timeline->threads[thread < THREAD_ROW_LIMIT ? thread : 0];
}

void timeline_add_instructions(struct timeline *timeline, uint32_t thread, uint64_t count) {
    row_of(timeline, thread)->instructions[timeline->window] += count;
}

void timeline_add_requests(struct timeline *timeline, uint32_t space, const request *requests, size_t count) {
    size_t at = timeline->until_sample;
    for (; at < count; at += HEAT_SAMPLING_INTERVAL)
        if (request_kind(requests[at]) != REQUEST_FETCH)
            row_at(timeline, space, request_address(requests[at]))->accesses[timeline->window] +=
                HEAT_SAMPLING_INTERVAL;
    timeline->until_sample = at - count;
}

void timeline_add_miss(struct timeline *timeline, uint32_t thread, uint32_t space, uint64_t address,
                       object_handle object, bool is_coherence) {
    struct heat_row *row = row_at(timeline, space, address);
    row->misses[timeline->window]++;
    vote(&row->owners[timeline->window], (struct heat_owner){object, 1});
    row_of(timeline, thread)->misses[timeline->window]++;
    row_of(timeline, thread)->coherence_misses[timeline->window] += is_coherence;
}

void timeline_set_heap(struct timeline *timeline, uint64_t live_bytes) {
    timeline->live_heap_bytes = live_bytes;
    if (live_bytes > timeline->heap_bytes[timeline->window])
        timeline->heap_bytes[timeline->window] = live_bytes;
}

void timeline_free(struct timeline *timeline) {
    arrfree(timeline->rows);
    int_map_free(&timeline->row_numbers);
}
