#include "sim/probing.h"

#include "sim/patterns.h"

static void run_draft(struct encoder *encoder, struct draft *draft) {
    struct probing *probing = draft->context;
    struct strand strand = *probing->strand;
    size_t first = draft->stretch.first, count = encoder->page->request_count - first;
    strand.requests = encoder->page->requests + first;
    strand.sites = encoder->page->sites + first;
    machine_run(probing->probes.machine, &strand, count, count);
}

static void take_steps(struct tap *tap, const struct memtick_batch *batch) {
    struct probing *probing = (struct probing *)tap;
    struct encoder *encoder = probing->encoder;
    struct draft draft = {batch,
                          {probing->strand->space, (uint32_t)encoder->page->request_count},
                          .finish_part = run_draft,
                          .context = probing};
    put_steps(encoder, &draft);
    run_draft(encoder, &draft);
    work_add(&probing->work, &draft.stretch.work);
    probing->repeats += draft.repeats;
    probing->steps += batch->step_count;
    uint64_t uncounted = draft.repeats + (batch->instruction_count ? 0 : batch->step_count);
    tap->instruction_limit -= uncounted < tap->instruction_limit ? uncounted : tap->instruction_limit;
    /* Marks count only instructions. */
    if (draft.repeats && !tap->runs_to_limit)
        tap->instruction_limit = 0;
}

void probing_init(struct probing *probing, struct machine *machine, struct encoder *encoder,
                  bool counts_runs) {
    *probing = (struct probing){.encoder = encoder};
    probes_init(&probing->probes, machine, counts_runs);
    probing->probes.tap.take_steps = take_steps;
    probing->probes.tap.runs_to_limit = true;
}

struct tap *probing_begin_turn(struct probing *probing, const struct strand *strand,
                               uint64_t instruction_limit, uint64_t tsc_limit) {
    struct probes *probes = &probing->probes;
    probes->tap.instruction_limit = instruction_limit;
    probes->tap.tsc_limit = tsc_limit;
    probes->core = machine_enter(probes->machine, strand);
    probes->accesses = probes->element_reads = probes->element_writes = probing->repeats = probing->steps = 0;
    probing->strand = strand;
    probing->work = (struct work){0};
    return &probes->tap;
}

uint64_t probing_end_turn(struct probing *probing, const struct memtick_batch *batch) {
    const struct probes *probes = &probing->probes;
    work_add(&probing->work, &(struct work){batch->instruction_count,
                                            probes->accesses % (1 << READ_COUNT_BITS) + probes->element_reads,
                                            (probes->accesses >> READ_COUNT_BITS) + probes->element_writes});
    return (batch->instruction_count ?: probing->steps) + probing->repeats;
}
