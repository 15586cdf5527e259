/* Writes the script: batches as stretches of requests, and the events and records between them. */
#pragma once

#include "base/int_map.h"
#include "cachesim/config.h"
#include "cachesim/reuse.h"
#include "sim/relay.h"
#include "sim/script.h"

struct direct;
struct pattern;

/* Follows a script. */
struct player {
    void *context;
    void (*play)(void *context, const struct page *page, const uint64_t *values, const struct cue *cue);
    void (*leave_page)(void *context);
};

struct encoder {
    struct relay *script;
    struct page *page;
    const struct player *player; /* is given each cue at once, in this thread; or NULL */
    struct reuse *reuse;         /* is shown the requests here, while they are in the real machine's cache */
    struct extent extent;
    uint64_t references;            /* seen so far, if the extent is not the whole run */
    bool is_counting;               /* the warm-up is over */
    struct pattern **patterns;      /* an stb_ds array, in the order of their cues */
    struct int_map pattern_by_path; /* a path's `user` points to its pattern too, if that is quick */
    uint32_t site_count;
};

void encoder_init(struct encoder *encoder, struct relay *script, struct reuse *reuse, struct extent extent);
/* Takes the script's playing over from the other thread, or with NULL gives it back. Whoever plays here feeds
 * `reuse` too. */
void encoder_play_here(struct encoder *encoder, const struct player *player);

void encoder_end_script(struct encoder *encoder);
void encoder_free(struct encoder *encoder);

/* For the parallel order. Returns how long the batch lasts. If no other thread can run meanwhile
 * (`is_alone`), it may be joined to the one before. */
uint64_t encode_from(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin,
                     bool is_alone);

/* For the observed order. */
void encode_between(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin, uint64_t end);

void encode_event(struct encoder *encoder, uint32_t thread, uint64_t time, const struct memtick_event *event);

/* Takes over a record_copy. */
void encode_record(struct encoder *encoder, uint64_t time, struct memtick_record *copy);

/* How often the `index`th pattern ran; or, if it repeats, how many elements it had in all. */
uint64_t encoder_runs(const struct encoder *encoder, size_t index);
