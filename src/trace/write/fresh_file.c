#include "trace/write/fresh_file.h"

#include "base/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { OPEN_FLAGS = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, WORTH_REPLACING = 64 << 10 };

static void *dispose(void *argument) {
    close(((struct fresh_file *)argument)->old_fd);
    return NULL;
}

static bool is_plainly_ours(const char *path, int fd, const struct stat *opened) {
    struct stat named;
    return lstat(path, &named) == 0 && named.st_dev == opened->st_dev && named.st_ino == opened->st_ino &&
           named.st_nlink == 1 && named.st_uid == geteuid() && named.st_gid == getegid() &&
           fgetxattr(fd, "system.posix_acl_access", NULL, 0) < 0;
}

/* Closes the descriptor and gives -1 if another writer has the file. */
static int lock(int fd) {
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return fd;
    close(fd);
    errno = EBUSY;
    return -1;
}

static int replace(struct fresh_file *file, const char *path, int old_fd, mode_t mode) {
    int fd = lock(open(path, OPEN_FLAGS | O_EXCL, mode)), failure = errno;
    if (fd >= 0)
        fchmod(fd, mode); /* whatever the umask */
    file->old_fd = old_fd;
    file->is_disposing = fd >= 0 && start_background_thread(&file->disposer, dispose, file) == 0;
    if (!file->is_disposing)
        close(old_fd);
    errno = failure;
    return fd;
}

int fresh_file_open(struct fresh_file *file, const char *path) {
    int fd = open(path, OPEN_FLAGS, TRACE_MODE);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fd;
    if (lock(fd) < 0)
        return -1;
    if (status.st_size >= WORTH_REPLACING && is_plainly_ours(path, fd, &status) && unlink(path) == 0)
        return replace(file, path, fd, status.st_mode & 0777);
    if (ftruncate(fd, 0) == 0)
        return fd;
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

void fresh_file_wait(struct fresh_file *file) {
    if (file->is_disposing)
        pthread_join(file->disposer, NULL);
}
