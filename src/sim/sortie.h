/*
 * While a program has one thread, the simulation divides in time. Scouts take the newest pieces of its log
 * through first levels of their own. When the direct way gets there, it only splices in what they found
 * (cachesim/splice.h). The counts are the same whoever takes which piece.
 *
 * scouting.c decides on sorties, scouts.c hands them out, scout.c carries one out, and debrief.c plays it.
 */
#pragma once

#include "cachesim/splice.h"
#include "sim/probes.h"
#include "sim/script.h"
#include "trace/deputy.h"

/* A turn, and the event that follows it. Either may be empty. Each end is an index of the sortie's arrays. */
struct passage {
    uint64_t duration;
    struct work work;
    uint32_t first_tick;
    uint32_t outcome_end, mark_end, pattern_end;
    bool has_turn, has_event;
    uint32_t event_kind, first_value, value_count;
    uint64_t end_tsc;
};

struct pattern_runs {
    uint32_t pattern; /* among its scout's */
    uint64_t runs;
};

/* What the true machine calls one scout's sites and patterns. These are stb_ds arrays. */
struct glossary {
    uint32_t *sites;
    struct pattern **patterns;
};

enum { SORTIE_OUTCOME_LIMIT = 1 << 20 };

struct sortie {
    struct sortie *next;
    struct loan loan;
    uint64_t window; /* the reuse analysis has none shorter */
    bool is_back;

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

/* ---- scout.c ---- */

struct scout *scout_create(struct deputy *deputy, const struct geometry *geometry, bool counts_runs);
void scout_destroy(struct scout *scout);
void scout_carry_out(struct scout *scout, struct sortie *sortie);
