#include "analysis/cache/probing.h"

#include <assert.h>

static void take_steps(struct plugin *plugin, const struct memtick_batch *batch) {
    struct probing *probing = (struct probing *)plugin;
    struct steps steps = steps_of(batch);
    struct timed_work done = {0};
    encode_steps(probing->encoder, &steps, &NO_STEP_LIMITS, &done);
    encoder_flush(probing->encoder);
    work_add(&probing->interpreted, &done.work);
    /* The plugin counts only instructions, and so do marks. */
    uint64_t uncounted = done.duration - done.work.instructions;
    probing->string_ticks += uncounted;
    plugin->instruction_limit -=
        uncounted < plugin->instruction_limit ? uncounted : plugin->instruction_limit;
    if (uncounted && !plugin->runs_to_limit)
        plugin->instruction_limit = 0;
}

void probing_init(struct probing *probing, struct machine *machine, struct encoder *encoder,
                  bool counts_runs) {
    *probing =
        (struct probing){{{.take_steps = take_steps, .runs_to_limit = true}, machine, counts_runs}, encoder};
    attach_probe_backend(&probing->probes);
}

struct plugin *probing_begin(struct probing *probing, const struct requester *requester,
                             uint64_t duration_limit, uint64_t tsc_limit) {
    struct probes *probes = &probing->probes;
    assert(machine_takes_probes(probes->machine));
    probes->plugin.instruction_limit = duration_limit;
    probes->plugin.tsc_limit = tsc_limit;
    probes->core = machine_enter(probes->machine, requester);
    probes->accesses = probes->element_reads = probes->element_writes = probing->string_ticks = 0;
    probing->interpreted = (struct work){0};
    return &probes->plugin;
}

struct timed_work probing_end(const struct probing *probing, const struct memtick_batch *batch) {
    const struct probes *probes = &probing->probes;
    uint64_t reads = probes->accesses % (1 << READ_COUNT_BITS) + probes->element_reads;
    uint64_t writes = (probes->accesses >> READ_COUNT_BITS) + probes->element_writes;
    return (struct timed_work){
        {batch->instruction_count, reads + probing->interpreted.reads, writes + probing->interpreted.writes},
        batch->instruction_count + probing->string_ticks};
}
