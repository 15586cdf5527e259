/* Opens the directory, and names the images in it. */
#include "store/internal.h"

#include "base/memory.h"
#include "base/size.h"
#include "store/entries.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#define DEFAULT_LIMIT (UINT64_C(8) << 30)

#define IMAGES_FOLDER "images"

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *absolute_path(const char *path, struct error *error) {
    if (path[0] == '/')
        return format_text("%s", path);
    char *here = getcwd(NULL, 0);
    if (!here) {
        fail(error, "cannot find the store %s: %s; set MEMTICK_STORE to an absolute path", path,
             strerror(errno));
        return NULL;
    }
    char *absolute = format_text("%s/%s", here, path);
    free(here);
    return absolute;
}

char *store_default_path(struct error *error) {
    const char *chosen = setting("MEMTICK_STORE"), *cache = setting("XDG_CACHE_HOME"),
               *home = setting("HOME");
    if (chosen)
        return absolute_path(chosen, error);
    if (cache && cache[0] == '/') /* the XDG specification has relative ones ignored */
        return format_text("%s/memtick", cache);
    if (home && home[0] == '/')
        return format_text("%s/.cache/memtick", home);
    fail(error, "there is no home directory to keep the store in; set MEMTICK_STORE to a directory");
    return NULL;
}

static bool read_limit(uint64_t *limit, struct error *error) {
    const char *text = setting("MEMTICK_STORE_LIMIT");
    *limit = DEFAULT_LIMIT;
    return !text || parse_size(text, limit) ||
           fail(error, "MEMTICK_STORE_LIMIT is '%s'; set it to a size such as 500M or 8G", text);
}

static bool make_directories(char *path) {
    char *slash = strrchr(path, '/');
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !slash || slash == path)
        return false;
    *slash = '\0';
    bool has_parent = make_directories(path);
    *slash = '/';
    return has_parent && (mkdir(path, 0700) == 0 || errno == EEXIST);
}

static bool fail_unusable(const char *path, struct error *error) {
    return fail(error, "cannot use the store %s: %s; set MEMTICK_STORE to a directory that you can write",
                path, strerror(errno));
}

static bool check_private(const struct stat *status, const char *path, struct error *error) {
    if (status->st_uid != geteuid())
        return fail(error, "the store %s belongs to another user; set MEMTICK_STORE to a directory of yours",
                    path);
    if (status->st_mode & (S_IWGRP | S_IWOTH))
        return fail(error,
                    "others can write to the store %s, which holds code; `chmod 700` it, or set "
                    "MEMTICK_STORE to a private directory",
                    path);
    return true;
}

static bool open_images(struct store *store, char *path, struct error *error) {
    struct stat status;
    if (stat(path, &status) != 0 && (!make_directories(path) || stat(path, &status) != 0))
        return fail_unusable(path, error);
    if (S_ISDIR(status.st_mode) && !check_private(&status, path, error))
        return false;
    if (!make_directories(store->images_path))
        return fail_unusable(path, error);
    store->images_fd = open(store->images_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->images_fd < 0 || fstat(store->images_fd, &status) != 0)
        return fail_unusable(path, error);
    if (!check_private(&status, store->images_path, error))
        return false;
    /* A copy may have loosened the files' modes. Closing the directory covers them all. */
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) && fchmod(store->images_fd, status.st_mode & S_IRWXU) != 0)
        return fail_unusable(path, error);
    return faccessat(store->images_fd, ".", W_OK, AT_EACCESS) == 0 || fail_unusable(path, error);
}

struct store *store_open(const char *path, struct error *error) {
    char *absolute = absolute_path(path, error);
    if (!absolute)
        return NULL;
    struct store *store = allocate(1, sizeof *store);
    *store = (struct store){
        .images_path = format_text("%s/" IMAGES_FOLDER, absolute), .images_fd = -1, .hashes_fd = -1};
    bool opened = read_limit(&store->limit, error) && open_images(store, absolute, error);
    free(absolute);
    if (!opened) {
        store_close(store, false);
        return NULL;
    }
    store_open_hashes(store);
    return store;
}

void store_close(struct store *store, bool grew) {
    if (!store)
        return;
    if (grew) {
        /* The run has its result, and the next one that grows the store tries again. */
        struct error ignored;
        struct prune_result result;
        store_prune(store, &(struct prune_options){.limit = store->limit}, &result, &ignored);
    }
    if (store->images_fd >= 0)
        close(store->images_fd);
    if (store->hashes_fd >= 0)
        close(store->hashes_fd);
    free(store->images_path);
    free(store);
}

uint64_t store_limit(const struct store *store) {
    return store->limit;
}

/* A label only informs `store list` and eviction, so a full disk is left for the image's writer to name. */
static void note_use(const struct store *store, const char *stem, const char *mode, const char *source) {
    char name[STEM_LENGTH + sizeof LABEL_SUFFIX];
    snprintf(name, sizeof name, "%s" LABEL_SUFFIX, stem);
    if (utimensat(store->images_fd, name, NULL, 0) == 0)
        return;
    int fd = openat(store->images_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    struct iovec parts[] = {{(void *)mode, strlen(mode) + 1}, {(void *)source, strlen(source)}};
    if (writev(fd, parts, COUNT_OF(parts)) != (ssize_t)(parts[0].iov_len + parts[1].iov_len))
        unlinkat(store->images_fd, name, 0);
    close(fd);
}

struct stem store_stem(const struct content_hash *hash, const char *mode) {
    XXH128_canonical_t canonical;
    memcpy(canonical.digest, hash->bytes, sizeof hash->bytes);
    XXH128_hash_t content = XXH128_hashFromCanonical(&canonical);
    struct stem stem;
    snprintf(stem.text, sizeof stem.text, "%016" PRIx64 "%016" PRIx64 "-%016" PRIx64, content.high64,
             content.low64, XXH3_64bits(mode, strlen(mode)));
    return stem;
}

char *store_image_path(struct store *store, const struct content_hash *hash, const char *mode,
                       const char *source) {
    struct stem stem = store_stem(hash, mode);
    note_use(store, stem.text, mode, source);
    return format_text("%s/%s" IMAGE_SUFFIX, store->images_path, stem.text);
}

char *store_copy_path(const struct content_hash *hash) {
    char *store = store_default_path(&(struct error){""});
    char *path =
        store ? format_text("%s/" IMAGES_FOLDER "/%s" IMAGE_SUFFIX, store, store_stem(hash, COPY_MODE).text)
              : NULL;
    free(store);
    return path;
}
