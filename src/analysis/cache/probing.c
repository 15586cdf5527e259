#include "analysis/cache/probing.h"

static void take_steps(struct tap *tap, const struct memtick_batch *batch) {
    struct probing *probing = (struct probing *)tap;
    struct steps steps = steps_of(batch);
    struct timed_work done = {0};
    encode_steps(probing->encoder, &steps, &NO_STEP_LIMITS, &done);
    encoder_flush(probing->encoder);
    work_add(&probing->interpreted, &done.work);
    /* The tap counts only instructions, and so do marks. */
    uint64_t uncounted = done.duration - done.work.instructions;
    probing->string_ticks += uncounted;
    tap->instruction_limit -= uncounted < tap->instruction_limit ? uncounted : tap->instruction_limit;
    if (uncounted && !tap->runs_to_limit)
        tap->instruction_limit = 0;
}

void probing_init(struct probing *probing, struct machine *machine, struct encoder *encoder,
                  bool counts_runs) {
    *probing = (struct probing){.encoder = encoder};
    probes_init(&probing->probes, machine, counts_runs);
    probing->probes.tap.take_steps = take_steps;
    probing->probes.tap.runs_to_limit = true;
}

struct tap *probing_begin(struct probing *probing, const struct strand *strand, uint64_t duration_limit,
                          uint64_t tsc_limit) {
    struct probes *probes = &probing->probes;
    probes->tap.instruction_limit = duration_limit;
    probes->tap.tsc_limit = tsc_limit;
    probes->core = machine_enter(probes->machine, strand);
    probes->accesses = probes->element_reads = probes->element_writes = probing->string_ticks = 0;
    probing->interpreted = (struct work){0};
    return &probes->tap;
}

struct timed_work probing_end(const struct probing *probing, const struct memtick_batch *batch) {
    const struct probes *probes = &probing->probes;
    uint64_t reads = probes->accesses % (1 << READ_COUNT_BITS) + probes->element_reads;
    uint64_t writes = (probes->accesses >> READ_COUNT_BITS) + probes->element_writes;
    return (struct timed_work){
        {batch->instruction_count, reads + probing->interpreted.reads, writes + probing->interpreted.writes},
        batch->instruction_count + probing->string_ticks};
}
