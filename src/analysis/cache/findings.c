#include "analysis/cache/findings.h"

#include "base/arrays.h"
#include "base/int_map.h"

#include <stb_ds.h>
#include <stdlib.h>

enum {
    NEIGHBOUR_SETS = 8, /* of a line, that an object is tried beside */
    MINOR_SHARE = 100,  /* what has less than one in so many of the misses is only noise */
    NAMED_USES = 4096,  /* how many of a finding's worst uses are looked up in the source */
};

static int descending(uint64_t one, uint64_t other) {
    return (one < other) - (one > other);
}

static void sort(void *array, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count)
        qsort(array, count, size, compare);
}

#define sort_array(array, compare) sort(array, arrlenu(array), sizeof *(array), compare)

/* Cores that all use the same few fields, as of a mutex, mostly miss on one after another was written. */
static bool is_false(const struct sharing_counts *counts) {
    return counts->false_misses > counts->true_misses &&
           5 * counts->misses_if_padded < 4 * sharing_misses_of(counts);
}

static void counts_add(struct sharing_counts *sum, const struct sharing_counts *more) {
    sum->true_misses += more->true_misses;
    sum->false_misses += more->false_misses;
    sum->misses_if_padded += more->misses_if_padded;
}

/* ---- From uses to lines ---- */

/* An object's part of a line. */
struct line_object {
    object_handle key;
    uint64_t mask, misses;
    size_t set;
};

static int compare_line_objects(const void *left, const void *right) {
    const struct line_object *one = left, *other = right;
    return descending(one->misses, other->misses) ?: descending(other->key, one->key);
}

/* Objects that used the same bytes cannot have been there together. Puts each with the worst that it fits
 * beside, and returns the worst object of each set. `*by_object` becomes an stb_ds hash map. */
static object_handle *form_sets(const struct line_use *uses, struct line_object **by_object) {
    for (const struct line_use *use = uses; use != array_end(uses); use++) {
        if (hmgeti(*by_object, use->object) < 0)
            hmputs(*by_object, (struct line_object){use->object});
        struct line_object *line_object = hmgetp(*by_object, use->object);
        line_object->mask |= use->read_mask | use->write_mask;
        line_object->misses += use_misses(use);
    }
    struct line_object *ranked = NULL;
    object_handle *leaders = NULL;
    uint64_t taken[NEIGHBOUR_SETS] = {0};
    for (size_t i = 0; i < hmlenu(*by_object); i++)
        arrput(ranked, (*by_object)[i]);
    sort_array(ranked, compare_line_objects);
    for (const struct line_object *each = ranked; each != array_end(ranked); each++) {
        size_t set = 0;
        while (set < NEIGHBOUR_SETS && taken[set] & each->mask)
            set++;
        if (set < NEIGHBOUR_SETS)
            taken[set] |= each->mask;
        else
            set = arrlenu(leaders);
        if (set == arrlenu(leaders))
            arrput(leaders, each->key);
        hmgetp(*by_object, each->key)->set = set;
    }
    arrfree(ranked);
    return leaders;
}

static int compare_sets(const void *left, const void *right, void *by_object) {
    const struct line_use *one = left, *other = right;
    struct line_object **map = by_object;
    size_t set = hmgetp(*map, one->object)->set;
    return descending(hmgetp(*map, other->object)->set, set);
}

static void add_line(struct line_finding **lines, struct line_finding line) {
    uint64_t transfers = 0;
    for (const struct line_use *use = line.uses; use < line.uses + line.use_count; use++) {
        line.counts.true_misses += use->true_misses;
        line.counts.false_misses += use->false_misses;
        transfers += use->transfers;
    }
    uint64_t misses = sharing_misses_of(&line.counts);
    line.counts.misses_if_padded = transfers < misses ? transfers : misses;
    line.is_false = is_false(&line.counts);
    if (misses)
        arrput(*lines, line);
}

