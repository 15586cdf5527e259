#include "api/open.h"

#include "trace/import/import.h"
#include "trace/read/file_source.h"
#include "trace/write/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool starts_as_trace(int fd) {
    char start[16];
    await_trace(fd);
    ssize_t size = pread(fd, start, sizeof start, 0);
    return size > 0 && looks_like_trace(start, (size_t)size);
}

static int open_input(const char *path) {
    return strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

bool is_trace_file(const char *path) {
    struct stat status;
    int found = strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status);
    int fd = found == 0 && S_ISREG(status.st_mode) ? open_input(path) : -1;
    if (fd < 0)
        return false;
    bool is_trace = starts_as_trace(fd);
    close(fd);
    return is_trace;
}

struct memtick_reader *reader_open(const char *path, const struct memtick_options *options,
                                   struct error *error) {
    int fd = open_input(path);
    if (fd < 0) {
        fail(error, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    return (starts_as_trace(fd) ? trace_file_open : import_open)(fd, path, options, error);
}
