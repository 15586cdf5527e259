/*
 * Markers that a program can leave for memtick. Copy this file into your project: nothing needs linking.
 * Untraced, a marker is one no-op instruction. On other processors it is nothing at all.
 *
 *     MEMTICK_START();    with `memtick record --start-paused`
 *     work();
 *     MEMTICK_STOP();
 */
#ifndef MEMTICK_ANNOTATE_H
#define MEMTICK_ANNOTATE_H

#define MEMTICK_REQUEST_START 1
#define MEMTICK_REQUEST_STOP 2
#define MEMTICK_REQUEST_POOL_ALLOCATED 16
#define MEMTICK_REQUEST_POOL_FREED 17
#define MEMTICK_REQUEST_POOL_CLEARED 18

#if defined __x86_64__ && defined __GNUC__
/* nopl 0x4d54NNNN(%rax), spelt in bytes to suit either assembler syntax. */
#define MEMTICK_MARKER_TEXT(request) ".byte 0x0f, 0x1f, 0x80; .short " #request ", 0x4d54"
#define MEMTICK_MARKER(request, ...) \
    __asm__ __volatile__(MEMTICK_MARKER_TEXT(request) : : __VA_ARGS__ : "memory")
#else
#define MEMTICK_MARKER(request, ...) ((void)0)
#endif

/* Starts or stops the logging of accesses, in every thread. */
#define MEMTICK_START() MEMTICK_MARKER(MEMTICK_REQUEST_START, "i"(0))
#define MEMTICK_STOP() MEMTICK_MARKER(MEMTICK_REQUEST_STOP, "i"(0))

#define MEMTICK_RANGE_MARKER(request, start, size) \
    MEMTICK_MARKER(request, "D"((const volatile void *)(start)), "S"((size) + 0UL))

/* Tell `memtick heap` and `memtick sim` of a pool's blocks. The last frees all that start in a range. */
#define MEMTICK_POOL_ALLOCATED(block, size) MEMTICK_RANGE_MARKER(MEMTICK_REQUEST_POOL_ALLOCATED, block, size)
#define MEMTICK_POOL_FREED(block) MEMTICK_RANGE_MARKER(MEMTICK_REQUEST_POOL_FREED, block, 0)
#define MEMTICK_POOL_CLEARED(start, size) MEMTICK_RANGE_MARKER(MEMTICK_REQUEST_POOL_CLEARED, start, size)

#endif
