#include "analysis/cache/order/descriptors.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "ir/system_calls.h"

#include <fcntl.h>
#include <stdlib.h>

/* Higher ones are not followed, so a read from one keeps the observed order. */
enum { DESCRIPTOR_LIMIT = 1 << 14 };

static void drop_pipe(struct pipe *pipe) {
    if (pipe && --pipe->users == 0) {
        arrfree(pipe->writes);
        free(pipe);
    }
}

static void put(struct descriptors *descriptors, uint64_t number, struct descriptor descriptor) {
    if (number >= DESCRIPTOR_LIMIT)
        return;
    extend_to(descriptors->all, number);
    struct descriptor old = descriptors->all[number];
    descriptors->all[number] = descriptor;
    if (descriptor.from)
        descriptor.from->users++;
    if (descriptor.to)
        descriptor.to->users++;
    drop_pipe(old.from);
    drop_pipe(old.to);
}

/* The number was the lowest that was free. */
static void put_lowest(struct descriptors *descriptors, uint64_t number, struct descriptor descriptor) {
    put(descriptors, number, descriptor);
    for (size_t i = 0; i < number && i < arrlenu(descriptors->all); i++)
        descriptors->all[i].is_open = true;
}

struct descriptors *descriptors_create(const struct descriptors *parent) {
    struct descriptors *descriptors = allocate(1, sizeof *descriptors);
    descriptors->users = 1;
    if (!parent)
        put_lowest(descriptors, 2, (struct descriptor){.is_open = true});
    for (size_t i = 0; parent && i < arrlenu(parent->all); i++)
        put(descriptors, i, parent->all[i]);
    return descriptors;
}

static void close_between(struct descriptors *descriptors, uint32_t first, uint32_t last) {
    for (size_t i = first; i <= last && i < arrlenu(descriptors->all); i++)
        put(descriptors, i, (struct descriptor){0});
}

void descriptors_drop(struct descriptors *descriptors) {
    if (!descriptors || --descriptors->users)
        return;
    close_between(descriptors, 0, UINT32_MAX);
    arrfree(descriptors->all);
    free(descriptors);
}

struct descriptor descriptor_at(const struct descriptors *descriptors, uint64_t number) {
    return (uint32_t)number < arrlenu(descriptors->all) ? descriptors->all[(uint32_t)number]
                                                        : (struct descriptor){0};
}

static size_t lowest_free(const struct descriptors *descriptors, size_t from) {
    while (descriptor_at(descriptors, from).is_open)
        from++;
    return from;
}

static void add_pair(struct descriptors *descriptors, bool is_two_way) {
    size_t first = lowest_free(descriptors, 0), second = lowest_free(descriptors, first + 1);
    if (second >= DESCRIPTOR_LIMIT)
        return;
    struct pipe *forth = allocate(1, sizeof *forth), *back = is_two_way ? allocate(1, sizeof *back) : NULL;
    put(descriptors, first, (struct descriptor){true, .from = forth, back});
    put(descriptors, second, (struct descriptor){true, .from = back, forth});
}

void descriptors_follow(struct descriptors *descriptors, const uint64_t *call, int64_t result) {
    if (result < 0)
        return;
    struct descriptor first = descriptor_at(descriptors, call[1]);
    first.is_open = true;
    switch (call[0]) {
    case LINUX_open:
    case LINUX_openat:
    case LINUX_openat2:
    case LINUX_creat:
    case LINUX_memfd_create:
        return put_lowest(descriptors, (uint64_t)result, (struct descriptor){true, .is_file = true});
    case LINUX_socket:
    case LINUX_accept:
    case LINUX_accept4:
    case LINUX_eventfd2:
    case LINUX_epoll_create:
    case LINUX_epoll_create1:
    case LINUX_timerfd_create:
    case LINUX_inotify_init1:
    case LINUX_pidfd_open:
        return put_lowest(descriptors, (uint64_t)result, (struct descriptor){.is_open = true});
    case LINUX_dup:
        return put_lowest(descriptors, (uint64_t)result, first);
    case LINUX_dup2:
    case LINUX_dup3:
        return put(descriptors, (uint64_t)result, first);
    case LINUX_fcntl:
        if (call[2] == F_DUPFD || call[2] == F_DUPFD_CLOEXEC)
            put(descriptors, (uint64_t)result, first);
        return;
    case LINUX_pipe:
    case LINUX_pipe2:
    case LINUX_socketpair:
        return add_pair(descriptors, call[0] == LINUX_socketpair);
    case LINUX_close:
        return close_between(descriptors, (uint32_t)call[1], (uint32_t)call[1]);
    case LINUX_close_range:
        return close_between(descriptors, (uint32_t)call[1], call[3] ? 0 : (uint32_t)call[2]);
    default:
        return;
    }
}
