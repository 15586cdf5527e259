/*
 * DynamoRIO's trace_entry_t records, version 6, with encodings and system call numbers.
 *
 * A data record belongs to the instruction record before it in the file, and an indirect branch is preceded
 * by its target. So each thread's latest instruction waits, with its accesses, until the next one is known.
 * No timestamp or switch of threads may follow a branch, so branches are held until a plain instruction
 * comes.
 */
#include "output/export/exporter.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "output/export/instruction.h"

#include <stdlib.h>
#include <string.h>

enum entry_type {
    TYPE_READ = 0,
    TYPE_WRITE = 1,
    TYPE_INSTRUCTION = 10,
    TYPE_DIRECT_JUMP = 11,
    TYPE_INDIRECT_JUMP = 12,
    TYPE_DIRECT_CALL = 14,
    TYPE_INDIRECT_CALL = 15,
    TYPE_RETURN = 16,
    TYPE_THREAD = 22,
    TYPE_THREAD_EXIT = 23,
    TYPE_PID = 24,
    TYPE_HEADER = 25,
    TYPE_FOOTER = 26,
    TYPE_MARKER = 28,
    TYPE_NO_FETCH = 29,
    TYPE_ENCODING = 47,
    TYPE_TAKEN_JUMP = 48,
    TYPE_UNTAKEN_JUMP = 49,
};

enum marker {
    MARKER_KERNEL_EVENT = 0,
    MARKER_KERNEL_TRANSFER = 1,
    MARKER_TIMESTAMP = 2,
    MARKER_CPU = 3,
    MARKER_FILE_TYPE = 9,
    MARKER_LINE_SIZE = 10,
    MARKER_VERSION = 12,
    MARKER_PAGE_SIZE = 18,
    MARKER_SYSCALL = 25,
    MARKER_BRANCH_TARGET = 29,
};

enum { VERSION = 6, FILE_TYPE = 0x40 | 0x200 | 0x400, ENTRIES_PER_TIMESTAMP = 4096, WAITING_LIMIT = 64 };
enum { HELD_LIMIT = 1 << 20 }; /* a loop may be all branches */
#define MICROSECONDS_1601_TO_1970 UINT64_C(11644473600000000)

struct __attribute__((packed)) entry {
    uint16_t type, size;
    uint64_t value;
};

struct shard {
    struct memtick_thread thread;
    bool has_begun, follows_branch;
    struct int_map encodings; /* the code last given for each pc */
    struct memtick_access fetch;
    enum entry_type type; /* that `fetch` will get, or 0 if it has been written */
    unsigned access_count, access_limit;
    struct entry accesses[WAITING_LIMIT];
    struct entry *held; /* an stb array */
    uint64_t tsc;
};

struct drmemtrace {
    struct shard **shards; /* an stb array, by number */
    struct int_map facts;
    const struct shard *current;
    bool has_header;
    unsigned since_timestamp;
};

static void put(struct export *export, enum entry_type type, unsigned size, uint64_t value) {
    struct entry entry = {(uint16_t)type, (uint16_t)size, value};
    fwrite_unlocked(&entry, sizeof entry, 1, export->out);
    ((struct drmemtrace *)export->state)->since_timestamp++;
}

static void put_time(struct export *export, const struct shard *shard) {
    const struct memtick_summary *clock = export->summary;
    double seconds =
        clock->ticks_per_second > 0 ? (double)(shard->tsc - clock->first_tsc) / clock->ticks_per_second : 0;
    uint64_t elapsed_us = seconds < 1e12 ? (uint64_t)(seconds * 1e6) : 0;
    put(export, TYPE_MARKER, MARKER_TIMESTAMP,
        MICROSECONDS_1601_TO_1970 + clock->realtime_ns / 1000 + elapsed_us);
    put(export, TYPE_MARKER, MARKER_CPU, shard->thread.cpu);
    ((struct drmemtrace *)export->state)->since_timestamp = 0;
}

