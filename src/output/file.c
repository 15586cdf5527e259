#include "output/file.h"

#include "base/memory.h"
#include "base/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(struct output *output, struct error *error) {
    fail(error, "cannot write %s: %s; %s", output->name, strerror(errno),
         errno == EFBIG ? "raise `ulimit -f`" : "choose another place for it");
    output_abandon(output);
    return false;
}

/* A file without a name leaves nothing behind if memtick is killed. Not every file system has them. */
static FILE *open_beside_target(struct output *output) {
    char *copy = format_text("%s", output->target);
    const char *folder = dirname(copy);
    output->temporary = format_text("%s/.memtick-%d-%p", folder, getpid(), (void *)output);
    int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0)
        fd = open(output->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    free(copy);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

/* Once a program runs, memtick lets go of the descriptors that it inherited, but not of its own. */
static FILE *lasting_stdout(void) {
    int fd = fileno(stdout) == STDOUT_FILENO ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    FILE *copy = fd >= 0 && fflush(stdout) == 0 ? fdopen(fd, "w") : NULL;
    return copy ? stdout = copy : stdout;
}

/* Replacing the file behind /dev/stdout would lose what the shell or the program put there. */
static FILE *standard_stream_at(const char *path) {
    if (strcmp(path, "-") == 0 || is_same_file(path, "/dev/stdout"))
        return lasting_stdout();
    return is_same_file(path, "/dev/stderr") ? stderr : NULL;
}

bool output_open(struct output *output, const char *path, struct error *error) {
    *output = (struct output){.name = path, .file = standard_stream_at(path)};
    if (output->file)
        return true;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!*path || (exists && !S_ISREG(status.st_mode))) {
        output->file = fopen(path, "we");
    } else if (!exists || access(path, W_OK) == 0) {
        output->target = exists ? realpath(path, NULL) : format_text("%s", path);
        output->file = output->target ? open_beside_target(output) : NULL;
        if (output->file && exists)
            fchmod(fileno(output->file), status.st_mode & 0777);
    }
    return output->file || cannot_write(output, error);
}

static bool publish(const struct output *output) {
    char *nameless = format_text("/proc/self/fd/%d", fileno(output->file));
    bool named =
        linkat(AT_FDCWD, nameless, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) == 0 || errno == EEXIST;
    free(nameless);
    return named && rename(output->temporary, output->target) == 0;
}

bool output_commit(struct output *output, struct error *error) {
    if (fflush(output->file) != 0 || ferror(output->file) || (output->target && !publish(output)))
        return cannot_write(output, error);
    output_abandon(output);
    return true;
}

void output_abandon(struct output *output) {
    if (output->file && output->file != stdout && output->file != stderr)
        fclose(output->file);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->target);
    *output = (struct output){.name = output->name};
}

bool output_commit_json(struct output *output, json_t *value, struct error *error) {
    bool written = json_dumpf(value, output->file, JSON_INDENT(2) | JSON_REAL_PRECISION(12)) == 0;
    json_decref(value);
    if (!written)
        return cannot_write(output, error);
    fputc('\n', output->file);
    return output_commit(output, error);
}

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    json_t *value = json_string(text);
    if (!value) {
        char *safe = safe_text(text);
        value = json_string(safe);
        free(safe);
    }
    return value;
}

json_t *json_address(uint64_t address) {
    return json_sprintf("0x%" PRIx64, address);
}

json_t *json_count(uint64_t count) {
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}
