/*
 * The state of the simulated cores, which only the model's own files and generated code see.
 *
 * Nearly every request hits both the first-level cache and the TLB, and changes nothing but two LRU times. So
 * each first-level slot has a key for each kind of request that may do just that: its line's virtual address.
 * A direct-mapped table of hints leads from an address to a slot. If the key matches, the request stores the
 * clock in the slot's LRU time and in its page's, and is done.
 *
 * A hint may be wrong, and a key may be dropped at any time. It must be dropped when its line or its page is
 * evicted, when the core may no longer write to the line unnoticed, or when the line comes to be watched.
 * Dropping every hint that leads to it does as well.
 */
#pragma once

#include "analysis/cache/model/cache.h"
#include "analysis/cache/model/directory.h"
#include "analysis/cache/model/machine.h"
#include "analysis/cache/model/outer.h"
#include "analysis/cache/model/recent.h"

#define INLINE static inline __attribute__((always_inline))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum {
    HINT_COUNT = 1 << 16,
    HINTED_SLOT_LIMIT = HINT_COUNT / 8,
    STAGGER = 176, /* keeps the arrays' like elements out of one set of the real cache */
    PAGE_GUESSES = 1024,
    VICTIM_LIMIT = 256,
    STREAM_COUNT = 256,
    LOCATION_COUNT = 256
};

/* A hint is a slot plus FIRST_HINT. Scaled by an element's size, it is then the offset of the slot's LRU time
 * or key for reading in the core, and generated code needs no displacement. */
enum { FIRST_HINT = HINT_COUNT / 2 + STAGGER, VACANT_SLOT = HINTED_SLOT_LIMIT - 1 };

/*
 * Generated code is bound by its own size, so it does not work out the address of a fetch. Each of its lines
 * has a numbered inline cache instead, in which a core notes twice the hint of the line's slot, or 0. Code
 * may be loaded anywhere, so a slot's guard tells for which load bias its inline caches hold. They go with
 * its key.
 */
enum { NO_INLINE_CACHE = 0, INLINE_CACHE_LIMIT = 1 << 18 };

struct guard {
    uint64_t bias;
    uint32_t page; /* as in the core's `pages` */
    /* Plus INLINE_CACHE_LIMIT if there are more, which spares most a look at `next_inline_caches`. */
    uint32_t first_inline_cache;
};

/* Pages with the same low bits share a frame: a guess, a row of hints and perhaps an LRU time. See frames.h.
 */
enum { FIRST_FRAME_SLOT = VACANT_SLOT - PAGE_GUESSES };

/* No address lies in this line. */
#define NO_KEY (UINT64_C(1) << 63)

/* A line is known by its number with its address space above it, which makes it unlike EMPTY_TAG. */
enum { SPACE_BITS = 18 };

/* Nearly every x86 processor has 64 sets of up to 16 ways in its first level. A simple machine like that,
 * with a second level, is a fast-path one: its slots lie at fixed places, and it has shorter code for misses.
 */
enum { SMALL_PAGE_LINES = 64, FAST_PATH_SETS = 64, FAST_PATH_SLOTS = 2 * WAY_GROUP * FAST_PATH_SETS };

/* For all pages with the same low bits. */
struct page_guess {
    uint64_t page;  /* one that is in the TLB; or else 0, or one that is PARKED */
    uint32_t slot;  /* its LRU time's place in the core's arrays */
    uint32_t count; /* how many are in the TLB */
};

/* The instruction or the data side of a core. */
struct side {
    struct cache cache, tlb;
    uint32_t first_slot, first_tlb_slot; /* in the core's arrays */
    unsigned group_shift;                /* from a cache slot to its bit in `keyed_groups` */
    bool drops_hints;        /* of an evicted page, and not its keys: the data side, with small pages */
    bool uses_frames;        /* such a side of a fast-path machine, if its TLB's sets are narrow */
    bool times_pages_lazily; /* and if they are wide: see pages.h */
    bool has_one_wide_set;   /* the TLB is then fully associative, with up to VICTIM_LIMIT entries */
    uint32_t gathered_at, true_until; /* pages with no higher LRU time than the second have no hints */
    uint32_t next_victim, victim_count;
    uint8_t victims[VICTIM_LIMIT]; /* of one wide set: the slots of those pages, oldest first */
    uint64_t tlb_misses;
    struct page_guess page_guesses[PAGE_GUESSES];
};

