#include "engine/runtime/log.h"

#include "engine/runtime/channel.h"

#include <sys/mman.h>

enum { EVENT_HEADER_SIZE = 4 };

/* Past a chunk's nominal end there is room for translated code to reach a poll, and for a few stamps. */
enum { CHUNK_FILL = CHUNK_SIZE - UNPOLLED_LOG_LIMIT - 2 * STAMP_INTERVAL - 1024 };

_Static_assert(STAMP_TAG == LOG_STAMP, "known to assembly");

static void append(struct log *log, const void *bytes, size_t size) {
    __builtin_memcpy(log->cursor, bytes, size);
    log->cursor += size;
}

static log_position position(const struct thread *thread) {
    return thread->position_base + (uint64_t)thread->log.cursor;
}

static void write_stamp(struct thread *thread) {
    thread->last_stamp = read_clock();
    *thread->log.cursor++ = LOG_STAMP;
    append(&thread->log, &thread->last_stamp, sizeof thread->last_stamp);
    __atomic_store_n(thread->published, position(thread), __ATOMIC_RELEASE);
}

static void write_sync(struct thread *thread) {
    uint32_t cpu;
    thread->last_stamp = read_clock_and_cpu(&cpu);
    struct log_sync sync = {thread->last_stamp, thread->registers[STACK_POINTER], thread->thread_pointer,
                            thread->second_base, cpu};
    *thread->log.cursor++ = LOG_SYNC;
    append(&thread->log, &sync, sizeof sync);
}

void log_park(struct thread *thread) {
    if (!thread->log.is_open)
        return;
    write_stamp(thread);
    thread->log.is_open = false;
    __atomic_store_n(&thread->channel->cut, position(thread), __ATOMIC_RELEASE);
    __atomic_store_n(&thread->channel->parked, 1, __ATOMIC_RELEASE);
}

static bool is_full(const struct channel *channel) {
    return __atomic_load_n(&channel->busy_slots, __ATOMIC_SEQ_CST) ==
           UINT64_MAX >> (CHUNK_LIMIT - channel->slot_count);
}

static void submit_chunk(struct thread *thread) {
    struct log *log = &thread->log;
    thread->channel->chunks[log->sequence % CHUNK_LIMIT].size = (uint32_t)(log->cursor - log->start);
    __atomic_store_n(&thread->channel->submitted, ++log->sequence, __ATOMIC_RELEASE);
    if (log->sequence % chunk_batch(thread->channel->slot_count) == 0 || is_full(thread->channel))
        ring_supervisor(thread);
}

/* The lowest free slot, so that a thread touches no more memory than it needs. */
static unsigned take_slot(struct thread *thread, bool *stalled) {
    struct channel *channel = thread->channel;
    while (is_full(channel)) {
        *stalled = true;
        __atomic_store_n(&channel->waits_for_slot, 1, __ATOMIC_SEQ_CST);
        if (is_full(channel) && !wait_for_supervisor(thread, &channel->waits_for_slot, 1))
            return 0; /* nobody will read it */
    }
    unsigned slot = (unsigned)__builtin_ctzll(~__atomic_load_n(&channel->busy_slots, __ATOMIC_ACQUIRE));
    __atomic_fetch_or(&channel->busy_slots, UINT64_C(1) << slot, __ATOMIC_ACQ_REL);
    return slot;
}

/* Returns whether the thread had to wait. */
static bool start_chunk(struct thread *thread) {
    struct log *log = &thread->log;
    bool stalled = false;
    if (log->start)
        submit_chunk(thread);
    unsigned slot = take_slot(thread, &stalled);
    thread->channel->chunks[log->sequence % CHUNK_LIMIT].slot = slot;
    log->cursor = log->start = thread->channel->slots[slot];
    log->end = log->start + CHUNK_FILL;
    thread->position_base = ((uint64_t)log->sequence << 32) - (uint64_t)log->start;
    /* A thread that has filled one chunk will fill the next, and one call is cheaper than many faults. */
    if (log->sequence && !(log->touched_slots >> slot & 1))
        SYSCALL(madvise, log->start, page_up(CHUNK_FILL), MADV_POPULATE_WRITE);
    log->touched_slots |= UINT64_C(1) << slot;
    return stalled;
}

static void *start_event(struct log *log, unsigned kind, size_t size) {
    const uint8_t header[EVENT_HEADER_SIZE] = {LOG_EVENT, (uint8_t)kind, (uint8_t)size, (uint8_t)(size >> 8)};
    append(log, header, sizeof header);
    log->cursor += size;
    return log->cursor - size;
}

static void open_log(struct thread *thread, size_t size, bool stalled) {
    struct log *log = &thread->log;
    uint64_t since = thread->last_stamp;
    if (!log->start || log->cursor + size >= log->end)
        stalled |= start_chunk(thread);
    /* The supervisor reads its clock and then this flag. So if it saw the flag set, the stamp below is later.
     */
    __atomic_exchange_n(&thread->channel->parked, 0, __ATOMIC_SEQ_CST);
    log->is_open = true;
    log->pieces++;
    write_sync(thread);
    if (stalled)
        __builtin_memcpy(start_event(log, EVENT_STALL, sizeof since), &since, sizeof since);
}

void log_reserve(struct thread *thread, size_t size) {
    if (thread->log.is_open && thread->log.cursor + size < thread->log.end)
        return;
    log_park(thread);
    open_log(thread, size, false);
}

void log_stall(struct thread *thread) {
    open_log(thread, 0, true);
}

/* Returns whether that took a stamp. */
static bool reopen(struct thread *thread) {
    uint32_t pieces = thread->log.pieces;
    log_reserve(thread, 0);
    return thread->log.pieces != pieces;
}

void log_stamp(struct thread *thread) {
    if (!reopen(thread))
        write_stamp(thread);
}

void log_sync(struct thread *thread) {
    if (!reopen(thread))
        write_sync(thread);
}

void log_poll(struct thread *thread) {
    log_park(thread);
    log_reserve(thread, 0);
}

void *log_payload(struct thread *thread, unsigned kind, size_t size) {
    log_reserve(thread, EVENT_HEADER_SIZE + size);
    return start_event(&thread->log, kind, size);
}

void log_event(struct thread *thread, unsigned kind, const void *payload, size_t size) {
    memcpy(log_payload(thread, kind, size), payload, size);
}

void log_cut(struct thread *thread, unsigned completed, size_t size) {
    *thread->log.cursor = (uint8_t)(2 * completed + 1);
    thread->log.cursor += size;
}
