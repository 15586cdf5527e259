/*
 * A lone thread's run divides in time. Scouts take the newest pieces of its log through first levels of their
 * own. When the simulation gets there, it only splices in what they found (cachesim/splice.h). The counts are
 * the same whoever takes which piece.
 *
 * order/scouting.c decides on sorties and commits them, scouts.c hands them out, and scout.c carries one out.
 */
#pragma once

#include "cachesim/splice.h"
#include "sim/copies.h"
#include "sim/encoder.h"
#include "sim/probes.h"
#include "trace/deputy.h"

/* A turn or an event. Each end is an index of the sortie's arrays. */
struct passage {
    struct timed_work done;
    uint32_t first_tick;
    uint32_t outcome_end, mark_end;
    bool is_event;
    struct kept_event event;
};

struct pattern_runs {
    uint32_t pattern; /* among its scout's */
    uint64_t runs;
};

/* What the true machine calls one scout's sites and patterns. These are stb_ds arrays. */
struct glossary {
    uint32_t *sites;
    struct pattern **patterns;
    struct path_definition
        *news; /* patterns that have come back but have no name yet; under the scouts' lock */
};

enum { SORTIE_OUTCOME_LIMIT = 1 << 20 };

struct sortie {
    struct sortie *next;
    struct loan loan;
    uint64_t window; /* the reuse analysis has none shorter */
    bool is_back;
    _Atomic bool is_called_off;

    /* The rest is the scout's until it is back. */
    struct glossary *glossary;
    bool has_failed;
    struct outcome *outcomes;
    uint32_t outcome_count;
    struct passage *passages; /* these are stb_ds arrays */
    struct mark *marks;
    struct stay *stays;
    uint64_t *values;
    struct path_definition *patterns; /* that the scout had not met */
    struct pattern_runs *runs;
    struct ending ending;
};

/* Its ends are where the passage's own parts of the arrays begin. */
static inline const struct passage *passage_before(const struct sortie *sortie,
                                                   const struct passage *passage) {
    static const struct passage nothing;
    return passage == sortie->passages ? &nothing : passage - 1;
}

/* ---- scout.c ---- */

struct scout *scout_create(struct deputy *deputy, const struct geometry *geometry, bool counts_runs);
void scout_destroy(struct scout *scout);
void scout_carry_out(struct scout *scout, struct sortie *sortie);