/* What the stride prefetcher knows of one site. */
struct stream {
    uint64_t line;
    int64_t stride;
};

/* A remembered answer of `locate`. */
struct line_location {
    uint64_t page, shift; /* add `shift` to a virtual line for the real one */
};

/* Arrays lie in it, so that one register reaches them all. Most of each is never touched. */
struct core {
    _Alignas(64) uint16_t hints[HINT_COUNT + 2 * STAGGER];
    /* The slots of both sides' caches and TLBs, in one row. Those of a FIFO cache are not its real LRU times.
     */
    uint32_t lru_times[HINTED_SLOT_LIMIT + STAGGER];
    uint32_t pages[HINTED_SLOT_LIMIT];        /* by slot: FIRST_HINT plus the place of its page's LRU time */
    uint64_t keyed_groups[HINTED_SLOT_LIMIT]; /* by TLB slot: the groups of slots with keys in its page */
    uint64_t keys[REQUEST_FETCH][HINTED_SLOT_LIMIT + STAGGER]; /* by kind, less 1, and cache slot */
    /* By cache slot: its number among the recent lines, from 1. The rest is padding. */
    uint8_t recent_lines[8 * (HINTED_SLOT_LIMIT - 2 * STAGGER - 2 * FAST_PATH_SLOTS)];
    uint64_t fast_path_tags[2 * FAST_PATH_SLOTS]; /* of a fast-path machine's first-level caches */
    struct guard guards[HINTED_SLOT_LIMIT];
    struct machine *machine;
    uint32_t slot_count;
    uint32_t space;      /* that the keys are for */
    uint64_t first_line; /* of that space */
    uint32_t user_salt;  /* likewise */
    uint32_t as_user;    /* what `users` says of regions that only this core has used */
    uint32_t *other_lru_times;
    unsigned page_shift; /* from a line to its page */
    struct cache second;
    struct queues queued_second; /* in its place, if the machine `puts_off_second_level` */
    struct side sides[2];
    uint16_t number;
    bool *prefetched; /* by L1D slot: not used yet; NULL without a prefetcher */
    struct stream streams[STREAM_COUNT];
    struct line_location locations[LOCATION_COUNT];
    void *block; /* that it was aligned in */
    _Alignas(64) uint16_t parked_hints[HINT_COUNT];
    uint32_t inline_caches[INLINE_CACHE_LIMIT],
        next_inline_caches[INLINE_CACHE_LIMIT]; /* the second: of the same slot */
};

_Static_assert(offsetof(struct core, lru_times) == FIRST_HINT * sizeof(uint32_t) &&
                   offsetof(struct core, keys) == FIRST_HINT * sizeof(uint64_t) &&
                   offsetof(struct core, guards) == FIRST_HINT * sizeof(struct guard),
               "see FIRST_HINT");

/* A core is placed so that one register serves generated code twice. Its low half tells bextr which bits of
 * an address index the hints. And from it, a hint leads to the key for writing with a short displacement. */
enum {
    HINT_BITS_CONTROL = 16 << 8 | 6,
    WRITE_KEY_DISPLACEMENT = 64 - 6,
    WRITE_KEY_BASE = (HINTED_SLOT_LIMIT + STAGGER) * sizeof(uint64_t) - WRITE_KEY_DISPLACEMENT,
};

enum { SIDE_CODE, SIDE_DATA };

enum { TICKS_PER_RUN = 1 << 28, SHARED_FILTER_BITS = 1 << 17, FILTER_GROUP = 16 };

/* Regions of virtual addresses are told apart by a hash. Each has been used by no core, by one, or by
 * several. A region with a shared mapping counts as several's, and so does any that one of the last cores has
 * used. */
enum { REGION_BITS = 10, REGION_COUNT = 1 << 19, NO_USER = 0, SEVERAL_USERS = UINT8_MAX };

