#include "sim/contention.h"

#include <stb_ds.h>
#include <stdlib.h>

enum { USE_LIMIT = 2048, FREE_USES = 1 << 18, FIRST_USES = 3, MISSES_PER_USE = 4 };

/* A garbage collector hands every line of its heap around, and each is then used from all over the program.
 * So once there are very many uses, a line must earn room for more by its misses. */
static size_t room_for_uses(const struct contention *contention, const struct contended_line *line) {
    uint64_t earned = FIRST_USES + line->misses / MISSES_PER_USE;
    return contention->use_count < FREE_USES || earned > USE_LIMIT ? USE_LIMIT : earned;
}

static bool is_use_by(const struct line_use *use, const struct culprit *culprit) {
    return use->thread == culprit->thread && use->code == culprit->code &&
           use->object == culprit->place.object;
}

static struct line_use *use_by(struct contention *contention, struct contended_line *line,
                               const struct culprit *culprit, uint64_t address) {
    uint64_t mixed =
        (address + ((uint64_t)culprit->code << 20 ^ (uint64_t)culprit->thread << 44)) * 0x9e3779b97f4a7c15;
    uint16_t *guess = &contention->guesses[mixed >> (64 - GUESS_BITS)], count = (uint16_t)arrlenu(line->uses);
    if (*guess < count && is_use_by(&line->uses[*guess], culprit))
        return &line->uses[*guess];
    struct line_use *rest = NULL;
    for (*guess = 0; *guess < count; ++*guess) {
        struct line_use *use = &line->uses[*guess];
        if (is_use_by(use, culprit))
            return use;
        if (!use->thread && (use->object == culprit->place.object || *guess == USE_LIMIT))
            rest = use;
    }
    bool fits = count < room_for_uses(contention, line);
    if (!fits && rest)
        return rest;
    contention->use_count++;
    arrput(line->uses, ((struct line_use){fits ? culprit->thread : 0, culprit->code, culprit->place.object,
                                          .line_offset = address - culprit->place.start}));
    return &arrlast(line->uses);
}

/* Keeps the line coherent byte by byte. Returns whether the core needed bytes that another had written. */
static bool needs_transfer(struct contended_line *line, uint32_t core, uint64_t mask, bool writes) {
    bool is_known = false, needed = false;
    for (struct stale_bytes *stale = line->stale; stale < line->stale + arrlenu(line->stale); stale++) {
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

void contention_add(struct contention *contention, const struct outcome *outcome, uint64_t number,
                    const struct culprit *culprit) {
    uint64_t address = request_address(outcome->part) >> contention->line_bits << contention->line_bits;
    if (number > arrlenu(contention->lines)) {
        arrput(contention->lines, (struct contended_line){.address = address});
        arrsetcap(arrlast(contention->lines).stale, 2);
    }
    struct contended_line *line = &contention->lines[number - 1];
    struct line_use *use = use_by(contention, line, culprit, address);
    uint64_t mask = line_mask(outcome->part, contention->line_bits);
    bool writes = request_kind(outcome->part) == REQUEST_WRITE;
    bool reads = !writes || request_reads(outcome->part);
    line->misses += is_sharing(outcome->cause);
    use->reads += reads;
    use->writes += writes;
    use->read_mask |= reads ? mask : 0;
    use->write_mask |= writes ? mask : 0;
    use->true_misses += outcome->cause == CAUSE_TRUE_SHARING;
    use->false_misses += outcome->cause == CAUSE_FALSE_SHARING;
    use->transfers +=
        needs_transfer(line, culprit->core, mask, writes) || outcome->cause == CAUSE_TRUE_SHARING;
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
}

static int descending(uint64_t one, uint64_t other) {
    return (one < other) - (one > other);
}

static int compare_uses(const void *left, const void *right) {
    const struct line_use *one = left, *other = right;
    int order = descending(one->true_misses + one->false_misses, other->true_misses + other->false_misses);
    order = order ? order : descending(one->reads + one->writes, other->reads + other->writes);
    return order ? order : descending(other->thread, one->thread);
}

static int compare_findings(const void *left, const void *right) {
    const struct finding *one = left, *other = right;
    int order = descending(one->true_misses + one->false_misses, other->true_misses + other->false_misses);
    return order ? order : descending(other->address, one->address);
}

static uint64_t bytes_of(const struct line_use *uses, object_handle object) {
    uint64_t mask = 0;
    for (size_t i = 0; i < arrlenu(uses); i++)
        if (uses[i].object == object)
            mask |= uses[i].read_mask | uses[i].write_mask;
    return mask;
}

static bool has_object(const struct finding *finding, object_handle object) {
    for (size_t i = 0; i < arrlenu(finding->objects); i++)
        if (finding->objects[i] == object)
            return true;
    return false;
}

/* Objects that used the same bytes cannot have been there together, so they go to different findings. Takes
 * the worst use's object and those that fit beside it out of `*uses`. */
static struct finding take_finding(struct line_use **uses, uint64_t address) {
    struct finding finding = {.address = address};
    struct line_use *others = NULL;
    uint64_t taken = 0, transfers = 0;
    for (struct line_use *use = *uses; use < *uses + arrlenu(*uses); use++) {
        if (!has_object(&finding, use->object)) {
            uint64_t bytes = bytes_of(*uses, use->object);
            if (bytes & taken) {
                arrput(others, *use);
                continue;
            }
            taken |= bytes;
            arrput(finding.objects, use->object);
        }
        arrput(finding.uses, *use);
        finding.true_misses += use->true_misses;
        finding.false_misses += use->false_misses;
        transfers += use->transfers;
    }
    uint64_t misses = finding.true_misses + finding.false_misses;
    finding.misses_if_padded = transfers < misses ? transfers : misses;
    arrfree(*uses);
    *uses = others;
    return finding;
}

static void finding_free(struct finding *finding) {
    arrfree(finding->uses);
    arrfree(finding->objects);
}

struct finding *contention_findings(const struct contention *contention) {
    struct finding *findings = NULL;
    for (size_t i = 0; i < arrlenu(contention->lines); i++) {
        const struct contended_line *line = &contention->lines[i];
        struct line_use *uses = NULL;
        for (size_t j = 0; j < arrlenu(line->uses); j++)
            arrput(uses, line->uses[j]);
        if (uses)
            qsort(uses, arrlenu(uses), sizeof *uses, compare_uses);
        while (uses) {
            struct finding finding = take_finding(&uses, line->address);
            if (finding.true_misses + finding.false_misses)
                arrput(findings, finding);
            else
                finding_free(&finding);
        }
    }
    if (findings)
        qsort(findings, arrlenu(findings), sizeof *findings, compare_findings);
    return findings;
}

void findings_free(struct finding *findings) {
    for (size_t i = 0; i < arrlenu(findings); i++)
        finding_free(&findings[i]);
    arrfree(findings);
}
