/*
 * What a process's descriptors are. The trace does not say which ones `pipe` gave, but they are the lowest
 * that were free. A wrong guess is noticed when a pipe gives bytes that nobody wrote.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pipe_write {
    uint64_t end;      /* how many bytes had been written with it */
    uint64_t position; /* of the call */
    uint32_t thread;
};

/* One direction of a pipe or a pair of sockets. */
struct pipe {
    uint32_t users;
    bool is_lost; /* its bytes can no longer be matched with their writes */
    uint64_t written, read;
    struct pipe_write *writes; /* an stb_ds array; those from `oldest` on have unread bytes */
    size_t oldest;
};

struct descriptor {
    bool is_open, is_file;  /* a file was opened by name */
    struct pipe *from, *to; /* or NULL */
};

struct descriptors {
    uint32_t users;
    struct descriptor *all; /* an stb_ds array */
};

/* A copy of the parent's; or, with NULL, the three standard ones. */
struct descriptors *descriptors_create(const struct descriptors *parent);
void descriptors_drop(struct descriptors *descriptors);

struct descriptor descriptor_at(const struct descriptors *descriptors, uint64_t number);

/* `call` is the enum system_call and the arguments of one that has returned. */
void descriptors_follow(struct descriptors *descriptors, const uint64_t *call, int64_t result);
