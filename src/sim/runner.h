/* Plays the script on the machines, and passes what concerns names on to the ledger. */
#pragma once

#include "sim/encoder.h"
#include "sim/interleaver.h"
#include "sim/ledger.h"
#include "sim/shared_maps.h"

enum { GEOMETRY_LIMIT = 16 };

struct runner {
    struct player player;
    struct relay *script;
    struct ledger *ledger;
    struct timeline *timeline;       /* or NULL; with one, the ledger must be read at once */
    const uint64_t *live_heap_bytes; /* for it; or NULL */
    bool restarts;                   /* its counts, after a warm-up */
    struct direct *direct;           /* is told of contention; or NULL */
    bool feeds_reuse;                /* through the first machine */
    struct interleaver interleavers[GEOMETRY_LIMIT], *interleavers_end;
    struct shared_maps shared_maps;
    struct work *work; /* an stb_ds array, by thread */
    char *command;     /* NULL if the input does not say */
};

/* The caller has set the script, the ledger and any timeline. */
void runner_init(struct runner *runner, const struct geometry *geometries, size_t count, bool is_exact);
void runner_free(struct runner *runner);

/* A thread's work: plays the script to its end. */
void *runner_play(void *runner);

void runner_add_work(struct runner *runner, uint32_t thread, const struct work *work);

static inline struct work runner_work(const struct runner *runner, uint32_t thread) {
    return thread < arrlenu(runner->work) ? runner->work[thread] : (struct work){0};
}
