#include "plain_machine.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

struct way {
    bool valid, prefetched, used_bit;
    uint64_t tag, filled, used, uses;
    int prediction;
};

struct plain_cache {
    struct shape shape;
    size_t sets;
    struct way *ways;
    bool *tree;       /* by set and node: whether the victim is to the right */
    uint64_t *recent; /* every tag looked up, the latest last */
};

enum mesi { INVALID, SHARED, EXCLUSIVE, MODIFIED };

struct history {
    uint64_t key;
    bool used[PLAIN_CORES], lost[PLAIN_CORES], ever;
    enum mesi state[PLAIN_CORES]; /* only true of a core that holds the line */
    uint64_t written[PLAIN_CORES];
    unsigned last_writer, watch;
};

struct plain_machine {
    struct geometry geometry;
    struct plain_cache caches[PLAIN_CORES][LEVEL_COUNT]; /* core 0's last level is everyone's */
    struct history *lines;
    struct {
        uint64_t line, stride;
    } streams[PLAIN_CORES][256];
    uint64_t now;
    bool counting;
    struct machine_counts counts;
};

static struct way *set_of(struct plain_cache *cache, uint64_t tag) {
    return cache->ways + tag % cache->sets * cache->shape.ways;
}

static struct way *find(struct plain_cache *cache, uint64_t tag) {
    for (unsigned i = 0; cache->sets && i < cache->shape.ways; i++)
        if (set_of(cache, tag)[i].valid && set_of(cache, tag)[i].tag == tag)
            return &set_of(cache, tag)[i];
    return NULL;
}

/* Walks down the set's tree to `target`, turning each node away from it; or, for -1, follows the nodes. */
static int walk_tree(struct plain_cache *cache, uint64_t tag, int target) {
    bool *tree = cache->tree + tag % cache->sets * cache->shape.ways;
    int low = 0, high = (int)cache->shape.ways;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        bool right = target < 0 ? tree[middle] : target >= middle;
        if (target >= 0)
            tree[middle] = !right;
        *(right ? &low : &high) = middle;
    }
    return low;
}

static void use(struct plain_machine *machine, struct plain_cache *cache, struct way *way) {
    struct way *set = set_of(cache, way->tag);
    bool all = way->used_bit = true;
    way->used = ++machine->now;
    way->uses++;
    way->prediction = 0;
    walk_tree(cache, way->tag, (int)(way - set));
    for (unsigned i = 0; i < cache->shape.ways; i++)
        all &= set[i].valid && set[i].used_bit;
    for (unsigned i = 0; all && i < cache->shape.ways; i++)
        set[i].used_bit = &set[i] == way;
}

static uint64_t worth(const struct way *way, enum policy policy) {
    return policy == POLICY_LRU    ? way->used
           : policy == POLICY_FIFO ? way->filled
           : policy == POLICY_LFU  ? way->uses
                                   : way->used_bit;
}

static struct way *victim(struct plain_cache *cache, uint64_t tag) {
    struct way *set = set_of(cache, tag), *end = set + cache->shape.ways, *least = set;
    for (struct way *way = set; way < end; way++)
        if (!way->valid)
            return way;
    if (cache->shape.policy == POLICY_PLRU)
        return set + walk_tree(cache, tag, -1);
    while (cache->shape.policy == POLICY_RRIP) {
        for (struct way *way = set; way < end; way++)
            if (way->prediction == 3)
                return way;
        for (struct way *way = set; way < end; way++)
            way->prediction++;
    }
    for (struct way *way = set; way < end; way++)
        if (worth(way, cache->shape.policy) < worth(least, cache->shape.policy))
            least = way;
    return least;
}

/* Returns what was there before. */
static struct way fill(struct plain_machine *machine, struct plain_cache *cache, uint64_t tag) {
    struct way *way = victim(cache, tag), old = *way;
    *way = (struct way){.valid = true, .tag = tag, .filled = ++machine->now};
    use(machine, cache, way);
    way->prediction = 2;
    return old;
}

/* Also tells what a miss would be, if it is neither cold nor caused by sharing. */
static bool hits(struct plain_machine *machine, struct plain_cache *cache, uint64_t tag, enum cause *cause) {
    *cause = CAUSE_CAPACITY;
    if (machine->geometry.classify_conflicts) {
        size_t count = arrlenu(cache->recent), depth = 0;
        while (depth < count && cache->recent[count - 1 - depth] != tag)
            depth++;
        if (depth < count)
            arrdel(cache->recent, count - 1 - depth);
        if (depth < count && depth < cache->sets * cache->shape.ways)
            *cause = CAUSE_CONFLICT;
        arrput(cache->recent, tag);
    }
    struct way *way = find(cache, tag);
    if (way)
        use(machine, cache, way);
    return way;
}

