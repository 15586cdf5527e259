/*
 * The runtime's own writes to a thread's log, all made while the decoder is outside any unit.
 *
 * A log is parked whenever its thread may be silent for long. The supervisor can then take all of it, and
 * vouch that the thread has nothing earlier to add.
 */
#pragma once

#include "engine/runtime/runtime.h"
#include "native/clock.h"

enum { EVENT_SIZE_LIMIT = 16 << 10 };

/* Opens the log if it is parked, and starts a new chunk unless `size` more bytes fit. */
void log_reserve(struct thread *thread, size_t size);

void log_park(struct thread *thread);
void log_stamp(struct thread *thread);

/* A stamp that also tells the decoder the stack pointer, the thread pointer, the second base and the CPU. */
void log_sync(struct thread *thread);

/* What a failed poll owes the log: the CPU may have changed, and the supervisor may have all that came
 * before. */
void log_poll(struct thread *thread);

/* It happened at the latest stamp. */
void log_event(struct thread *thread, unsigned kind, const void *payload, size_t size);

/* The same for a payload that the caller writes, at the result, before it logs anything else. */
void *log_payload(struct thread *thread, unsigned kind, size_t size);

#define LOG_WORDS(thread, kind, ...) \
    log_event(thread, kind, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

/* Opens the log again after it was parked to wait for memtick. */
void log_stall(struct thread *thread);

/* Ends the record that starts at the cursor after `completed` instructions and `size` bytes. */
void log_cut(struct thread *thread, unsigned completed, size_t size);
