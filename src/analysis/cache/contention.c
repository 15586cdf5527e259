#include "analysis/cache/contention.h"

#include "base/arrays.h"

enum { USE_LIMIT = 2048, FREE_USES = 1 << 18, FIRST_USES = 3, MISSES_PER_USE = 4 };

/* An ended thread keeps its own uses only if they have so many accesses. */
enum { FIRST_FOLDING = 32, KEPT_ACCESSES = 100 };

void use_add(struct line_use *sum, const struct line_use *more) {
    sum->read_mask |= more->read_mask;
    sum->write_mask |= more->write_mask;
    sum->reads += more->reads;
    sum->writes += more->writes;
    sum->true_misses += more->true_misses;
    sum->false_misses += more->false_misses;
    sum->transfers += more->transfers;
}

void contention_end_thread(struct contention *contention, uint32_t thread) {
    extend_to(contention->has_ended, thread);
    contention->has_ended[thread] = true;
}

/* With a thread for each request, a line's uses would otherwise grow with the run. */
static void fold_ended_threads(struct contention *contention, struct contended_line *line) {
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(line->uses); i++) {
        struct line_use use = line->uses[i], *sum = line->uses;
        bool has_ended = use.thread < arrlenu(contention->has_ended) && contention->has_ended[use.thread];
        if (use.reads + use.writes < KEPT_ACCESSES) {
            use.thread = has_ended ? 0 : use.thread;
            use.object =
                use.owner && use.owner < arrlenu(contention->has_ended) && contention->has_ended[use.owner]
                    ? contention->ended_stacks
                    : use.object;
        }
        while (sum < line->uses + kept &&
               (sum->thread != use.thread || sum->code != use.code || sum->object != use.object))
            sum++;
        if (sum < line->uses + kept)
            use_add(sum, &use);
        else
            line->uses[kept++] = use;
    }
    contention->use_count -= arrlenu(line->uses) - kept;
    arrsetlen(line->uses, kept);
    line->next_folding = 2 * kept;
}

/* A garbage collector hands every line of its heap around, and each is then used from all over the program.
 * So once there are very many uses, a line must earn room for more by its misses. */
static size_t room_for_uses(const struct contention *contention, const struct contended_line *line) {
    uint64_t earned = FIRST_USES + line->misses / MISSES_PER_USE;
    return contention->use_count < FREE_USES || earned > USE_LIMIT ? USE_LIMIT : earned;
}

static bool is_use_by(const struct line_use *use, const struct accessor *accessor) {
    return use->thread == accessor->thread && use->code == accessor->code &&
           use->object == accessor->place.object;
}

static struct line_use *use_by(struct contention *contention, struct contended_line *line,
                               const struct accessor *accessor, uint64_t address) {
    uint64_t mixed =
        (address + ((uint64_t)accessor->code << 20 ^ (uint64_t)accessor->thread << 44)) * 0x9e3779b97f4a7c15;
    uint16_t *guess = &contention->guesses[mixed >> (64 - GUESS_BITS)], count = (uint16_t)arrlenu(line->uses);
    if (*guess < count && is_use_by(&line->uses[*guess], accessor))
        return &line->uses[*guess];
    struct line_use *rest = NULL;
    for (*guess = 0; *guess < count; ++*guess) {
        struct line_use *use = &line->uses[*guess];
        if (is_use_by(use, accessor))
            return use;
        if (!use->code && (use->object == accessor->place.object || *guess == USE_LIMIT))
            rest = use;
    }
    if (count >= FIRST_FOLDING && count >= line->next_folding && contention->has_ended && !rest) {
        fold_ended_threads(contention, line);
        *guess = count = (uint16_t)arrlenu(line->uses);
    }
    bool fits = count < room_for_uses(contention, line);
    if (!fits && rest)
        return rest;
    contention->use_count++;
    arrput(line->uses,
           ((struct line_use){fits ? accessor->thread : 0, fits ? accessor->code : 0, accessor->place.object,
                              accessor->owner, address - accessor->place.start, accessor->place.size}));
    return &arrlast(line->uses);
}

/* Keeps the line coherent byte by byte. Returns whether the core needed bytes that another had written. */
static bool needs_transfer(struct contended_line *line, uint32_t core, uint64_t mask, bool writes) {
    bool is_known = false, needed = false;
    for (struct stale_bytes *stale = line->stale; stale != array_end(line->stale); stale++) {
        if (stale->core == core) {
            is_known = true;
            needed = stale->mask & mask;
            stale->mask &= ~mask;
        } else if (writes) {
            stale->mask |= mask;
        }
    }
    if (!is_known)
        arrput(line->stale, (struct stale_bytes){.core = core});
    return needed;
}

void contention_add(struct contention *contention, const struct access_result *result, uint64_t number,
                    const struct accessor *accessor) {
    uint64_t address = request_address(result->part) >> contention->line_bits << contention->line_bits;
    if (number > arrlenu(contention->lines)) {
        arrput(contention->lines, (struct contended_line){.address = address});
        arrsetcap(arrlast(contention->lines).stale, 2);
    }
    struct contended_line *line = &contention->lines[number - 1];
    struct line_use *use = use_by(contention, line, accessor, address);
    uint64_t mask = line_mask(result->part, contention->line_bits);
    bool writes = request_kind(result->part) == REQUEST_WRITE;
    bool reads = !writes || request_reads(result->part);
    line->misses += is_sharing(result->cause);
    use->reads += reads;
    use->writes += writes;
    use->read_mask |= reads ? mask : 0;
    use->write_mask |= writes ? mask : 0;
    use->true_misses += result->cause == CAUSE_TRUE_SHARING;
    use->false_misses += result->cause == CAUSE_FALSE_SHARING;
    use->transfers +=
        needs_transfer(line, accessor->core, mask, writes) || result->cause == CAUSE_TRUE_SHARING;
}

void contention_expect(const struct contention *contention, uint64_t soon, uint64_t later) {
    size_t count = arrlenu(contention->lines);
    if (later - 1 < count)
        __builtin_prefetch(&contention->lines[later - 1]);
    const struct contended_line *line = soon - 1 < count ? &contention->lines[soon - 1] : NULL;
    if (line && line->uses) {
        __builtin_prefetch(stbds_header(line->uses));
        __builtin_prefetch(line->uses + 1);
        __builtin_prefetch(stbds_header(line->stale));
    }
}

void contention_restart(struct contention *contention) {
    contention->use_count = 0;
    for (size_t i = 0; i < arrlenu(contention->lines); i++)
        arrfree(contention->lines[i].uses);
}

void contention_free(struct contention *contention) {
    for (size_t i = 0; i < arrlenu(contention->lines); i++) {
        arrfree(contention->lines[i].uses);
        arrfree(contention->lines[i].stale);
    }
    arrfree(contention->lines);
    arrfree(contention->has_ended);
}
