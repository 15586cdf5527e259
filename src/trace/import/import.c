#include "trace/import/import.h"

#include "base/memory.h"
#include "base/priority_queue.h"
#include "trace/import/import_log.h"
#include "trace/read/file_source.h"
#include "trace/read/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROWS_PER_FETCH = 4096, FILE_LIMIT = 4096 };

struct text_file {
    char *name;
    uint32_t tid;
    struct layout layout;
    struct text_row row; /* the next one */
    uint64_t row_count, pc;
    struct line_reader lines;
};

struct import {
    struct source source;
    struct text_file **files; /* an stb array */
    struct priority_queue unfinished;
    struct import_log log;
    uint64_t flush_count, size;
    struct error failure;
};

static bool is_timed(const struct text_file *file) {
    return file->layout.places[COLUMN_TSC];
}

static void fill_in_row(struct text_file *file) {
    uint64_t *values = file->row.values;
    const uint8_t *places = file->layout.places;
    file->row_count++;
    file->pc = file->row.kind == ROW_FETCH ? values[COLUMN_ADDRESS] : file->pc;
    values[COLUMN_PC] = places[COLUMN_PC] ? values[COLUMN_PC] : file->pc;
    values[COLUMN_PID] = places[COLUMN_PID] ? values[COLUMN_PID] : 1;
    values[COLUMN_TID] = places[COLUMN_TID] ? values[COLUMN_TID] : file->tid;
    values[COLUMN_TSC] = !is_timed(file) ? file->row_count : values[COLUMN_TSC] ? values[COLUMN_TSC] : 1;
}

/* False at the end, or after noting a failure. */
static bool read_row(struct import *import, struct text_file *file) {
    struct line_reader *lines = &file->lines;
    for (struct span line; line_reader_next(lines, &line);) {
        parse_row(&file->layout, line, &file->row);
        if (file->row.kind == ROW_BAD)
            return fail(&import->failure, "%s, line %" PRIu64 ": %s, in \"%.*s\"; mend or remove the line",
                        file->name, lines->line_number, file->row.problem,
                        (int)(line.end - line.at < 60 ? line.end - line.at : 60), line.at);
        import->flush_count += file->row.kind == ROW_FLUSH;
        if (file->row.kind <= ROW_FETCH) {
            fill_in_row(file);
            return true;
        }
    }
    if (lines->failure == EMSGSIZE)
        return fail(&import->failure,
                    "%s, line %" PRIu64 ": it is longer than %d bytes; mend or remove the line", file->name,
                    lines->line_number + 1, LINE_LIMIT);
    return lines->failure &&
           fail(&import->failure, "cannot read %s: %s", file->name, strerror(lines->failure));
}

static void read_rows(struct import *import) {
    struct text_file *file = import->unfinished.items[0].subject;
    for (unsigned i = 0; i < ROWS_PER_FETCH; i++) {
        bool is_added = import_log_add(&import->log, &file->row, is_timed(file)) ||
                        fail(&import->failure,
                             "%s has over 65,536 threads or 8 million instructions at distinct "
                             "addresses; split it",
                             file->name);
        if (!is_added || !read_row(import, file)) {
            priority_queue_remove_first(&import->unfinished);
            return;
        }
    }
    priority_queue_postpone_first(&import->unfinished, file->row.values[COLUMN_TSC]);
}

static void finish(struct import *import, struct memtick_reader *reader) {
    import_log_end(&import->log);
    if (import->flush_count) {
        char *warning = format_text(
            "lines that copy back or invalidate are not accesses, and were left out (%" PRIu64 ")",
            import->flush_count);
        reader_warn(reader, warning);
        free(warning);
    }
}

static bool fetch(struct source *source, struct memtick_reader *reader) {
    struct import *import = (struct import *)source;
    if (!import->unfinished.count) {
        finish(import, reader);
        return false;
    }
    const struct text_file *file = import->unfinished.items[0].subject;
    uint64_t read_before = file->lines.bytes_read;
    read_rows(import);
    import_log_flush(&import->log);
    reader_summary(reader)->bytes_read += file->lines.bytes_read - read_before;
    if (import->unfinished.count)
        reader_take_watermark(reader, priority_queue_first_tsc(&import->unfinished));
    if (*import->failure.text)
        reader_fail(reader, import->failure.text);
    return !*import->failure.text;
}

static void close_import(struct source *source) {
    struct import *import = (struct import *)source;
    for (size_t i = 0; i < arrlenu(import->files); i++) {
        close(import->files[i]->lines.fd);
        free(import->files[i]->name);
        free(import->files[i]);
    }
    arrfree(import->files);
    free(import->unfinished.items);
    import_log_free(&import->log);
    free(import);
}

