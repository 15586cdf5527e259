/* Maps a program or its interpreter as the kernel would, with room for its images beside it. */
#pragma once

#include "engine/runtime/code.h"

struct loaded {
    struct elf_headers headers;
    uint64_t bias;
};

/* A movable file ends at `preferred_end` if that is not 0, and there is room. Exits with a message on
 * failure. */
void load_elf(struct thread *thread, int fd, const char *path, uint64_t preferred_end, struct loaded *loaded);
