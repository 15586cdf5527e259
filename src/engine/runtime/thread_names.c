/* Logs the names that threads are given: by prctl for the caller, and through /proc for another thread. */
#include "engine/runtime/syscalls.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"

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

void follow_thread_names(struct thread *thread, const struct syscall *call, long result) {
    const uint64_t *arguments = call->arguments;
    struct comm_file *file = &thread->comm_file;
    if (call->number == SYS_prctl && (int)arguments[0] == PR_SET_NAME && !is_error(result))
        log_name(thread, 0, arguments[1], NAME_LENGTH);
    else if (call->number == SYS_write && file->tid && (int)arguments[0] == file->fd && !is_error(result))
        log_name(thread, file->tid, arguments[1], arguments[2]);
    if (result != file->fd || call->number == SYS_write) /* the write is the next call after the opening */
        file->tid = 0;
}
