/*
 * What translated code may assume of the runtime. Assembly includes this file too.
 *
 * GS points to the thread's context. r11 holds the log cursor, and the program's r11 lives in the context.
 * Between units, the program's rcx is kept just past the cursor. On an indirect branch so is its rax, and rax
 * holds the complement of the target.
 */
#pragma once

#define CONTEXT_LIMIT 0          /* a poll fails when the cursor has reached it */
#define CONTEXT_NEGATED_LIMIT 8  /* for polls that must leave the flags alone */
#define CONTEXT_TABLE 16         /* the lookup table's address / 8; the target's low 16 bits index it */
#define CONTEXT_PARKED_CURSOR 24 /* while an instruction uses the program's r11 */
#define CONTEXT_SPILL_RAX 32
#define CONTEXT_SPILL_RDX 40
#define CONTEXT_SPILL_SCRATCH 48 /* the register that stands in for a rewritten memory operand */
#define CONTEXT_INSTRUCTIONS 56  /* MODE_COUNTED */
#define CONTEXT_GS_BASE 64       /* the program's */
#define CONTEXT_GATE_REASON 72   /* enum gate_reason << GATE_REASON_SHIFT | index */
#define CONTEXT_GATE 80          /* routine: leave the unit whose header is in rcx */
#define CONTEXT_MISS 88          /* routine: the table led to another address's entry */
#define CONTEXT_REGISTERS 96     /* 16 words; only r11's is current in translated code */
#define CONTEXT_R11 (CONTEXT_REGISTERS + 11 * 8)
#define CONTEXT_SHADOW_ROUTINE 336 /* MODE_SHADOW: see abi/shadow.h */
#define CONTEXT_FS_BASE 344
/* MODE_SHADOW: how far below the red zone accesses are doubted. */
#define CONTEXT_NEGATED_STACK_REACH 352
#define CONTEXT_STACK_FLOOR 360    /* no address below this is on the stack */
#define CONTEXT_UNDEFINED 368      /* MODE_DEFINEDNESS: see undefined_bit() */
#define CONTEXT_STACK_SHADOW 376   /* likewise: the distance from the stack to its shadow */
#define CONTEXT_STEPWISE_TABLE 384 /* MODE_SHADOW: like CONTEXT_TABLE, for stepwise units */
#define CONTEXT_STEPWISE 392       /* enum stepwise_flag, on the way to one; else 0 */

/* From the cursor. So near it, these stores mostly share a cache line with the log's, which halves their
 * cost. */
#define EDGE_RCX 8
#define EDGE_RAX 16
#define EDGE_END 24

#define GATE_REASON_SHIFT 24
#define GATE_POLL_AT_ENTRY 0 /* the index is an entry's */
#define GATE_POLL_AT_BLOCK 1

/* Where struct unit_header and struct unit_entry keep what the stamping routine needs. */
#define UNIT_ENTRIES 20
#define ENTRY_SIZE 28
#define ENTRY_PAST_POLL 20
#define ENTRY_BLOCK 24

/* The rest of struct thread, as far as assembly knows it. */
#define THREAD_FLAGS 224
#define THREAD_PC 232
#define THREAD_CURSOR 240
#define THREAD_SELF 248
#define THREAD_STACK_TOP 256
#define THREAD_RESUME 264
#define THREAD_STAMP_END 272
#define THREAD_LAST_STAMP 280
#define THREAD_PUBLISHED 288
#define THREAD_POSITION_BASE 296
#define THREAD_NEGATED_WATCH 304
#define THREAD_REAL_TABLE 312
#define THREAD_ATTENTION 320
#define THREAD_SIGNAL_PENDING 324
#define THREAD_IN_USE 328

#define STAMP_TAG 0x81
#define STAMP_SIZE 9
#define STAMP_INTERVAL 1024 /* bytes of log, which is about 256 accesses */
#define LONG_PAUSE 40000    /* ticks between stamps after which the thread may be on another CPU */

#define RESTART_SYSCALL (-512) /* the kernel's ERESTARTSYS, which no program sees */
