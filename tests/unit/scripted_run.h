/* Tells a resolver of a run that the test makes up: space 1 with thread 1, to begin with. */
#pragma once

#include "format/heap_events.h"
#include "names/allocations.h"

#include <elf.h>
#include <string.h>

static uint64_t now;

static inline void tell(struct names *names, struct memtick_record record) {
    record.tsc = ++now;
    names_record(names, &record);
}

static inline void log_bytes(struct names *names, uint32_t thread, unsigned kind, const void *bytes,
                             size_t size) {
    uint64_t values[256] = {0};
    memcpy(values, bytes, size);
    names_event(names, thread, &(struct memtick_event){++now, kind, (size + 7) / 8, values});
}

#define LOG(names, thread, kind, type, ...) \
    log_bytes(names, thread, kind, &(struct type){__VA_ARGS__}, sizeof(struct type))

static inline void start_thread(struct names *names, uint32_t thread, uint32_t space, uint64_t stack,
                                uint64_t tls) {
    tell(names, (struct memtick_record){MEMTICK_THREAD_START, .thread = thread, .space = space,
                                        .tid = 100 + thread, .stack_pointer = stack, .thread_pointer = tls});
}

static inline struct names *start_run(void) {
    struct names *names = names_create(NULL);
    tell(names, (struct memtick_record){MEMTICK_RUN, .machine = EM_X86_64});
    tell(names, (struct memtick_record){MEMTICK_SPACE_START, .space = 1});
    start_thread(names, 1, 1, 0x7ffe00000000, 0);
    return names;
}

static inline void write_jit(struct names *names, enum jit_format format, const void *bytes, size_t size) {
    uint32_t event[256] = {format, size};
    memcpy(event + 2, bytes, size);
    log_bytes(names, 1, EVENT_JIT_BYTES, event, 8 + size);
}

static inline void write_map(struct names *names, const char *text) {
    write_jit(names, JIT_PERF_MAP, text, strlen(text));
}

static inline const char *function_of(struct names *names, code_handle code) {
    return names_describe_code(names, code)->frames[0].function;
}
