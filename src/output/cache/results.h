/* Draws a simulation's result: as JSON, as a profile and on the terminal. */
#pragma once

#include "analysis/cache/result.h"
#include "output/file.h"

/* The reader gives the warnings. */
json_t *sim_json(const struct sim_result *result, struct memtick_reader *reader);

void sim_write_callgrind(const struct simulation *simulation, FILE *out);

enum { SUMMARY_ROWS = 3 };

/* `rows` is 0 for one screen. */
void sim_print_summary(const struct sim_result *result, size_t rows, FILE *out);

/* A sentence for each of the first few crashes. The caller frees each, and the stb_ds array. */
char **describe_crashes(const struct runner *runner);

static inline const char *order_name(const struct sim_result *result) {
    return result->simulation->options.order == ORDER_PARALLEL ? "parallel" : "observed";
}

struct byte_range {
    unsigned first, last;
};

/* Takes the lowest run of bits out of a use's mask, which is not 0. */
static inline struct byte_range take_range(uint64_t *mask, const struct sim_result *result) {
    unsigned grain = mask_grain(result->machines->geometry->line_size),
             first = (unsigned)__builtin_ctzll(*mask);
    uint64_t past = *mask + (*mask & -*mask);
    *mask &= past;
    return (struct byte_range){first * grain, (past ? (unsigned)__builtin_ctzll(past) : 64) * grain - 1};
}

static inline void put_count(json_t *object, const char *key, uint64_t count) {
    json_object_set_new(object, key, json_count(count));
}

static inline void put_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_text(text));
}

/* Returns the value, which the object takes over. */
static inline json_t *put_value(json_t *object, const char *key, json_t *value) {
    json_object_set_new(object, key, value);
    return value;
}

static inline json_t *append_object(json_t *list) {
    json_t *object = json_object();
    json_array_append_new(list, object);
    return object;
}

extern const char *const cause_keys[CAUSE_COUNT];