/* A result is written after its markers, on the same page. */
enum { MARKER_LIMIT = 2 };

typedef void second_level_runner(struct core *core, uint64_t first_line, struct access_result *first,
                                 const struct access_result *end);
typedef void stepper(struct machine *machine, struct core *core, const struct requester *requester,
                     size_t count);

/* With the cores' second levels, what lies between the first levels and the outer ones. For as long as there
 * is only one core, nothing here can affect it. A fast-path machine then offloads all this to the thread that
 * completes its results, and leaves every miss pending. */
struct lower {
    _Alignas(64) uint64_t misses[LEVEL_L2 + 1][CAUSE_COUNT]; /* of those that were pending */
    struct directory directory;
};

struct machine {
    struct geometry geometry;
    struct machine_observer observer;
    struct machine_counts counts;
    struct contention_alarm alarm;
    stepper *step;
    completer *complete;
    unsigned line_bits, page_bits;
    second_level_runner *run_l2;
    uint32_t clock;
    struct core *core; /* that ran last */
    bool puts_off_second_level, offloads_lower;
    bool is_simple;  /* LRU throughout, lines of 64 bytes, and no shadows or prefetcher */
    bool gives_keys; /* false if some hit must do more than store the clock */
    bool is_fast_path;
    bool outer_has_last, has_shared_mappings, has_rewound;
    uint64_t contended_lines;
    struct access_result *page, *next_result,
        *last_result; /* once the last has been written, the page is exchanged for an empty one */
    struct access_result *first_pending; /* no earlier result is pending */
    struct access_result requester;      /* the latest marker of that kind */
    struct outer *outer;
    struct cache *last;
    struct recent_lines recent;
    struct core *cores[CORE_LIMIT]; /* NULL until used */
    /* By groups of lines: clear if none was ever shared. */
    uint64_t shared_filter[SHARED_FILTER_BITS / 64];
    _Alignas(64) uint8_t users[REGION_COUNT];
    struct lower lower;
};

static inline size_t shared_filter_bit(uint64_t line) {
    return line / FILTER_GROUP % SHARED_FILTER_BITS;
}

static inline bool may_be_shared(const struct machine *machine, uint64_t line) {
    return machine->shared_filter[shared_filter_bit(line) / 64] >> shared_filter_bit(line) % 64 & 1;
}

static inline void mark_as_shared(struct machine *machine, uint64_t line) {
    machine->shared_filter[shared_filter_bit(line) / 64] |= UINT64_C(1) << shared_filter_bit(line) % 64;
}

static inline uint32_t user_salt(uint32_t space) {
    return space * 0x9e3779b1U;
}

static inline size_t user_index(uint64_t address, uint32_t salt) {
    return ((uint32_t)(address >> REGION_BITS) + salt) % REGION_COUNT;
}

static inline uint8_t user_of(const struct core *core, uint64_t address) {
    return core->machine->users[user_index(address, core->user_salt)];
}

/* Never true unless the machine `puts_off_second_level`. */
static inline bool is_own_region(const struct core *core, uint64_t address) {
    return user_of(core, address) == core->as_user;
}

static inline bool second_level_holds(const struct core *core, uint64_t line) {
    return queues_hold(&core->queued_second, line) || slot_of(&core->second, line) != NO_SLOT;
}

/* Before the second level or the directory is looked at. */
static inline void finish_pending(struct machine *machine) {
    if (!machine->puts_off_second_level || machine->offloads_lower ||
        machine->first_pending == machine->next_result)
        return;
    machine->run_l2(machine->core, machine->core->first_line, machine->first_pending, machine->next_result);
    machine->first_pending = machine->next_result;
}

/* Of a result on a simple machine. */
static inline uint64_t real_line_of(const struct access_result *result, uint64_t first_line) {
    return unlikely(result->flags & RESULT_RELOCATED) ? result[-1].real_line
                                                      : first_line + request_address(result->part) / 64;
}

static inline void add_result(struct machine *machine, struct access_result result) {
    struct access_result *place = machine->next_result++;
    *place = result;
    if (unlikely(place >= machine->last_result))
        machine_flush(machine);
}

