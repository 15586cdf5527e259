/* What each system call means for the order of threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A channel is a pipe, a socket or the like: any descriptor that was not seen to be opened by name. */
enum call_role {
    CALL_BRIEF,     /* never sleeps: if it took long, its thread was pre-empted */
    CALL_MAY_BLOCK, /* it is taken to have slept if it took long */
    CALL_SLEEPS,    /* until something happens that is not traced to a thread */
    CALL_FUTEX_WAIT,
    CALL_FUTEX_WAKE,
    CALL_CHANNEL_READ,
    CALL_CHANNEL_POLL,
    CALL_CHANNEL_WRITE,
    CALL_CHANNEL_FLOOD, /* a write too large to be sure of fitting in a pipe */
    CALL_CLONE,
    CALL_EXIT,
};

/* Which of a process's descriptors are files. */
struct open_files {
    uint64_t bits[16];
};

/* `values` are the number and the arguments. */
enum call_role call_role(const uint64_t *values, struct open_files *files);

void call_note_result(uint64_t number, int64_t result, struct open_files *files);
