/*
 * The payloads of log events 16 to 31: allocations, mappings, call stacks and the names of generated code.
 * This file is part of the trace format. A payload may grow at its end, unless it ends in an array.
 *
 * A block is logged after the allocator has returned it, and its end before the allocator has it back. So
 * the owners of an address never overlap in time, and the allocator's own accesses belong to no block.
 * These events are logged outside windows too: a block that is older than a window still needs its name.
 */
#pragma once

#include <stdint.h>

enum heap_event {
    EVENT_FRAMES = 16,   /* array of struct event_frame */
    EVENT_ALLOCATE = 17, /* struct event_allocate */
    EVENT_FREE = 18,     /* struct event_free */
    EVENT_RESIZE = 19,   /* struct event_free: realloc was entered, and EVENT_RESIZED will follow */
    EVENT_RESIZED = 20,  /* struct event_allocate; address 0 frees the block if size is 0, or else keeps it */
    EVENT_MAP = 21,      /* struct event_map */
    EVENT_UNMAP = 22,    /* struct event_range; size 0 for the whole mapping at that address */
    EVENT_REMAP = 23,    /* struct event_remap */
    EVENT_POOL_CLEAR = 24,    /* struct event_range: frees every pool block that starts in it */
    EVENT_JIT_BYTES = 25,     /* struct event_jit_bytes */
    EVENT_HEAP_MEMBER = 26,   /* struct event_member: the block that was just logged belongs to that heap */
    EVENT_HEAP_END = 27,      /* struct event_heap_end */
    EVENT_KERNEL_BUFFER = 28, /* address; size, or 0 if it is not known; 1 if the last system call wrote it */
};

/* Readers take a block that one of a system call's first arguments points into as read, without an event. */
enum { ARGUMENTS_SHOWN = 2 };

/*
 * A call stack is the ID of its innermost frame, and 0 is the empty stack. IDs belong to one thread. Each
 * piece of log defines the frames that it uses, callers first, so it needs no other piece; only a run
 * without accesses, which is never stored, defines them once.
 */
enum { FRAME_ID_LIMIT = 1 << 18, STACK_DEPTH_LIMIT = 256 };

enum { PC_TRUNCATED = 1 }; /* stands for the outer frames of a stack that is too deep */

struct __attribute__((packed)) event_frame {
    uint32_t id, caller;
    uint64_t pc; /* within the instruction: a return address less one, or an interrupted pc */
};

enum allocator_family {
    FAMILY_MALLOC,
    FAMILY_NEW,
    FAMILY_NEW_ARRAY,
    FAMILY_POOL, /* a program's own allocator, whose blocks may lie inside others */
};

enum allocation_flags {
    ALLOCATION_BACKING = 1,   /* an allocator took it in order to hand it out in parts */
    ALLOCATION_ANONYMOUS = 2, /* a mapping of no file */
    ALLOCATION_SHARED = 4,    /* MAP_SHARED */
};

struct __attribute__((packed)) event_allocate {
    uint64_t address, size;
    uint32_t stack; /* starts at the allocator's caller */
    uint16_t family, flags;
};

struct __attribute__((packed)) event_free {
    uint64_t address; /* with FREE_FROM_POOL */
};

#define FREE_FROM_POOL (UINT64_C(1) << 63)

struct __attribute__((packed)) event_range {
    uint64_t address, size;
};

/* A heap is one of an allocator's own, such as a mi_heap_t, and is known by its address. */
struct __attribute__((packed)) event_member {
    uint64_t heap, address;
};

struct __attribute__((packed)) event_heap_end {
    uint64_t heap, frees_members;
};

/* It replaces whatever was mapped there. */
struct __attribute__((packed)) event_map {
    uint64_t address, size;
    uint32_t stack; /* starts at the system call */
    uint32_t flags;
    uint64_t device, inode, offset; /* of the file */
    char path[];                    /* padded with NULs to a multiple of 8 bytes; may be absent */
};

struct __attribute__((packed)) event_remap {
    uint64_t old_address, old_size, address, size;
    uint32_t stack, flags;
};

enum jit_format { JIT_PERF_MAP, JIT_DUMP };

/* The next bytes that the program wrote to its perf map or jitdump file, cut anywhere. */
struct __attribute__((packed)) event_jit_bytes {
    uint32_t format;
    uint32_t size;   /* 0 when the file is started afresh */
    uint8_t bytes[]; /* padded to a multiple of 8 */
};
