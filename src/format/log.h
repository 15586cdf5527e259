/*
 * The bytes that a traced thread writes, and the descriptors that give them meaning.
 *
 * Translated code logs only the path taken and the register values that cannot be derived. A decoder
 * keeps a register file per thread and replays each block's operations to recover every address.
 * docs/trace-format.md specifies the bytes.
 */
#pragma once

#include <stdint.h>

/* A piece of log starts with LOG_SYNC and ends with LOG_STAMP, so that it can be decoded by itself. */
enum log_tag {
    LOG_STAMP = 0x81, /* u64 tsc */
    LOG_SYNC = 0x83,  /* struct log_sync; also a stamp */
    LOG_EVENT = 0x85, /* u8 enum log_event, u16 size, payload; it happened at the latest stamp */
};

struct __attribute__((packed)) log_sync {
    uint64_t tsc;
    uint64_t stack_pointer, thread_pointer, second_base; /* each sets its register */
    uint32_t cpu;
};

/* Readers skip kinds that they do not know. Every payload field is a u64. */
enum log_event {
    EVENT_SYSCALL = 1,       /* number, six arguments */
    EVENT_SYSCALL_END = 2,   /* number, result; -512 if it will be restarted after a signal handler */
    EVENT_STALL = 3,         /* tsc since which the thread was waiting for memtick */
    EVENT_SIGNAL = 4,        /* signal, interrupted pc, handler */
    EVENT_SIGNAL_RETURN = 5, /* pc at which the thread goes on */
    EVENT_WINDOW = 6,        /* 1 where logging starts, 0 where it stops */
    EVENT_FINALISED = 7,     /* an address in a rewritten file whose destructors have run */
    EVENT_THREAD_NAME = 8,   /* tid, or 0 for this thread; then 16 bytes of text, ending with a NUL */
    /* 16 to 31 describe allocations: see format/heap_events.h. */
};

enum { LOG_PIECE_LIMIT = 256 << 10 };

enum { BLOCK_INSTRUCTION_LIMIT = 63, UNIT_DESCRIPTOR_LIMIT = 4 << 20 };

/* A machine's general registers keep their own numbers, below the first of these. */
enum log_register {
    REGISTER_THREAD_POINTER = 32,
    REGISTER_SECOND_BASE, /* of a machine that has a second register like the thread pointer */
    REGISTER_BIAS,        /* the load bias bound with the entry; never written by an operation */
    REGISTER_ZERO,        /* never written */
    REGISTER_TEMPORARY,
    REGISTER_VECTOR_LENGTH,
    REGISTER_DISCARD, /* takes the logged bytes that a reader skips */
    REGISTER_COUNT,
};

enum log_operation {
    OP_INSTRUCTION = 0,
    OP_EXIT = 1,      /* a conditional branch that was taken */
    OP_LAST_EXIT = 2, /* the block's end, by a branch or by falling through */
    OP_VALUE = 3,     /* sets a register from the log */
    OP_STAMP = 4,
    OP_ACCESS = 5,
    OP_STRING = 6,
    OP_VECTOR = 7,
    /* These set a register from the three terms of a sum: A, B (which is shifted) and C. */
    OP_ADD = 8,           /* A + B + C */
    OP_SUBTRACT = 9,      /* A - B + C */
    OP_AND = 10,          /* A & (B + C) */
    OP_SHIFT_RIGHT = 11,  /* A >> C, logical; C is 0 to 63 */
    OP_SHIFT_SIGNED = 12, /* (A + B) >> C, arithmetic; C is 0 to 63 */
    OP_NARROW = 0x20,     /* added to one of those five: keep only the result's low half */
    OP_SKIPPABLE = 0x80,  /* from here on, an operation says how long it is, and how much it logs */
};

enum branch_kind {
    BRANCH_NONE,
    BRANCH_JUMP,
    BRANCH_CONDITIONAL,
    BRANCH_INDIRECT_JUMP,
    BRANCH_CALL,
    BRANCH_INDIRECT_CALL,
    BRANCH_RETURN,
    BRANCH_SYSCALL,
};

/* With neither ACCESS_AT flag, the time is interpolated between the stamps on either side. */
enum access_flags {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2, /* with ACCESS_READ: a read, then a write */
    ACCESS_ATOMIC = 4,
    ACCESS_AT_LAST_STAMP = 8,
    ACCESS_AT_NEXT_STAMP = 16,
};

/*
 * A repeated string instruction. The log holds a u64 for the first source address, if there is a source;
 * one for the first target address, if there is a target; and the last of those two again, as the instruction
 * left it. Their difference gives the count and the direction. Each element's source comes first.
 */
enum string_flags {
    STRING_READS_SOURCE = 1,
    STRING_READS_TARGET = 2,
    STRING_WRITES_TARGET = 4,
    STRING_SOURCE_IN_THREAD = 8, /* add REGISTER_THREAD_POINTER to source addresses */
};

/* The log holds the mask, then any indices. Active elements are accessed lowest first. */
enum vector_layout {
    VECTOR_CONTIGUOUS, /* element i at base + i * size */
    VECTOR_PACKED,     /* the n-th active element at base + n * size */
    VECTOR_BROADCAST,  /* one access of `size` bytes at base, if any element is active */
    VECTOR_INDEX_32,   /* base + (index[i] << index shift); one signed 32-bit index per element */
    VECTOR_INDEX_64,   /* the same with 64-bit indices */
};

enum vector_mask {
    MASK_BITS,  /* u64s, whose bit i stands for element i; bits past the last element mean nothing */
    MASK_SIGNS, /* elements * size bytes; the top bit of each element */
    MASK_NONE,  /* all are active */
};