static void put_header(struct export *export) {
    struct drmemtrace *state = export->state;
    if (state->has_header)
        return;
    state->has_header = true;
    put(export, TYPE_HEADER, 0, VERSION);
    put(export, TYPE_MARKER, MARKER_VERSION, VERSION);
    put(export, TYPE_MARKER, MARKER_FILE_TYPE, FILE_TYPE);
}

static void switch_to(struct export *export, struct shard *shard) {
    struct drmemtrace *state = export->state;
    if (state->current == shard)
        return;
    state->current = shard;
    put_header(export);
    put(export, TYPE_THREAD, sizeof shard->thread.tid, shard->thread.tid);
    if (!shard->has_begun) {
        put(export, TYPE_PID, sizeof shard->thread.pid, shard->thread.pid);
        put(export, TYPE_MARKER, MARKER_LINE_SIZE, 64);
        put(export, TYPE_MARKER, MARKER_PAGE_SIZE, 4096);
    }
    shard->has_begun = true;
    put_time(export, shard);
}

static void hold(struct shard *shard, enum entry_type type, unsigned size, uint64_t value) {
    arrput(shard->held, ((struct entry){(uint16_t)type, (uint16_t)size, value}));
}

static void put_held(struct export *export, struct shard *shard) {
    if (!arrlenu(shard->held))
        return;
    switch_to(export, shard);
    if (((struct drmemtrace *)export->state)->since_timestamp > ENTRIES_PER_TIMESTAMP &&
        !shard->follows_branch)
        put_time(export, shard);
    for (size_t i = 0; i < arrlenu(shard->held); i++)
        put(export, shard->held[i].type, shard->held[i].size, shard->held[i].value);
    arrdeln(shard->held, 0, arrlenu(shard->held));
}

static void hold_encoding(struct shard *shard) {
    const struct memtick_access *fetch = &shard->fetch;
    if (int_map_get(&shard->encodings, fetch->pc) == (uintptr_t)fetch->code)
        return;
    int_map_put(&shard->encodings, fetch->pc, (uintptr_t)fetch->code);
    for (unsigned at = 0; at < fetch->size; at += 8) {
        uint64_t bytes = 0;
        unsigned size = fetch->size - at < 8 ? fetch->size - at : 8;
        memcpy(&bytes, fetch->code + at, size);
        hold(shard, TYPE_ENCODING, size, bytes);
    }
}

/* `next_pc` is 0 if it is not known. */
static void put_waiting(struct export *export, struct shard *shard, uint64_t next_pc) {
    if (!shard->type)
        return;
    if (shard->type == TYPE_INDIRECT_JUMP || shard->type == TYPE_INDIRECT_CALL || shard->type == TYPE_RETURN)
        hold(shard, TYPE_MARKER, MARKER_BRANCH_TARGET, next_pc);
    hold_encoding(shard);
    hold(shard, shard->type, shard->fetch.size, shard->fetch.pc);
    for (unsigned i = 0; i < shard->access_count; i++)
        arrput(shard->held, shard->accesses[i]);
    bool is_branch = shard->type != TYPE_INSTRUCTION && shard->type != TYPE_NO_FETCH;
    if (!is_branch || arrlenu(shard->held) > HELD_LIMIT) {
        put_held(export, shard);
        shard->follows_branch = is_branch;
    }
    shard->type = shard->access_count = 0;
}

static enum entry_type type_of(const struct memtick_access *fetch) {
    static const enum entry_type types[] = {
        TYPE_INSTRUCTION, TYPE_DIRECT_JUMP,   TYPE_UNTAKEN_JUMP, TYPE_INDIRECT_JUMP,
        TYPE_DIRECT_CALL, TYPE_INDIRECT_CALL, TYPE_RETURN,       TYPE_INSTRUCTION,
    };
    return fetch->branch == MEMTICK_BRANCH_CONDITIONAL && fetch->flags & MEMTICK_TAKEN ? TYPE_TAKEN_JUMP
                                                                                       : types[fetch->branch];
}

