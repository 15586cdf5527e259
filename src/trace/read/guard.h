/* libmemtick's calls end the stream with a failure when memory runs out. */
#pragma once

#include "base/memory.h"

struct memtick_reader;

bool reader_is_broken(const struct memtick_reader *reader);
void reader_break(struct memtick_reader *reader);

/* The call's result; or 0 if memory runs out, or has done. */
#define GUARDED(reader, call)                                        \
    ({                                                               \
        __typeof__(call) volatile result_ = 0;                       \
        if (!reader_is_broken(reader) && !ATTEMPT(result_ = (call))) \
            reader_break(reader);                                    \
        result_;                                                     \
    })
