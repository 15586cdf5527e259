#include "library/open.h"

#include "trace/file_source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct memtick_reader *reader_open(const char *path, const struct memtick_options *options,
                                   struct error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        fail(error, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    return trace_file_open(fd, path, options, error);
}

struct memtick_reader *explained(struct memtick_reader *reader, const struct error *reason,
                                 struct memtick_error *error) {
    _Static_assert(sizeof error->text == sizeof reason->text, "one is copied to the other");
    if (!reader && error)
        memcpy(error->text, reason->text, sizeof error->text);
    return reader;
}

struct memtick_reader *memtick_open(const char *path, const struct memtick_options *options,
                                    struct memtick_error *error) {
    struct error reason = {""};
    return explained(reader_open(path, options, &reason), &reason, error);
}
