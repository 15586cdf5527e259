/* Turns steps into requests. Each path is worked out once, as a pattern that only lacks its addresses. */
#pragma once

#include "analysis/cache/model/request.h"
#include "analysis/cache/work.h"
#include "base/int_map.h"
#include "memtick/batches.h"

/* Fetches are cut where the smallest common line ends, so that few of them straddle lines. */
enum { FETCH_SIZE = 64, QUICK_FETCHES = 12 };

/* The encoder writes whole vectors, which may reach into the slack. */
enum { BUFFERED_REQUESTS = 1 << 14, BUFFER_SLACK = 256 };

struct pattern {
    uint64_t runs;
    uint64_t accesses; /* reads | writes << 32 */
    uint64_t bias;     /* where it first ran */
    uint32_t first_site;
    uint32_t fetch_count, operand_count;
    uint32_t instructions, references, duration;
    bool is_contended;              /* it has met contention, so its place in the order matters */
    bool is_quick;                  /* it fits the arrays below */
    request fetches[QUICK_FETCHES]; /* without the bias */
    request operands[];             /* without their addresses; padded to whole groups */
};

/* A path that has not run before. Its fetches, then its operands, are the next sites. */
struct path_definition {
    const struct memtick_path *path;
    uint64_t bias;
    uint32_t space, fetch_count;
};

struct encoder_client {
    void *context;
    void (*define)(void *context, const struct path_definition *definition);
    void (*run)(void *context, const request *requests, const uint32_t *sites, size_t count);
};

struct encoder {
    struct encoder_client client;
    bool lacks_instructions;        /* the input has accesses alone, so each step takes a tick */
    struct pattern **patterns;      /* an stb_ds array, in the order of their definitions */
    struct int_map pattern_by_path; /* a path's `user` points to its pattern too, if that is quick */
    uint32_t site_count;
    struct pattern **by_site; /* an stb_ds array */
    size_t count;
    request requests[BUFFERED_REQUESTS + BUFFER_SLACK];
    uint32_t sites[BUFFERED_REQUESTS + BUFFER_SLACK];
};

/* The steps of a batch that are still to come. */
struct steps {
    const struct memtick_step *next, *end;
    const uint64_t *addresses;
    uint32_t space;
};

static inline struct steps steps_of(const struct memtick_batch *batch) {
    return (struct steps){batch->steps, batch->steps + batch->step_count, batch->addresses,
                          batch->thread->space};
}

/* What the next step does. */
static inline struct work step_work(const struct steps *steps) {
    const struct memtick_path *path = steps->next->path;
    uint64_t times = path->repeats ? steps->addresses[path->site_count] : 1;
    return (struct work){path->instruction_count, path->reads * times, path->writes * times};
}

static inline void steps_advance(struct steps *steps) {
    steps->addresses += steps->next++->path->address_count;
}

/* A step is taken only while those before it are below these. */
struct step_limits {
    uint64_t references, duration;
    uint64_t duration_if_contended; /* for a step whose pattern is */
};

#define NO_STEP_LIMITS ((struct step_limits){UINT64_MAX, UINT64_MAX, UINT64_MAX})

/* Buffers the requests of steps. Whenever the buffer fills, the client runs it. `done` starts at zero. */
void encode_steps(struct encoder *encoder, struct steps *steps, const struct step_limits *limits,
                  struct timed_work *done);

static inline void encoder_flush(struct encoder *encoder) {
    encoder->client.run(encoder->client.context, encoder->requests, encoder->sites, encoder->count);
    encoder->count = 0;
}

/* For a path that has been encoded. */
struct pattern *encoder_pattern(const struct encoder *encoder, const struct memtick_path *path);

/* For a path that another encoder has met. The pattern has only sites and runs. */
struct pattern *encoder_adopt(struct encoder *encoder, const struct path_definition *definition);

void encoder_free(struct encoder *encoder);