static void take_access(struct export *export, struct shard *shard, const struct memtick_access *access) {
    if (access->kind == MEMTICK_FETCH) {
        put_waiting(export, shard, access->pc);
        unsigned per_element =
            instruction_facts(&((struct drmemtrace *)export->state)->facts, export->summary->machine, access)
                .accesses_per_element;
        shard->fetch = *access;
        shard->type = type_of(access);
        shard->access_limit = per_element ? per_element : WAITING_LIMIT;
    } else if (shard->fetch.code) { /* else its instruction began before the chosen time */
        if (shard->access_count == shard->access_limit)
            put_waiting(export, shard, 0);
        shard->type = shard->type ? shard->type : TYPE_NO_FETCH;
        uint16_t size = access->size < UINT16_MAX ? (uint16_t)access->size : UINT16_MAX;
        shard->accesses[shard->access_count++] =
            (struct entry){access->kind == MEMTICK_READ ? TYPE_READ : TYPE_WRITE, size, access->address};
    }
    shard->tsc = access->tsc;
}

static void take_event(struct export *export, struct shard *shard, const struct memtick_event *event) {
    if (event->kind != MEMTICK_EVENT_SYSCALL && event->kind != MEMTICK_EVENT_SYSCALL_END &&
        event->kind != MEMTICK_EVENT_SIGNAL && event->kind != MEMTICK_EVENT_SIGNAL_RETURN)
        return;
    put_waiting(export, shard, event->kind == MEMTICK_EVENT_SIGNAL ? event->values[1] : 0);
    put_held(export, shard);
    shard->tsc = event->tsc;
    switch_to(export, shard);
    put_time(export, shard);
    if (event->kind == MEMTICK_EVENT_SYSCALL)
        put(export, TYPE_MARKER, MARKER_SYSCALL, event->values[0]);
    else if (event->kind == MEMTICK_EVENT_SIGNAL)
        put(export, TYPE_MARKER, MARKER_KERNEL_EVENT, event->values[1]);
    else if (event->kind == MEMTICK_EVENT_SIGNAL_RETURN)
        put(export, TYPE_MARKER, MARKER_KERNEL_TRANSFER, shard->fetch.pc + shard->fetch.size);
}

static struct shard **place_of(struct drmemtrace *state, uint32_t number) {
    extend_to(state->shards, number);
    return &state->shards[number];
}

static void end_shard(struct export *export, uint32_t number) {
    struct drmemtrace *state = export->state;
    struct shard *shard = *place_of(state, number);
    if (!shard)
        return;
    put_waiting(export, shard, 0);
    put_held(export, shard);
    switch_to(export, shard);
    put(export, TYPE_THREAD_EXIT, sizeof shard->thread.tid, shard->thread.tid);
    int_map_free(&shard->encodings);
    arrfree(shard->held);
    free(shard);
    state->current = state->shards[number] = NULL;
}

static void take(struct export *export, const struct memtick_item *item) {
    struct drmemtrace *state = export->state;
    if (item->record) {
        if (item->record->kind == MEMTICK_THREAD_END)
            end_shard(export, item->record->thread);
        return;
    }
    struct shard **shard = place_of(state, item->thread->number);
    if (!*shard) {
        *shard = allocate(1, sizeof **shard);
        (*shard)->tsc = item->event ? item->event->tsc : item->accesses->tsc;
    }
    (*shard)->thread = *item->thread;
    for (size_t i = 0; i < item->access_count; i++)
        take_access(export, *shard, &item->accesses[i]);
    if (item->event)
        take_event(export, *shard, item->event);
}

static void finish(struct export *export) {
    struct drmemtrace *state = export->state;
    for (uint32_t number = 0; number < arrlenu(state->shards); number++)
        end_shard(export, number);
    put_header(export);
    put(export, TYPE_FOOTER, 0, 0);
    arrfree(state->shards);
    int_map_free(&state->facts);
}

const struct exporter drmemtrace_exporter = {MEMTICK_DETAIL_INSTRUCTIONS, sizeof(struct drmemtrace), take,
                                             finish};
