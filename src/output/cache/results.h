/* A simulation's results as JSON, from which the terminal summary and the page are both made. */
#pragma once

#include "analysis/cache/simulation.h"
#include "analysis/cache/tables.h"
#include "output/file.h"

struct result_limits {
    size_t rows; /* of each table */
    size_t findings;
    bool with_work; /* count instructions and accesses by function and line */
};

/* What the results repeat of the input and the flags. The lists are stb_ds arrays. */
struct result_context {
    struct memtick_reader *reader;
    const char **also, **padded;
};

json_t *sim_results(struct result_context context, struct simulation *simulation,
                    struct result_limits limits);

/* Parts of the above, in files of their own. */
void add_tables(json_t *results, const struct simulation *simulation, struct result_limits limits);
void add_sharing(json_t *results, struct simulation *simulation, const char **padded, size_t limit);

/* Whether a finding is notable, false, and in data that the user can change. */
bool is_own_false_sharing(const json_t *finding);

void sim_write_callgrind(const struct simulation *simulation, FILE *out);

enum { SUMMARY_ROWS = 3 };

/* `rows` is 0 for one screen. */
void sim_print_summary(const json_t *results, size_t rows, FILE *out);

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

static inline uint64_t count_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* "" if there is none. */
static inline const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* Sets "function", "file" and `line_key`. */
void put_frame(json_t *object, const struct source_frame *frame, const char *line_key);

extern const char *const cause_keys[CAUSE_COUNT];
