#include "analysis/stats/shares.h"

#include "api/open.h"
#include "base/threads.h"
#include "trace/read/source.h"

#include <sys/stat.h>

/* Each share works out the code for itself, which a small file does not repay. */
enum { BYTES_PER_SHARE = 4 << 20 };

static uint32_t count_shares(const char *path) {
    struct stat status;
    uint64_t wanted =
        is_trace_file(path) && stat(path, &status) == 0 ? (uint64_t)status.st_size / BYTES_PER_SHARE + 1 : 1;
    uint32_t most = usable_cores() < SHARE_LIMIT ? usable_cores() : SHARE_LIMIT;
    return wanted < most ? (uint32_t)wanted : most;
}

uint32_t shares_open(const char *path, struct memtick_reader *readers[SHARE_LIMIT],
                     struct memtick_error *error) {
    uint32_t count = count_shares(path);
    for (uint32_t i = 0; i < count; i++) {
        struct memtick_options options = {
            .size = sizeof options, .detail = MEMTICK_DETAIL_BATCHES, .share = i, .share_count = count};
        if (!(readers[i] = memtick_open(path, &options, error))) {
            while (i > 0)
                memtick_close(readers[--i]);
            return 0;
        }
    }
    return count;
}

void share_close(struct memtick_reader *share, struct memtick_reader *first) {
    struct memtick_summary *sum = reader_summary(first);
    const struct memtick_summary *more = memtick_summary(share);
    sum->lost_logs += more->lost_logs;
    sum->clamped_stamps += more->clamped_stamps;
    sum->late_batches += more->late_batches;
    sum->worst_step = more->worst_step > sum->worst_step ? more->worst_step : sum->worst_step;
    /* Every share meets the damage that is not in a log. */
    sum->damaged_chunks =
        more->damaged_chunks > sum->damaged_chunks ? more->damaged_chunks : sum->damaged_chunks;
    memtick_close(share);
}
