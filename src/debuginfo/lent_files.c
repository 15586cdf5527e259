#include "debuginfo/lent_files.h"

#include <fcntl.h>
#include <pthread.h>
#include <stb_ds.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct lent_file {
    struct content_hash hash;
    int fd;
} * files; /* an stb_ds array */

/* Or -1. */
static ptrdiff_t index_of(const struct content_hash *hash) {
    ptrdiff_t index = arrlen(files);
    while (index-- && memcmp(&files[index].hash, hash, sizeof *hash) != 0)
        continue;
    return index;
}

void lend_file(const struct content_hash *hash, int fd) {
    pthread_mutex_lock(&lock);
    arrput(files, ((struct lent_file){*hash, fcntl(fd, F_DUPFD_CLOEXEC, 0)}));
    pthread_mutex_unlock(&lock);
}

void withdraw_file(const struct content_hash *hash) {
    pthread_mutex_lock(&lock);
    ptrdiff_t index = index_of(hash);
    if (index >= 0) {
        close(files[index].fd);
        arrdel(files, (size_t)index);
    }
    pthread_mutex_unlock(&lock);
}

int borrow_file(const struct content_hash *hash) {
    pthread_mutex_lock(&lock);
    ptrdiff_t index = index_of(hash);
    int fd = index < 0 ? -1 : fcntl(files[index].fd, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&lock);
    return fd;
}
