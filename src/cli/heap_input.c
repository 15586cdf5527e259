#include "cli/heap_input.h"

#include "analysis/heap/accesses.h"
#include "analysis/heap/feed.h"
#include "analysis/stats/events.h"
#include "api/open.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "cli/reading.h"
#include "trace/read/file_source.h"

#include <fcntl.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* False, with nothing done, if the file is for the trace reader to read or to refuse. */
static bool load_memprof(struct heap_profile *profile, const char *path,
                         const struct heap_settings *settings) {
    struct stat status;
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    size_t size = (size_t)status.st_size;
    uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return false;
    bool is_memprof = !looks_like_trace(bytes, size);
    if (is_memprof && memcmp(bytes, "lj", size < 2 ? size : 2) != 0) {
        say("%s has the magic of neither a trace nor a memprof stream; to run it, put -- before it", path);
        exit(settings->failure_code);
    }
    struct error error;
    enum memprof_result result =
        is_memprof ? memprof_read(profile->model, bytes, size, &error) : MEMPROF_WHOLE;
    munmap(bytes, size);
    if (result != MEMPROF_WHOLE)
        say("%s%s: %s", result == MEMPROF_CUT ? "warning: " : "", path, error.text);
    else if (is_memprof && settings->wants_accesses)
        say("warning: %s: a memprof stream holds no accesses", path);
    if (result == MEMPROF_REFUSED)
        exit(settings->failure_code);
    profile->is_complete = result == MEMPROF_WHOLE;
    return is_memprof;
}

static void read_live(struct heap_model *model, struct input *input) {
    struct memtick_reader *reader = input_open(input);
    size_t named = 0;
    for (const struct memtick_item *item; (item = memtick_next(reader)); input_progress(input)) {
        heap_feed(model, item);
        /* Reading DWARF can take longer than the run, so it is done meanwhile. */
        for (; named < arrlenu(model->origins); named++)
            names_call_site(model->names, model->origins[named].stack);
    }
}

static void feed(void *model, const struct memtick_item *item) {
    heap_feed(model, item);
}

/* Accesses must be counted in their order, but allocations alone can be sought on all cores. */
static bool read_file(struct heap_model *model, struct input *input, struct memtick_error *error) {
    if (!model->accesses) {
        input->reader = events_read(input->path, feed, model, show_reading, error);
        return input->reader;
    }
    input->reader = memtick_open(input->path, &input->options, error);
    for (const struct memtick_item *item; input->reader && (item = memtick_next(input->reader));) {
        heap_feed(model, item);
        input_progress(input);
    }
    return input->reader;
}

static void load_stream(struct heap_profile *profile, struct input *input,
                        const struct heap_settings *settings) {
    struct heap_model *model = profile->model;
    if (settings->wants_accesses)
        accesses_follow(model);
    input->run.tool = settings->wants_accesses ? TOOL_RECORD : TOOL_HEAP;
    input->options = (struct memtick_options){sizeof input->options, .detail = MEMTICK_DETAIL_BATCHES};
    struct memtick_error error;
    if (!input->path) {
        read_live(model, input);
    } else if (!read_file(model, input, &error)) {
        say("%s", error.text);
        exit(settings->failure_code);
    }
    heap_feed_end(model);
    input_finish(input);
    const struct memtick_summary *summary = memtick_summary(input->reader);
    profile->is_complete = summary->complete;
    if (settings->wants_accesses && summary->flags & (MEMTICK_RUN_WINDOWED | MEMTICK_RUN_NO_ACCESSES))
        say("warning: not every access was logged, so blocks may be read more than is shown");
}

struct heap_profile heap_load(struct input *input, const struct heap_settings *settings) {
    struct heap_profile profile = {.model = heap_model_create(&settings->names)};
    names_set_wrappers(profile.model->names, settings->wrappers);
    if (!input->path || !load_memprof(&profile, input->path, settings))
        load_stream(&profile, input, settings);
    profile.sites = heap_sites(profile.model);
    return profile;
}

void heap_unload(struct heap_profile *profile) {
    report_naming(profile->model->names);
    heap_sites_free(profile->sites);
    heap_model_destroy(profile->model);
}

/* Passes over blanks, and the byte order mark that some editors add. */
static bool starts_like_json(FILE *file) {
    int first;
    do
        first = getc(file);
    while (first > 0 && strchr(" \t\r\n\xef\xbb\xbf", first));
    return ungetc(first, file) == '{';
}

json_t *heap_load_earlier(const char *path, const struct heap_settings *settings, struct error *error) {
    FILE *file = fopen(path, "re");
    if (!file) {
        fail(error, "cannot read %s for --diff: %m", path);
        return NULL;
    }
    bool is_json = starts_like_json(file);
    json_t *earlier = is_json ? json_loadf(file, 0, NULL) : NULL;
    fclose(file);
    if (!is_json) {
        struct input input = {.path = path};
        struct heap_profile profile = heap_load(&input, settings);
        earlier = heap_json(&profile);
        heap_unload(&profile);
        if (input.reader)
            memtick_close(input.reader);
    }
    if (heap_json_is_valid(earlier))
        return earlier;
    json_decref(earlier);
    fail(error, "%s is not what `memtick heap --json` writes; give --diff that, or a trace", path);
    return NULL;
}
