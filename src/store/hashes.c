/* Hashes files, and remembers the hashes in a table of fixed size that all runs share without a lock: a slot
 * that two runs tore, or that came from another machine, fails its check and counts as empty. */
#include "store/internal.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

enum { BUCKETS = 1024, WAYS = 8, READ_BYTES = 128 << 10, ATTEMPTS = 3 };

/* A file can change twice under one timestamp. The coarsest in use, FAT's, steps by two seconds. */
enum { SETTLING_SECONDS = 2 };

struct identity {
    uint64_t boot_id, device, inode;
    int64_t size;
    struct timespec modified, changed;
};

struct slot {
    struct content_hash hash;
    uint64_t written; /* seconds; the oldest slot of a full bucket makes way */
    uint64_t check;   /* of the file's identity and the hash */
};

void store_open_hashes(struct store *store) {
    char text[64];
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text);
    if (fd >= 0)
        close(fd);
    if (length <= 0)
        return;
    store->boot_id = XXH3_64bits(text, (size_t)length);
    store->hashes_fd = openat(store->images_fd, "hashes", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static bool identify(const struct store *store, int fd, struct identity *identity) {
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    *identity = (struct identity){store->boot_id, status.st_dev,  status.st_ino,
                                  status.st_size, status.st_mtim, status.st_ctim};
    return true;
}

static uint64_t check_of(const struct identity *identity, const struct content_hash *hash) {
    return XXH3_64bits_withSeed(identity, sizeof *identity, XXH3_64bits(hash, sizeof *hash));
}

/* Returns the bucket's offset. What cannot be read is left empty. */
static off_t read_bucket(const struct store *store, const struct identity *identity, struct slot *bucket) {
    size_t size = WAYS * sizeof *bucket;
    off_t offset = (off_t)(XXH3_64bits(identity, sizeof *identity) % BUCKETS * size);
    if (pread(store->hashes_fd, memset(bucket, 0, size), size, offset) < 0)
        memset(bucket, 0, size);
    return offset;
}

static bool recall(const struct store *store, const struct identity *identity, struct content_hash *hash) {
    struct slot bucket[WAYS];
    read_bucket(store, identity, bucket);
    for (size_t way = 0; way < WAYS; way++) {
        if (bucket[way].check == check_of(identity, &bucket[way].hash)) {
            *hash = bucket[way].hash;
            return true;
        }
    }
    return false;
}

/* Whether any change from now on will show in the file's times. A store through a shared mapping sets them
 * only if its page is clean, so the pages are written back first. On tmpfs they never become clean.
 * Reproducible file systems date every file to the epoch, whatever it holds. */
static bool will_date_changes(int fd, const struct identity *identity, time_t now) {
    struct statfs system;
    return now - identity->changed.tv_sec > SETTLING_SECONDS && identity->changed.tv_sec > 1 &&
           fstatfs(fd, &system) == 0 && system.f_type != TMPFS_MAGIC &&
           (fdatasync(fd) == 0 || errno == EINVAL || errno == EROFS);
}

static void remember(const struct store *store, const struct identity *identity,
                     const struct content_hash *hash, time_t started) {
    struct slot bucket[WAYS], slot = {*hash, (uint64_t)started, check_of(identity, hash)};
    off_t offset = read_bucket(store, identity, bucket);
    size_t oldest = 0;
    for (size_t way = 1; way < WAYS; way++)
        if (bucket[way].written < bucket[oldest].written)
            oldest = way;
    offset += (off_t)(oldest * sizeof slot);
    struct rlimit most;
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && (rlim_t)offset + sizeof slot <= most.rlim_cur)
        (void)!pwrite(store->hashes_fd, &slot, sizeof slot, offset); /* if it fails, we hash again */
}

static bool hash_contents(int fd, struct content_hash *hash) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    uint8_t *buffer = reallocate(NULL, READ_BYTES, 1);
    ssize_t length = 0;
    for (off_t offset = 0; (length = TEMP_FAILURE_RETRY(pread(fd, buffer, READ_BYTES, offset))) > 0;
         offset += length)
        XXH3_128bits_update(&state, buffer, (size_t)length);
    free(buffer);
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
    memcpy(hash->bytes, canonical.digest, sizeof hash->bytes);
    return length == 0;
}

bool store_hash_file(struct store *store, int fd, const char *name, struct content_hash *hash,
                     struct error *error) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        time_t started = time(NULL);
        struct identity before, after;
        bool identified = identify(store, fd, &before);
        if (identified && recall(store, &before, hash))
            return true;
        bool can_remember = identified && will_date_changes(fd, &before, started);
        if (!identified || !hash_contents(fd, hash) || !identify(store, fd, &after))
            return fail(error, "cannot read %s: %s", name, strerror(errno));
        if (memcmp(&before, &after, sizeof before) == 0) {
            if (can_remember)
                remember(store, &before, hash, started);
            return true;
        }
    }
    return fail(error, "%s keeps changing while it is read; wait until it has been written", name);
}