static void split_line(struct line_finding **lines, struct contended_line *line) {
    struct line_use *uses = line->uses;
    size_t count = arrlenu(uses), same = 0;
    while (same < count && uses[same].object == uses[0].object)
        same++;
    if (same == count)
        return add_line(lines, (struct line_finding){line->address, .object = count ? uses->object : 0,
                                                     .uses = uses, count});
    struct line_object *by_object = NULL;
    object_handle *leaders = form_sets(uses, &by_object);
    qsort_r(uses, count, sizeof *uses, compare_sets, &by_object);
    for (size_t first = 0, end = 0, set = 0; first < count; first = end, set++) {
        while (end < count && hmgetp(by_object, uses[end].object)->set == set)
            end++;
        add_line(lines, (struct line_finding){line->address, .object = leaders[set], .uses = uses + first,
                                              end - first});
    }
    arrfree(leaders);
    hmfree(by_object);
}

/* ---- From lines to objects ---- */

static int compare_by_misses(const void *left, const void *right) {
    const struct line_finding *one = left, *other = right;
    return descending(sharing_misses_of(&one->counts), sharing_misses_of(&other->counts))
               ?: descending(other->address, one->address) ?: descending(other->object, one->object);
}

static int compare_by_object(const void *left, const void *right) {
    const struct line_finding *one = left, *other = right;
    return descending(one->object, other->object) ?: descending(one->is_false, other->is_false);
}

static int compare_findings(const void *left, const void *right) {
    const struct finding *one = left, *other = right;
    return descending(sharing_misses_of(&one->counts), sharing_misses_of(&other->counts))
               ?: compare_by_misses(one->lines, other->lines);
}

static struct finding finding_over(struct line_finding *lines, size_t count) {
    struct finding finding = {.lines = lines, count};
    for (size_t i = 0; i < count; i++)
        counts_add(&finding.counts, &lines[i].counts);
    finding.is_false = is_false(&finding.counts);
    sort(lines, count, sizeof *lines, compare_by_misses);
    return finding;
}

/* Its false lines come first. */
static void add_object(struct finding **findings, struct line_finding *lines, size_t count) {
    size_t false_count = 0;
    while (false_count < count && lines[false_count].is_false)
        false_count++;
    struct finding parts[] = {finding_over(lines, false_count),
                              finding_over(lines + false_count, count - false_count)};
    uint64_t one = sharing_misses_of(&parts[0].counts), other = sharing_misses_of(&parts[1].counts);
    uint64_t fewer = one < other ? one : other;
    if (fewer < NOTABLE_MISSES || fewer < (one + other) / MINOR_SHARE) {
        parts[0] = finding_over(lines, count);
        parts[0].is_false = one > other;
        arrput(*findings, parts[0]);
        return;
    }
    parts[1].is_false = false;
    arrput(*findings, parts[0]);
    arrput(*findings, parts[1]);
}

struct findings findings_of(struct contention *contention) {
    struct findings findings = {0};
    for (size_t i = 0; i < arrlenu(contention->lines); i++)
        split_line(&findings.lines, &contention->lines[i]);
    sort_array(findings.lines, compare_by_object);
    for (size_t first = 0, end = 0; first < arrlenu(findings.lines); first = end) {
        while (end < arrlenu(findings.lines) && findings.lines[end].object == findings.lines[first].object)
            end++;
        add_object(&findings.all, findings.lines + first, end - first);
    }
    sort_array(findings.all, compare_findings);
    return findings;
}

void findings_free(struct findings *findings) {
    arrfree(findings->all);
    arrfree(findings->lines);
}

/* ---- A finding's details ---- */

static int compare_uses(const void *left, const void *right) {
    const struct line_use *one = left, *other = right;
    return descending(use_misses(one), use_misses(other))
               ?: descending(one->reads + one->writes, other->reads + other->writes)
               ?: descending(other->thread, one->thread)
               ?: descending(other->read_mask | other->write_mask, one->read_mask | one->write_mask);
}

struct use_key {
    uint64_t thread, object, mask, code;
    const char *function, *file;
};

/* Keeps the order in which they first come. With `names`, an increment's load and store become one. */
static struct line_use *merge_uses(const struct line_use *uses, size_t count, struct names *names) {
    struct line_use *merged = NULL;
    struct {
        struct use_key key;
        size_t value;
    } *indices = NULL;
    for (const struct line_use *use = uses; use < uses + count; use++) {
        const struct source_frame *frame = names ? names_describe_code(names, use->code)->frames : NULL;
        struct use_key key = {use->thread,
                              use->object,
                              use->read_mask | use->write_mask,
                              frame ? frame->line : use->code,
                              frame ? frame->function : NULL,
                              frame ? frame->file : NULL};
        ptrdiff_t at = hmgeti(indices, key);
        if (at >= 0) {
            use_add(&merged[indices[at].value], use);
        } else {
            hmput(indices, key, arrlenu(merged));
            arrput(merged, *use);
        }
    }
    hmfree(indices);
    sort_array(merged, compare_uses);
    return merged;
}

