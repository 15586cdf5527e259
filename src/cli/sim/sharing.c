/* The results for contended lines: who used which bytes, and what to change. */
#include "cli/sim/results.h"

#include "base/memory.h"
#include "cli/terminal.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { USES_LISTED = 64 };

static uint64_t misses_of(const struct finding *finding) {
    return finding->true_misses + finding->false_misses;
}

/* Cores that all use the same few fields, as of a mutex, mostly miss on one after another was written. */
static bool is_false(const struct finding *finding) {
    return finding->false_misses > finding->true_misses &&
           5 * finding->misses_if_padded < 4 * misses_of(finding);
}

/* The bytes that a bit of a mask stands for. */
static uint32_t grain_of(uint32_t line_size) {
    return line_size > 64 ? line_size / 64 : 1;
}

/* Pairs of first and last byte. */
static json_t *ranges_json(uint64_t mask, uint32_t line_size) {
    json_int_t grain = grain_of(line_size);
    json_t *ranges = json_array();
    while (mask) {
        int first = __builtin_ctzll(mask);
        uint64_t past = mask + (mask & -mask);
        int end = past ? __builtin_ctzll(past) : 64;
        json_array_append_new(ranges, json_pack("[II]", first * grain, end * grain - 1));
        mask &= past;
    }
    return ranges;
}

static const char *part_name(struct names *names, const struct line_use *use, uint32_t line_size) {
    uint64_t mask = use->read_mask | use->write_mask, grain = grain_of(line_size);
    uint64_t first = (uint64_t)__builtin_ctzll(mask), end = 64 - (uint64_t)__builtin_clzll(mask);
    uint64_t offset = use->line_offset + first * grain;
    return names_describe_part(names, use->object, (int64_t)offset < 0 ? 0 : offset, (end - first) * grain);
}

static void add_use(json_t *object, const struct simulation *simulation, const struct line_use *use) {
    uint32_t line_size = simulation->options.geometries[0].line_size;
    put_count(object, "tid", simulation->blame.threads[use->thread].tid);
    put_text(object, "part", part_name(simulation->names, use, line_size));
    put_frame(object, names_describe_code(simulation->names, use->code)->frames, "line");
    put_count(object, "reads", use->reads);
    put_count(object, "writes", use->writes);
    put_value(object, "bytes_read", ranges_json(use->read_mask, line_size));
    put_value(object, "bytes_written", ranges_json(use->write_mask, line_size));
    put_count(object, "coherence_misses", use->true_misses + use->false_misses);
}

static bool is_same_use(struct names *names, const struct line_use *one, const struct line_use *other) {
    if (one->thread != other->thread || one->object != other->object ||
        (one->read_mask | one->write_mask) != (other->read_mask | other->write_mask))
        return false;
    const struct source_frame *frame = names_describe_code(names, one->code)->frames;
    const struct source_frame *other_frame = names_describe_code(names, other->code)->frames;
    return frame->function == other_frame->function && frame->file == other_frame->file &&
           frame->line == other_frame->line;
}

/* An increment is a load and a store, but one row. */
static void add_uses(json_t *object, const struct simulation *simulation, const struct finding *finding) {
    struct line_use merged[USES_LISTED];
    size_t count = 0, omitted = 0;
    for (const struct line_use *use = finding->uses; use < finding->uses + arrlenu(finding->uses); use++) {
        struct line_use *sum = merged;
        while (sum < merged + count && !is_same_use(simulation->names, sum, use))
            sum++;
        if (!use->thread || sum == merged + USES_LISTED) {
            omitted++;
        } else if (sum == merged + count) {
            merged[count++] = *use;
        } else {
            sum->reads += use->reads;
            sum->writes += use->writes;
            sum->read_mask |= use->read_mask;
            sum->write_mask |= use->write_mask;
            sum->true_misses += use->true_misses;
            sum->false_misses += use->false_misses;
        }
    }
    json_t *uses = put_value(object, "uses", json_array());
    for (size_t i = 0; i < count; i++)
        add_use(append_object(uses), simulation, &merged[i]);
    put_count(object, "uses_omitted", omitted);
}

/* Whether nobody writes the bytes of the worst use. */
static bool is_only_read(const struct finding *finding) {
    for (size_t i = 0; i < arrlenu(finding->uses); i++)
        if (finding->uses[i].write_mask & (finding->uses->read_mask | finding->uses->write_mask))
            return false;
    return true;
}

