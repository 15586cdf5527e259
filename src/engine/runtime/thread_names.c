/* Logs the names that threads are given: by prctl for the caller, and through /proc for another thread. */
#include "engine/runtime/syscalls.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"

#include <fcntl.h>
#include <linux/prctl.h>

enum { NAME_LENGTH = 15 }; /* the kernel cuts off the rest */

static void log_name(struct thread *thread, uint64_t tid, uint64_t address, uint64_t size) {
    char name[NAME_LENGTH + 1] = "";
    size_t length = 0;
    while (length < lesser(size, NAME_LENGTH) && read_program(&name[length], address + length, 1) &&
           name[length])
        length++;
    uint64_t words[2];
    memcpy(words, name, sizeof words);
    LOG_WORDS(thread, EVENT_THREAD_NAME, tid, words[0], words[1]);
}

/* Returns 0 unless it is a path such as pthread_setname_np opens. */
static uint32_t thread_of_comm_file(uint64_t address) {
    static const char folder[] = "/proc/self/task/";
    char path[sizeof folder + sizeof "4294967295/comm"];
    if (!read_text(path, address, sizeof path) || strlen(path) < strlen(folder) ||
        memcmp(path, folder, strlen(folder)) != 0)
        return 0;
    const char *digit = path + strlen(folder);
    uint32_t tid = 0;
    for (; *digit >= '0' && *digit <= '9'; digit++)
        tid = 10 * tid + (uint32_t)(*digit - '0');
    return texts_equal(digit, "/comm") ? tid : 0;
}

void follow_thread_names(struct thread *thread, const struct syscall *call, long result) {
    const uint64_t *arguments = call->arguments;
    uint32_t named = thread->comm_file.tid;
    thread->comm_file.tid = 0; /* the write is the next call after the opening */
    if (is_error(result))
        return;
    if (call->number == SYS_prctl && (int)arguments[0] == PR_SET_NAME) {
        log_name(thread, 0, arguments[1], NAME_LENGTH);
    } else if (call->number == SYS_write && named && (int)arguments[0] == thread->comm_file.fd) {
        log_name(thread, named, arguments[1], arguments[2]);
    } else if (call->number == SYS_open || call->number == SYS_openat) {
        const uint64_t *path_and_flags = arguments + (call->number == SYS_openat);
        if ((path_and_flags[1] & O_ACCMODE) != O_RDONLY)
            thread->comm_file = (struct comm_file){thread_of_comm_file(path_and_flags[0]), (int)result};
    }
}
