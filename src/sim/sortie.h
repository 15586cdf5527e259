/*
 * The simulation divides in time. Scouts take the newest pieces of a thread's log through first levels of
 * their own. When the direct way gets there, it only splices in what they found (cachesim/splice.h). The
 * counts are the same whoever takes which piece.
 *
 * scouting.c decides on sorties, scouts.c hands them out, and scout.c carries one out. A lone thread's is
 * played all at once, by debrief.c. Among other threads it is guarded, and retelling.c plays it turn by turn.
 */
#pragma once

#include "cachesim/splice.h"
#include "sim/probes.h"
#include "sim/script.h"
#include "trace/deputy.h"

/* A turn or an event. Each end is an index of the sortie's arrays. */
struct passage {
    struct tap_view start;
    uint64_t end_tsc, duration;
    struct work work;
    uint32_t first_tick;
    uint32_t outcome_end, mark_end, stay_end;
    bool is_event;
    uint32_t event_kind, first_value, value_count;
};

struct pattern_runs {
    uint32_t pattern; /* among its scout's */
    uint64_t runs;
};

/* What the true machine calls one scout's sites and patterns. These are stb_ds arrays. */
struct glossary {
    uint32_t *sites;
    struct pattern **patterns;
    struct cue *news; /* patterns that have come back but have no name yet; under the scouts' lock */
};

enum { SORTIE_OUTCOME_LIMIT = 1 << 20 };

struct sortie {
    struct sortie *next;
    struct loan loan;
    const struct core *guarded_for; /* or NULL, for a lone thread */
    uint64_t window;                /* the reuse analysis has none shorter */
    uint64_t steady_turn;           /* as in struct direct */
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
    struct cue *patterns; /* that the scout had not met */
    struct pattern_runs *runs;
    struct ending ending;
};

static inline struct memtick_event event_in(const struct sortie *sortie, const struct passage *passage) {
    return (struct memtick_event){passage->end_tsc, passage->event_kind, passage->value_count,
                                  sortie->values + passage->first_value};
}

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