static bool holds(struct plain_machine *machine, unsigned core, uint64_t line) {
    struct plain_cache *caches = machine->caches[core];
    return find(&caches[LEVEL_L1I], line) || find(&caches[LEVEL_L1D], line) || find(&caches[LEVEL_L2], line);
}

static void drop(struct plain_machine *machine, unsigned core, uint64_t line, enum level up_to) {
    for (enum level level = LEVEL_L1I; level <= up_to; level++)
        if (find(&machine->caches[core][level], line))
            find(&machine->caches[core][level], line)->valid = false;
}

static void count_miss(struct plain_machine *machine, enum level level, enum cause cause,
                       enum cause otherwise) {
    machine->counts.misses[level][cause == CAUSE_CAPACITY ? otherwise : cause] += machine->counting;
}

static struct history *history_of(struct plain_machine *machine, uint64_t line) {
    if (hmgeti(machine->lines, line) < 0)
        hmputs(machine->lines, (struct history){.key = line});
    return hmgetp(machine->lines, line);
}

static enum cause acquire(struct plain_machine *machine, unsigned core, uint64_t line, uint64_t mask) {
    struct history *history = history_of(machine, line);
    struct plain_cache *last = &machine->caches[0][LEVEL_LL];
    enum cause cause = history->used[core] ? CAUSE_CAPACITY : CAUSE_COLD, otherwise;
    if (history->lost[core])
        cause = history->written[core] & mask ? CAUSE_TRUE_SHARING : CAUSE_FALSE_SHARING;
    history->state[core] = EXCLUSIVE;
    for (unsigned other = 0; other < PLAIN_CORES; other++)
        if (other != core && holds(machine, other, line))
            history->state[other] = history->state[core] = SHARED;
    if (!hits(machine, last, line, &otherwise)) {
        count_miss(machine, LEVEL_LL, history->ever ? CAUSE_CAPACITY : CAUSE_COLD, otherwise);
        struct way old = fill(machine, last, line);
        for (unsigned each = 0; last->shape.inclusive && old.valid && each < PLAIN_CORES; each++)
            drop(machine, each, old.tag, LEVEL_L2);
    }
    history->used[core] = history->ever = true;
    history->lost[core] = false;
    return cause;
}

/* Returns the outermost level that it had to go to. */
static enum level bring(struct plain_machine *machine, unsigned core, enum level first, uint64_t line,
                        uint64_t mask) {
    struct plain_cache *second = &machine->caches[core][LEVEL_L2];
    enum cause cause = CAUSE_CAPACITY, first_otherwise, second_otherwise;
    if (hits(machine, &machine->caches[core][first], line, &first_otherwise))
        return first;
    bool from_beyond = !second->sets || !hits(machine, second, line, &second_otherwise);
    if (from_beyond)
        cause = acquire(machine, core, line, mask);
    if (from_beyond && second->sets) {
        count_miss(machine, LEVEL_L2, cause, second_otherwise);
        struct way old = fill(machine, second, line);
        if (second->shape.inclusive && old.valid)
            drop(machine, core, old.tag, LEVEL_L1D);
    }
    count_miss(machine, first, cause, first_otherwise);
    fill(machine, &machine->caches[core][first], line);
    return from_beyond ? LEVEL_LL : LEVEL_L2;
}

static void write_line(struct plain_machine *machine, unsigned core, uint64_t line, uint64_t mask, bool hit) {
    struct history *history = history_of(machine, line);
    machine->counts.upgrades += hit && history->state[core] == SHARED;
    for (unsigned other = 0; other < PLAIN_CORES; other++) {
        if (history->lost[other] && history->last_writer != core)
            history->watch = WATCH_LENGTH;
        if (other != core && holds(machine, other, line)) {
            drop(machine, other, line, LEVEL_L2);
            machine->counts.invalidations++;
            history->lost[other] = true;
            history->written[other] = 0;
            history->watch = WATCH_LENGTH;
        }
    }
    for (unsigned other = 0; history->watch && other < PLAIN_CORES; other++)
        history->written[other] |= mask;
    history->state[core] = MODIFIED;
    history->last_writer = core;
}

static void translate(struct plain_machine *machine, unsigned core, enum level first, uint64_t page) {
    for (enum level level = first;; level = LEVEL_L2TLB) {
        struct plain_cache *tlb = &machine->caches[core][level];
        enum cause unused;
        if (!tlb->sets || hits(machine, tlb, page, &unused))
            return;
        count_miss(machine, level, CAUSE_CAPACITY, CAUSE_CAPACITY);
        fill(machine, tlb, page);
        if (level == LEVEL_L2TLB)
            return;
    }
}

