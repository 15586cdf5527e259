#include "store/entries.h"

#include "base/memory.h"
#include "store/internal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A label without an image is a run's that has yet to write one, until it is this old. */
enum { ABANDONED_SECONDS = 24 * 60 * 60 };

/* Whatever else is in the directory is not ours to count or remove. */
static int is_entry_file(const struct dirent *file) {
    static const char digits[] = "0123456789abcdef";
    const char *name = file->d_name;
    return strspn(name, digits) == CONTENT_DIGITS && name[CONTENT_DIGITS] == '-' &&
           strspn(name + CONTENT_DIGITS + 1, digits) == MODE_DIGITS && name[STEM_LENGTH] == '.';
}

static int compare_times(struct timespec one, struct timespec other) {
    if (one.tv_sec != other.tv_sec)
        return one.tv_sec < other.tv_sec ? -1 : 1;
    return (one.tv_nsec > other.tv_nsec) - (one.tv_nsec < other.tv_nsec);
}

static int compare_recent_first(const void *left, const void *right) {
    const struct store_entry *one = left, *other = right;
    int order = compare_times(other->used, one->used);
    return order ? order : strcmp(one->stem, other->stem);
}

static int compare_names(const struct dirent **one, const struct dirent **other) {
    return strcmp((*one)->d_name, (*other)->d_name);
}

/* Names arrive sorted, so those of one entry are neighbours. */
static void add_file(const struct store *store, struct store_entry **entries, const char *name) {
    struct stat status;
    if (fstatat(store->images_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
        return;
    if (arrlenu(*entries) == 0 || strncmp(arrlast(*entries).stem, name, STEM_LENGTH) != 0)
        arrput(*entries, (struct store_entry){.stem = format_text("%.*s", STEM_LENGTH, name)});
    struct store_entry *entry = &arrlast(*entries);
    arrput(entry->files, format_text("%s", name));
    entry->bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
    entry->has_image |= strcmp(name + STEM_LENGTH, IMAGE_SUFFIX) == 0;
    if (compare_times(status.st_mtim, entry->used) > 0)
        entry->used = status.st_mtim;
}

static bool scan(const struct store *store, struct store_entry **entries, struct error *error) {
    struct dirent **files = NULL;
    *entries = NULL;
    int count = scandirat(store->images_fd, ".", &files, is_entry_file, compare_names);
    if (count < 0)
        return fail(error, "cannot list %s: %s", store->images_path, strerror(errno));
    for (int i = 0; i < count; i++) {
        add_file(store, entries, files[i]->d_name);
        free(files[i]);
    }
    free(files);
    if (*entries)
        qsort(*entries, arrlenu(*entries), sizeof **entries, compare_recent_first);
    return true;
}

static void read_label(const struct store *store, struct store_entry *entry) {
    char text[2 * PATH_MAX] = {0};
    snprintf(text, sizeof text, "%s" LABEL_SUFFIX, entry->stem);
    int fd = openat(store->images_fd, text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 2);
    if (fd >= 0)
        close(fd);
    memset(text + (length > 0 ? length : 0), 0, 2);
    entry->mode = format_text("%s", text);
    entry->source = format_text("%s", text + strlen(text) + 1);
}

bool store_list(struct store *store, struct store_entry **entries, struct error *error) {
    if (!scan(store, entries, error))
        return false;
    for (size_t i = 0; i < arrlenu(*entries); i++)
        read_label(store, &(*entries)[i]);
    return true;
}

void store_free_entries(struct store_entry *entries) {
    for (size_t i = 0; i < arrlenu(entries); i++) {
        for (size_t file = 0; file < arrlenu(entries[i].files); file++)
            free(entries[i].files[file]);
        arrfree(entries[i].files);
        free(entries[i].stem);
        free(entries[i].mode);
        free(entries[i].source);
    }
    arrfree(entries);
}

static bool is_outdated(struct store *store, const struct store_entry *entry) {
    if (entry->source[0] != '/') /* the vDSO, or a lost label */
        return false;
    int fd = open(entry->source, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR;
    struct stat status;
    struct content_hash hash;
    struct error ignored;
    bool hashed = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                  store_hash_file(store, fd, entry->source, &hash, &ignored);
    close(fd);
    return !hashed || strncmp(store_stem(&hash, "").text, entry->stem, CONTENT_DIGITS) != 0;
}

static bool remove_entry(const struct store *store, const struct store_entry *entry, struct error *error) {
    for (size_t i = 0; i < arrlenu(entry->files); i++)
        if (unlinkat(store->images_fd, entry->files[i], 0) != 0 && errno != ENOENT)
            return fail(error, "cannot remove %s/%s: %s", store->images_path, entry->files[i],
                        strerror(errno));
    return true;
}

static bool is_unwanted(struct store *store, const struct store_entry *entry,
                        const struct prune_options *options) {
    return entry->used.tv_sec < options->used_before ||
           (!entry->has_image && entry->used.tv_sec < time(NULL) - ABANDONED_SECONDS) ||
           (options->outdated && is_outdated(store, entry));
}

bool store_prune(struct store *store, const struct prune_options *options, struct prune_result *result,
                 struct error *error) {
    struct store_entry *entries = NULL;
    bool working = options->outdated ? store_list(store, &entries, error) : scan(store, &entries, error);
    bool full = false;
    *result = (struct prune_result){0};
    for (size_t i = 0; working && i < arrlenu(entries); i++) {
        const struct store_entry *entry = &entries[i];
        bool unwanted = full || is_unwanted(store, entry, options);
        full |= !unwanted && entry->bytes > options->limit - result->kept_bytes;
        if (unwanted || full) {
            working = remove_entry(store, entry, error);
            result->removed += entry->has_image;
            result->removed_bytes += entry->bytes;
        } else {
            result->kept += entry->has_image;
            result->kept_bytes += entry->bytes;
        }
    }
    store_free_entries(entries);
    return working;
}
