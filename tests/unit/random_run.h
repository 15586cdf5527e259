/* Writes runs of random units and walks to the scratch file, and simulates them. */
#pragma once

#include "analysis/cache/tables.h"
#include "trace_kit.h"

enum { WALK_SIZE = 20000, THREAD_SPAN = 1 << 28 };

/* With a seed that 3 divides, the unit is loaded twice. */
struct sink *begin_run(unsigned seed, uint32_t threads);
void end_run(uint32_t threads);

/* Each call gives a later time. */
uint64_t next_time(void);

/* Each sends a piece. A walk's data lies from `origin` on, and one that `sleeps` makes system calls. */
void send_walk(uint32_t thread, uint64_t origin, bool sleeps);
void send_bytes(uint32_t thread, struct blob between_stamps);

/* This one calls `aside` whenever it has left its unit. That may enter others, with the second function. */
void send_walk_with(uint32_t thread, uint64_t origin, bool sleeps, void (*aside)(uint32_t thread));
void add_to_walk(struct blob log);

#define LONG_EVENT(kind, a, b, c, d) LOG_EVENT, kind, 32, 0, U64(a), U64(b), U64(c), U64(d)
#define MAP_SHARED_AT(address) LONG_EVENT(EVENT_MAP, address, 1 << 14, (uint64_t)ALLOCATION_SHARED << 32, 1)

/* Enters a second unit, which fills the bytes from `start` to `end` a word at a time. */
enum { FILL_ENTRY = 500 };
#define FILL(start, end) ENTER(FILL_ENTRY), U64(0), EXIT(0), U64(start), U64(end)

/* Two more read or write one word. */
enum { PEEK_ENTRY = 510, POKE_ENTRY = 520 };
#define PEEK(address) ENTER(PEEK_ENTRY), U64(address), EXIT(0)
#define POKE(address) ENTER(POKE_ENTRY), U64(address), EXIT(0)

struct geometry any_fast_path_geometry(void);

/* From the run's seeded sequence. */
unsigned below(unsigned limit);

struct result {
    struct machine_counts counts;
    struct work work;
    struct row *instructions, *objects;
    uint64_t distances[DISTANCE_BUCKETS], working_sets[WINDOW_LIMIT];
    uint64_t lost_logs, slices;
    bool was_fused;
};

/* The options need no order, nor a count for one geometry. The result replaces an earlier one, or zeros. */
void simulate(struct simulation_options options, uint64_t slice_length, struct result *result);

/* Fails the test unless all counts are the same. */
void expect_equal_results(const struct result *one, const struct result *other, unsigned seed);

uint64_t all_misses(const struct result *result, enum level level);
uint64_t sharing_misses(const struct result *result);