/* Numbers lines and pages as the tuned model does, since that chooses their sets. */
static uint64_t numbered(uint64_t space, uint64_t address, uint64_t unit) {
    return space * ((UINT64_C(1) << 48) / unit) + address / unit;
}

static uint64_t real_line(const struct plain_machine *machine, unsigned space, uint64_t address) {
    if (address >= PLAIN_SHARED_FROM)
        return numbered(1 << 18, address - PLAIN_SHARED_FROM, machine->geometry.line_size);
    return numbered(space + 1, address, machine->geometry.line_size);
}

static void prefetch(struct plain_machine *machine, unsigned core, unsigned space, uint64_t virtual_line) {
    uint64_t size = machine->geometry.line_size;
    uint64_t address = (virtual_line - numbered(space + 1, 0, size)) * size;
    if (address >> 48 || find(&machine->caches[core][LEVEL_L1D], real_line(machine, space, address)))
        return;
    machine->counting = false;
    bring(machine, core, LEVEL_L1D, real_line(machine, space, address), 0);
    find(&machine->caches[core][LEVEL_L1D], real_line(machine, space, address))->prefetched = true;
    machine->counts.prefetches++;
}

static void train(struct plain_machine *machine, unsigned core, unsigned space, uint64_t address,
                  uint32_t site, bool missed) {
    struct way *way = find(&machine->caches[core][LEVEL_L1D], real_line(machine, space, address));
    uint64_t line = numbered(space + 1, address, machine->geometry.line_size);
    bool useful = way->prefetched;
    way->prefetched = false;
    machine->counts.useful_prefetches += useful;
    if (machine->geometry.prefetcher == PREFETCH_NEXT_LINE && missed)
        prefetch(machine, core, space, line + 1);
    if (machine->geometry.prefetcher == PREFETCH_STRIDE && (missed || useful)) {
        __auto_type stream = &machine->streams[core][site % 256];
        if (line - stream->line == stream->stride)
            prefetch(machine, core, space, line + stream->stride);
        stream->stride = line - stream->line;
        stream->line = line;
    }
}

void plain_access(struct plain_machine *machine, unsigned core, unsigned space, request what, uint32_t site) {
    const struct geometry *geometry = &machine->geometry;
    bool code = request_kind(what) == REQUEST_FETCH;
    uint64_t end = request_address(what) + request_size(what), size = geometry->line_size;
    for (uint64_t start = request_address(what), next; start < end; start = next) {
        uint64_t line = real_line(machine, space, start), mask = 0;
        for (next = start; next < end && next / size == start / size; next++)
            mask |= UINT64_C(1) << next % size / (size > 64 ? size / 64 : 1);
        machine->counting = true;
        translate(machine, core, code ? LEVEL_ITLB : LEVEL_DTLB,
                  numbered(space + 1, start, geometry->page_size));
        enum level reached = bring(machine, core, code ? LEVEL_L1I : LEVEL_L1D, line, mask);
        if (request_kind(what) == REQUEST_WRITE && geometry->coherent)
            write_line(machine, core, line, mask, reached != LEVEL_LL);
        if (history_of(machine, line)->watch)
            history_of(machine, line)->watch--;
        if (!code)
            train(machine, core, space, start, site, reached != LEVEL_L1D);
    }
}

struct plain_machine *plain_create(const struct geometry *geometry) {
    struct plain_machine *machine = calloc(1, sizeof *machine);
    machine->geometry = *geometry;
    for (unsigned core = 0; core < PLAIN_CORES; core++) {
        for (enum level level = 0; level < LEVEL_COUNT; level++) {
            size_t capacity = geometry_capacity(geometry, level);
            machine->caches[core][level] = (struct plain_cache){
                .shape = geometry->levels[level],
                .sets = capacity / geometry->levels[level].ways,
                .ways = calloc(capacity + 1, sizeof(struct way)),
                .tree = calloc(capacity + 1, sizeof(bool)),
            };
        }
    }
    return machine;
}

void plain_destroy(struct plain_machine *machine) {
    for (unsigned core = 0; core < PLAIN_CORES; core++) {
        for (enum level level = 0; level < LEVEL_COUNT; level++) {
            free(machine->caches[core][level].ways);
            free(machine->caches[core][level].tree);
            arrfree(machine->caches[core][level].recent);
        }
    }
    hmfree(machine->lines);
    free(machine);
}

const struct machine_counts *plain_counts(const struct plain_machine *machine) {
    return &machine->counts;
}