/* step.c and second_level.c, built plainly and for wide vectors. The last pair carries out one request with
 * no shortcut.
 */
stepper step_plain, step_wide;
second_level_runner run_l2_plain, run_l2_wide;
void visit_plain(struct core *core, request what, uint32_t site);
void visit_wide(struct core *core, request what, uint32_t site);

static inline bool machine_has_small_pages(const struct machine *machine) {
    return machine->geometry.page_size == SMALL_PAGE_LINES * machine->geometry.line_size;
}

static inline bool machine_times_pages_lazily(const struct machine *machine) {
    return machine->is_fast_path && machine_has_small_pages(machine) &&
           machine->geometry.levels[LEVEL_DTLB].ways > WAY_GROUP;
}

static inline uint64_t space_number(uint32_t space) {
    return space % ((1 << SPACE_BITS) - 1) + 1;
}

static inline uint64_t *key_of(struct core *core, enum request_kind kind, size_t slot) {
    return &core->keys[kind - 1][slot];
}

static inline void clear_inline_caches(struct core *core, size_t place) {
    uint32_t link = core->guards[place].first_inline_cache;
    for (; unlikely(link >= INLINE_CACHE_LIMIT); link = core->next_inline_caches[link - INLINE_CACHE_LIMIT])
        core->inline_caches[link - INLINE_CACHE_LIMIT] = 0;
    core->inline_caches[link] = 0;
    core->guards[place].first_inline_cache = NO_INLINE_CACHE;
}

static inline void set_fetch_key(struct core *core, size_t place, uint64_t key) {
    if (*key_of(core, REQUEST_FETCH, place) != key)
        clear_inline_caches(core, place);
    *key_of(core, REQUEST_FETCH, place) = key;
}

static inline void drop_keys_at(struct core *core, unsigned side, size_t place) {
    if (side == SIDE_CODE)
        set_fetch_key(core, place, NO_KEY);
    else
        *key_of(core, REQUEST_READ, place) = *key_of(core, REQUEST_WRITE, place) = NO_KEY;
}

static inline void drop_keys(struct core *core, unsigned side, uint32_t slot) {
    /* A machine with more slots gives no keys. */
    drop_keys_at(core, side, (core->sides[side].first_slot + slot) % HINTED_SLOT_LIMIT);
}

static inline void hand_lru_time_to_page(struct core *core, size_t slot) {
    uint32_t lru_time = core->lru_times[slot],
             *page_lru_time = &core->lru_times[(size_t)core->pages[slot] - FIRST_HINT];
    *page_lru_time = lru_time > *page_lru_time ? lru_time : *page_lru_time;
}

/* On a simple machine a hit updates only the slot's LRU time. Call this before reusing the slot, to pass that
 * time on to its page and to the reuse analysis. */
static inline void hand_on_lru_time(struct core *core, unsigned side, size_t slot) {
    if (side == SIDE_DATA)
        hand_lru_time_to_page(core, slot);
    if (side == SIDE_DATA && __builtin_expect(core->recent_lines[slot], 0))
        recent_drop_keys(&core->machine->recent, core->recent_lines[slot] - 1U);
}

bool core_can_give_keys(const struct geometry *geometry);
struct core *core_create(struct machine *machine, uint32_t number);
void core_free(struct core *core);
void drop_all_keys(struct core *core);

/* Rebuilds the page guesses after the TLB's tags were changed directly. Call core_separate_lru_times first.
 */
void guess_pages_afresh(struct side *side);

/* On a simple machine: leaves each LRU time true and in its own slot, and drops all keys. */
void core_separate_lru_times(struct core *core);

/* Renumbers the LRU times if the clock could not advance by so many ticks, and by a run after them. */
void machine_reserve_ticks(struct machine *machine, uint32_t ticks);

/* For when the machine's clock starts again. */
void core_rewind(struct core *core);

/* Readies the machine for a run of the requester, of at most TICKS_PER_RUN ticks. */
struct core *machine_enter(struct machine *machine, const struct requester *requester);

/* The line that a virtual one stands for, when there are shared mappings. */
uint64_t machine_locate(struct machine *machine, struct core *core, uint32_t space, uint64_t line);
