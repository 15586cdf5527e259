/*
 * The bytes that a traced thread writes, and the descriptors that give them meaning.
 *
 * Translated code logs only the path taken and the register values that cannot be derived. A decoder
 * keeps a register file per thread and replays each block's operations to recover every address.
 * All integers are little-endian and unaligned. This file is part of the trace format.
 */
#pragma once

#include <stdint.h>

/* ---- The log ----------------------------------------------------------------------------------------
 *
 * A decoder is either outside any unit, or at the start of a block. It looks at the next byte:
 *
 *   outside, even             u32 2*ID: enter at that entry, then read the values of the entry's edge
 *   at a block, even          2*N: the block ran up to its exit N. The values of the operations before that
 *                             exit follow, then those of its edge. Go on at the edge's target, or outside
 *   at a block, odd, < 0x80   2*N+1: cut. Only the first N instructions ran, and their values follow.
 *                             Go on outside
 *   either, odd, > 0x80       an event, which leaves the position as it is
 *
 * A piece of log starts outside with LOG_SYNC and ends with LOG_STAMP, so pieces decode on their own.
 */
enum log_tag {
    LOG_STAMP = 0x81, /* u64 tsc */
    LOG_SYNC = 0x83,  /* struct log_sync; also a stamp */
    LOG_EVENT = 0x85, /* u8 enum log_event, u16 size, payload; it happened at the latest stamp */
};

struct __attribute__((packed)) log_sync {
    uint64_t tsc;
    uint64_t stack_pointer; /* register 4 */
    uint64_t fs_base;       /* REGISTER_FS */
    uint64_t gs_base;       /* REGISTER_GS */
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

/* ---- Descriptors ------------------------------------------------------------------------------------
 *
 * A unit is some blocks, usually one function's. A block is contiguous code with one way in and an exit
 * at each branch. Each entry of a unit has an ID in each address space that runs it.
 *
 *   unit  = uleb blocks, uleb entries, edge for each entry, block for each block
 *   block = sleb start (from the previous block's start, at first from 0; add REGISTER_BIAS for the pc),
 *           operations up to and including OP_LAST_EXIT
 *   edge  = uleb target (block number + 1, or 0 for outside), u8 count, count * u8 value
 *   value = register | log2(bytes) << 5: that many bytes of the log, zero-extended, set the register
 *   sum   = u8 a, u8 b, u8 shift, sleb constant: registers[a] + (registers[b] << shift) + constant
 *
 * An operation belongs to the OP_INSTRUCTION before it, and they are replayed in order.
 */
enum { BLOCK_INSTRUCTION_LIMIT = 63, UNIT_DESCRIPTOR_LIMIT = 4 << 20 };

/* 0 to 15 are the processor's general registers, in encoding order. */
enum log_register {
    REGISTER_STACK = 4,
    REGISTER_FS = 16,
    REGISTER_GS = 17,
    REGISTER_BIAS = 18, /* the load bias bound with the entry; never written by an operation */
    REGISTER_ZERO = 19, /* never written */
    REGISTER_TEMPORARY = 20,
    REGISTER_COUNT = 21,
};

enum log_operation {
    OP_INSTRUCTION = 0, /* u8 length | enum branch_kind << 4, then its code bytes */
    OP_EXIT = 1,        /* edge; a conditional branch that was taken */
    OP_LAST_EXIT = 2,   /* edge; the block's end, by a branch or by falling through */
    OP_VALUE = 3,       /* value */
    OP_STAMP = 4,       /* reads u64 tsc from the log */
    OP_ACCESS = 5,      /* u8 enum access_flags, uleb size, sum for the address */
    OP_STRING = 6,      /* u8 enum string_flags, u8 element size */
    OP_VECTOR = 7,      /* u8 enum access_flags, u8 element size, u8 elements (1 to 64),
                           u8 enum vector_layout, u8 enum vector_mask, u8 index shift, sum for the base */
    /* u8 destination (| RESULT_32_BITS), sum. The sum's three terms are A, B (shifted) and C. */
    OP_ADD = 8,           /* A + B + C */
    OP_SUBTRACT = 9,      /* A - B + C */
    OP_AND = 10,          /* A & (B + C) */
    OP_SHIFT_RIGHT = 11,  /* A >> C, logical; C is 0 to 63 */
    OP_SHIFT_SIGNED = 12, /* (A + B) >> C, arithmetic; C is 0 to 63 */
};

enum { RESULT_32_BITS = 0x80 }; /* keep only the result's low half */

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
    STRING_SOURCE_FS = 8, /* add REGISTER_FS to source addresses */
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
    MASK_BITS,  /* a u64 whose bit i stands for element i; bits past the last element mean nothing */
    MASK_SIGNS, /* elements * size bytes; the top bit of each element */
};
