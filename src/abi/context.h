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

/* From the cursor. So near it, these stores mostly share a cache line with the log's, which halves their
 * cost. */
#define EDGE_RCX 8
#define EDGE_RAX 16

#define GATE_REASON_SHIFT 24
#define GATE_POLL_AT_ENTRY 0 /* the index is an entry's */
#define GATE_POLL_AT_BLOCK 1

/* Where struct unit_header and struct unit_entry keep what the stamping routine needs. */
#define UNIT_ENTRIES 20
#define ENTRY_SIZE 28
#define ENTRY_PAST_POLL 20
#define ENTRY_BLOCK 24