static bool span_starts_with(struct span text, const char *start) {
    return (size_t)(text.end - text.at) >= strlen(start) && memcmp(text.at, start, strlen(start)) == 0;
}

static const char *why_unrecognised(const struct line_reader *lines) {
    struct span start = lines->unread;
    if (!lines->bytes_read)
        return "is empty; record it again";
    if (looks_like_trace(start.at, (size_t)(start.end - start.at)))
        return "is a memtick trace, which is read only by itself and not from a pipe; save it and name the "
               "file";
    if (span_starts_with(start, "\xff\xfe") || span_starts_with(start, "\xfe\xff"))
        return "is UTF-16 text; save it as UTF-8";
    if (span_starts_with(start, "\x1f\x8b") ||
        span_starts_with(start, "\xfd"
                                "7zXZ") ||
        span_starts_with(start, "\x28\xb5\x2f\xfd"))
        return "is compressed; unpack it first";
    if (span_starts_with(start, "\x7f"
                                "ELF"))
        return "is a program, not a trace; `memtick record -- PROGRAM` makes one";
    if (span_starts_with(start, "=="))
        return "has Valgrind's messages but no accesses; run Lackey with --trace-mem=yes";
    return "is not a memtick trace, nor Lackey, memtrace, din or CSV text; `memtick record` makes a trace";
}

/* Takes over `fd` and `name`. */
static bool add_file(struct import *import, int fd, char *name) {
    struct text_file *file = allocate(1, sizeof *file);
    struct stat status;
    arrput(import->files, file);
    file->name = name;
    file->tid = (uint32_t)arrlen(import->files);
    import->size += fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    line_reader_start(&file->lines, fd);
    file->layout = recognise_layout(file->lines.unread);
    if (!file->layout.dialect && span_starts_with(file->lines.unread, "Format:") &&
        file->lines.bytes_read < 100)
        return true; /* a thread that made no access */
    if (!file->layout.dialect && !file->lines.failure)
        return fail(&import->failure, "%s %s", name, why_unrecognised(&file->lines));
    if (read_row(import, file))
        priority_queue_add(&import->unfinished,
                           (struct queue_entry){file->row.values[COLUMN_TSC], file->tid, file});
    return !*import->failure.text;
}

static bool add_from_folder(struct import *import, int folder, const char *folder_name, const char *name) {
    struct stat status;
    if (*name == '.' ||
        (fstatat(folder, name, &status, 0) == 0 && (!S_ISREG(status.st_mode) || !status.st_size)))
        return true;
    if (arrlen(import->files) == FILE_LIMIT)
        return fail(&import->failure, "%s has more than %d files; move some away", folder_name, FILE_LIMIT);
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? add_file(import, fd, format_text("%s/%s", folder_name, name))
                   : fail(&import->failure, "cannot read %s/%s: %s", folder_name, name, strerror(errno));
}

static bool add_folder(struct import *import, int folder, const char *name) {
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, NULL, versionsort);
    bool added = count >= 0 || fail(&import->failure, "cannot read %s: %s", name, strerror(errno));
    for (int i = 0; i < count; i++) {
        added = added && add_from_folder(import, folder, name, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    close(folder);
    for (size_t i = 1; added && i < import->unfinished.count; i++)
        if (is_timed(import->unfinished.items[i].subject) != is_timed(import->unfinished.items[0].subject))
            return fail(&import->failure,
                        "only some files in %s have times; keep one run's files in a folder", name);
    return added &&
           (import->files || fail(&import->failure, "%s is a folder without traces; name a file", name));
}

struct memtick_reader *import_open(int fd, const char *name, const struct memtick_options *options,
                                   struct error *error) {
    struct import *import = allocate(1, sizeof *import);
    import->source = (struct source){.fetch = fetch, .close = close_import};
    struct stat status;
    struct memtick_options filled;
    bool is_folder = fstat(fd, &status) == 0 && S_ISDIR(status.st_mode);
    if (!(is_folder ? add_folder(import, fd, name) : add_file(import, fd, format_text("%s", name))) ||
        !reader_options(options, &filled, &import->failure)) {
        *error = import->failure;
        close_import(&import->source);
        return NULL;
    }
    struct memtick_reader *reader = import->log.reader = reader_create(&import->source, &filled);
    uint64_t start = import->unfinished.count ? priority_queue_first_tsc(&import->unfinished) : 0;
    reader_take_record(
        reader, &(struct record){RECORD_RUN, start, .run = {MEMTICK_RUN_IMPORTED, name, strlen(name) + 1}});
    reader_summary(reader)->bytes_in_all = import->size;
    return reader;
}