static void move_to(struct line_use *uses, size_t from, size_t to) {
    struct line_use moved = uses[from];
    for (; from > to; from--)
        uses[from] = uses[from - 1];
    uses[to] = moved;
}

static bool has_thread(const struct line_use *uses, size_t count, uint32_t thread) {
    for (size_t i = 0; i < count; i++)
        if (uses[i].thread == thread)
            return true;
    return false;
}

static void put_in_order(struct line_use *uses, size_t limit) {
    size_t writer = 0, placed = 1;
    for (size_t i = 0; i < arrlenu(uses); i++)
        writer = uses[i].writes > uses[writer].writes ? i : writer;
    if (!uses)
        return;
    uint64_t worst = use_misses(uses);
    move_to(uses, writer, 0);
    for (size_t i = 1; i < arrlenu(uses) && placed < limit && use_misses(&uses[i]) >= worst / MINOR_SHARE;
         i++)
        if (!has_thread(uses, placed, uses[i].thread))
            move_to(uses, i, placed++);
}

struct line_use *finding_uses(const struct finding *finding, struct names *names, size_t limit,
                              uint64_t *omitted) {
    struct line_use *all = NULL;
    *omitted = 0;
    for (const struct line_finding *line = finding->lines; line < finding->lines + finding->line_count;
         line++) {
        for (const struct line_use *use = line->uses; use < line->uses + line->use_count; use++) {
            if (use->code)
                arrput(all, *use);
            *omitted += !use->code;
        }
    }
    struct line_use *by_code = merge_uses(all, arrlenu(all), NULL);
    size_t named = arrlenu(by_code) < NAMED_USES ? arrlenu(by_code) : NAMED_USES;
    struct line_use *uses = merge_uses(by_code, named, names);
    put_in_order(uses, limit);
    *omitted += arrlenu(by_code) - named;
    if (arrlenu(uses) > limit) {
        *omitted += arrlenu(uses) - limit;
        arrsetlen(uses, limit);
    }
    arrfree(all);
    arrfree(by_code);
    return uses;
}

struct line_use *finding_threads(const struct finding *finding, size_t limit) {
    struct line_use *threads = NULL, others = {0};
    struct int_map numbers = {0};
    for (const struct line_finding *line = finding->lines; line < finding->lines + finding->line_count;
         line++) {
        for (const struct line_use *use = line->uses; use < line->uses + line->use_count; use++) {
            if (use->thread && !int_map_get(&numbers, use->thread)) {
                arrput(threads, ((struct line_use){use->thread}));
                int_map_put(&numbers, use->thread, arrlenu(threads));
            }
            use_add(threads && use->thread ? &threads[int_map_get(&numbers, use->thread) - 1] : &others, use);
        }
    }
    int_map_free(&numbers);
    sort_array(threads, compare_uses);
    for (; arrlenu(threads) > limit; arrsetlen(threads, arrlenu(threads) - 1))
        use_add(&others, &arrlast(threads));
    if (others.reads || others.writes)
        arrput(threads, others);
    return threads;
}

object_handle *finding_objects(const struct finding *finding) {
    struct line_object *by_object = NULL;
    for (const struct line_finding *line = finding->lines; line < finding->lines + finding->line_count;
         line++) {
        for (const struct line_use *use = line->uses; use < line->uses + line->use_count; use++) {
            if (hmgeti(by_object, use->object) < 0)
                hmputs(by_object, (struct line_object){use->object});
            /* One that is written makes others miss. */
            hmgetp(by_object, use->object)->misses += use_misses(use) + use->writes;
        }
    }
    object_handle *objects = NULL;
    arrput(objects, finding->lines->object);
    sort(by_object, hmlenu(by_object), sizeof *by_object, compare_line_objects);
    for (size_t i = 0; i < hmlenu(by_object); i++)
        if (by_object[i].key != objects[0] &&
            by_object[i].misses > sharing_misses_of(&finding->counts) / MINOR_SHARE)
            arrput(objects, by_object[i].key);
    hmfree(by_object);
    return objects;
}