static char *remedy_for(const struct simulation *simulation, const struct finding *finding) {
    uint32_t size = simulation->options.geometries[0].line_size;
    bool is_heap = names_describe_object(simulation->names, finding->objects[0])->kind == OBJECT_HEAP;
    if (!is_false(finding))
        return format_text(
            "Padding will not help: keep a copy per thread and combine them, or write less often.");
    const char *worst = part_name(simulation->names, finding->uses, size);
    /* A bare offset may lie in a lock or the like, which cannot be taken apart. */
    if (is_only_read(finding) && !strchr(worst, '+'))
        return format_text("Move %s, which is only read, off the %u-byte line of the data that is written.",
                           worst, size);
    if (is_heap)
        return format_text(
            "Give each thread's data its own line: pad it to %u bytes, from aligned_alloc(%u, ...).", size,
            size);
    if (arrlenu(finding->objects) > 1)
        return format_text("Give these variables lines of their own: declare each alignas(%u).", size);
    return format_text("Give each thread's field or element its own line: declare it alignas(%u).", size);
}

static void put_owned(json_t *object, const char *key, char *text) {
    put_text(object, key, text);
    free(text);
}

static char *object_list(struct names *names, const struct finding *finding) {
    char *list = format_text("%s", names_describe_object(names, finding->objects[0])->name);
    for (size_t i = 1; i < arrlenu(finding->objects); i++) {
        char *longer = format_text("%s, %s", list, names_describe_object(names, finding->objects[i])->name);
        free(list);
        list = longer;
    }
    return list;
}

static void add_finding(json_t *object, const struct simulation *simulation, const struct finding *finding) {
    const struct object_name *worst = names_describe_object(simulation->names, finding->objects[0]);
    put_text(object, "kind", is_false(finding) ? "false" : "true");
    put_owned(object, "object", object_list(simulation->names, finding));
    put_value(object, "line", json_address(finding->address));
    put_count(object, "coherence_misses", misses_of(finding));
    put_count(object, "true_sharing_misses", finding->true_misses);
    put_count(object, "false_sharing_misses", finding->false_misses);
    put_count(object, "misses_if_padded", finding->misses_if_padded);
    put_value(object, "declared",
              worst->file
                  ? json_pack("{so so}", "file", json_text(worst->file), "line", json_count(worst->line))
                  : json_null());
    put_owned(object, "remedy", remedy_for(simulation, finding));
    add_uses(object, simulation, finding);
}

/* The user may give the whole name, a part of the variable, or the function that allocates. */
static bool is_called(const char *name, const char *wanted) {
    size_t length = strlen(name);
    const char *from = strstr(name, " from ");
    return (strncmp(name, wanted, length) == 0 && strchr(".[", wanted[length])) ||
           (from && strcmp(from + strlen(" from "), wanted) == 0);
}

static bool holds_object(struct names *names, const struct finding *finding, const char *wanted) {
    for (size_t i = 0; i < arrlenu(finding->objects); i++)
        if (is_called(names_describe_object(names, finding->objects[i])->name, wanted))
            return true;
    return false;
}

static void add_padding(json_t *results, struct names *names, const struct finding *findings,
                        const char *wanted) {
    uint64_t lines = 0, before = 0, after = 0;
    for (size_t i = 0; i < arrlenu(findings); i++) {
        if (holds_object(names, &findings[i], wanted)) {
            lines++;
            before += misses_of(&findings[i]);
            after += findings[i].misses_if_padded;
        }
    }
    if (!lines)
        say("no contended line holds '%s', so padding changes nothing; name a variable or an allocating "
            "function",
            wanted);
    json_t *object = append_object(json_object_get(results, "what_if_padded"));
    put_text(object, "object", wanted);
    put_count(object, "lines", lines);
    put_count(object, "misses_before", before);
    put_count(object, "misses_after", after);
    put_count(object, "coherence_misses", count_at(results, "coherence_misses") - (before - after));
}

void add_sharing(json_t *results, const struct simulation *simulation, const char **padded, size_t limit) {
    struct finding *findings = contention_findings(&simulation->blame.contention);
    json_t *list = put_value(results, "sharing", json_array());
    for (size_t i = 0; i < arrlenu(findings) && i < limit; i++)
        add_finding(append_object(list), simulation, &findings[i]);
    put_count(put_value(results, "omitted", json_object()), "sharing",
              arrlenu(findings) - json_array_size(list));
    put_value(results, "what_if_padded", json_array());
    for (size_t i = 0; i < arrlenu(padded); i++)
        add_padding(results, simulation->names, findings, padded[i]);
    findings_free(findings);
}
