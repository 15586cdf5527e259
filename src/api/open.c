#include "api/open.h"

#include "base/memory.h"
#include "trace/import/import.h"
#include "trace/read/file_source.h"
#include "trace/read/source.h"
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

static struct memtick_reader *open_file(const char *path, const struct memtick_options *options,
                                        struct error *error) {
    int fd = open_input(path);
    if (fd < 0) {
        fail(error, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    return (starts_as_trace(fd) ? trace_file_open : import_open)(fd, path, options, error);
}

static struct memtick_reader *start_program(char *const *arguments, const struct memtick_options *options,
                                            struct error *error) {
    if (!arguments || !*arguments) {
        fail(error, "no program is named; give at least one argument");
        return NULL;
    }
    struct run_options run = {
        .arguments = arguments, .is_embedded = true, .exact_time = options->flags & MEMTICK_WITH_EXACT_TIME};
    return reader_run(&run, options, &(int){0}, error);
}

/* What is being opened: a file, or else a program. */
struct opening {
    const char *path;
    char *const *arguments;
    struct memtick_options options;
    struct memtick_reader *reader;
    struct error error;
};

static void open_reader(struct opening *opening) {
    const struct memtick_options *options = &opening->options;
    opening->reader = opening->path ? open_file(opening->path, options, &opening->error)
                                    : start_program(opening->arguments, options, &opening->error);
    if (opening->reader && options->flags & (MEMTICK_WITH_NAMES | MEMTICK_WITH_ALLOCATIONS))
        start_naming(opening->reader, options->flags & MEMTICK_WITH_ALLOCATIONS);
}

static struct memtick_reader *open_guarded(struct opening *opening, const struct memtick_options *options,
                                           struct memtick_error *error) {
    _Static_assert(sizeof error->text == sizeof opening->error.text, "one is copied to the other");
    if (reader_options(options, &opening->options, &opening->error) && !ATTEMPT(open_reader(opening))) {
        memtick_close(opening->reader);
        opening->reader = NULL;
        fail(&opening->error, OUT_OF_MEMORY);
    }
    if (!opening->reader && error)
        memcpy(error->text, opening->error.text, sizeof error->text);
    return opening->reader;
}

struct memtick_reader *memtick_open(const char *path, const struct memtick_options *options,
                                    struct memtick_error *error) {
    return open_guarded(&(struct opening){.path = path}, options, error);
}

struct memtick_reader *memtick_run(char *const *arguments, const struct memtick_options *options,
                                   struct memtick_error *error) {
    return open_guarded(&(struct opening){.arguments = arguments}, options, error);
}
