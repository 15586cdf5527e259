/* Events and records in words. */
#pragma once

#include "memtick/memtick.h"

struct words {
    char text[512]; /* may hold the program's own text, so escape it on output */
};

struct words syscall_name(unsigned machine, uint64_t number);
struct words describe_ending(int wait_status);              /* "exited with 0", "was killed by SIGSEGV" */
struct words given_name(const struct memtick_event *event); /* of a MEMTICK_EVENT_THREAD_NAME */
struct words describe_event(unsigned machine, const struct memtick_event *event);

/* Empty for a record of no interest to people. */
struct words describe_record(const struct memtick_record *record);
