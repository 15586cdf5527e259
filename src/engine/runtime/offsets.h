/* The rest of the thread's context, as far as assembly knows it. */
#pragma once

#include "abi/context.h"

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
