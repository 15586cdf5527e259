/* Translates programs and their libraries ahead of time, on all cores. */
#pragma once

#include "engine/supervisor/run.h"

struct prepare_totals {
    uint64_t modules, blocks_translated, image_bytes;
};

struct preparation;

/* Only the options that choose images matter. `progress` is called from the thread in prepare_all(). */
struct preparation *prepare_open(const struct run_options *options, struct error *error);

/* A command, as it would be run, or the path of a shared library. On failure sets `exit_code` as run_create
 * does. */
bool prepare_add(struct preparation *preparation, const char *name, int *exit_code, struct error *error);

bool prepare_all(struct preparation *preparation,
                 void (*progress)(const char *module, uint64_t done, uint64_t total),
                 struct prepare_totals *totals, struct error *error);
void prepare_close(struct preparation *preparation);

/* One module, into an image of the caller's. A huge one is translated only in part. Adds to `blocks`. */
struct module;
struct image;
bool prepare_image(const struct module *module, struct image *image,
                   void (*progress)(const char *module, uint64_t done, uint64_t total), uint64_t *blocks,
                   struct error *error);
