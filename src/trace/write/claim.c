#include "trace/write/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { NAP_US = 5000, MOST_NAPS = 1000 };

static bool is_being_closed(int fd) {
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK && lock.l_start > 0 &&
           kill((pid_t)lock.l_start, 0) != 0 && errno == ESRCH;
}

void await_trace(int fd) {
    for (int naps = 0; naps < MOST_NAPS && is_being_closed(fd); naps++)
        usleep(NAP_US);
}

bool claim_trace(int fd, pid_t program) {
    await_trace(fd);
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = program}) == 0 ||
           errno != EAGAIN;
}
