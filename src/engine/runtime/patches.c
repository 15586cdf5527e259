#include "engine/runtime/patches.h"

#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"

#include <fcntl.h>
#include <sys/stat.h>

void announce_patch_of_thread(struct thread *thread, uint32_t tid) {
    thread->channel->mailbox.patch = (struct patch_target){.tid = tid};
    ask_supervisor(thread, REQUEST_EXPECT_PATCH);
}

void announce_patch_of_file(struct thread *thread, int fd) {
    struct stat status = {0};
    if (SYSCALL(fstat, fd, &status) || !S_ISREG(status.st_mode) ||
        !(process.session->module_inodes[status.st_ino % INODE_FILTER_BITS / 64] >> status.st_ino % 64 & 1))
        return;
    thread->channel->mailbox.patch = (struct patch_target){0, status.st_dev, status.st_ino};
    ask_supervisor(thread, REQUEST_EXPECT_PATCH);
}

/* A write to a private mapping of a file leaves the process with its own copy of the page. Returns the first
 * such page, or 0. */
static uint64_t first_copied_page(long pagemap, uint64_t start, uint64_t end) {
    const uint64_t present = 1ULL << 63, of_file = 1ULL << 61, exclusive = 1ULL << 56;
    uint64_t entries[1024] = {0};
    for (uint64_t page = start / PAGE; page < end / PAGE; page += COUNT_OF(entries)) {
        long size =
            SYSCALL(pread64, pagemap, entries, lesser(end / PAGE - page, COUNT_OF(entries)) * sizeof *entries,
                    page * sizeof *entries);
        for (uint64_t i = 0; size > 0 && i < (uint64_t)size / sizeof *entries; i++)
            if ((entries[i] & (present | of_file | exclusive)) == (present | exclusive))
                return (page + i) * PAGE;
    }
    return 0;
}

void report_patched_code(struct thread *thread) {
    long pagemap = SYSCALL(openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (is_error(pagemap))
        return;
    uint64_t patched = 0, end = 0;
    acquire_lightly(&process.lock);
    for (const struct range_value *range; !patched && (range = first_overlap(&code_map, end, UINT64_MAX));) {
        const struct module *module = module_of(range);
        end = range->end;
        if (module && module->inode && !module->is_altered)
            patched = first_copied_page(pagemap, range->start, end);
    }
    release(&process.lock);
    SYSCALL(close, pagemap);
    if (patched)
        report_gap(thread, GAP_PATCHED_CODE, patched);
}
