/* The results for contended data: who used which bytes, and what to change. */
#include "output/cache/results.h"

#include "analysis/cache/remedies.h"
#include "base/arrays.h"
#include "base/memory.h"
#include "base/terminal.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { USES_LISTED = 64, THREADS_LISTED = 256, OBJECTS_NAMED = 8 };

/* Pairs of first and last byte. */
static json_t *ranges_json(uint64_t mask, uint32_t line_size) {
    json_int_t grain = mask_grain(line_size);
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

static void add_thread_use(json_t *object, const struct simulation *simulation, const struct line_use *use) {
    uint32_t line_size = simulation->options.geometries[0].line_size;
    put_count(object, "tid", simulation->attribution.threads[use->thread].tid);
    put_count(object, "reads", use->reads);
    put_count(object, "writes", use->writes);
    put_value(object, "bytes_read", ranges_json(use->read_mask, line_size));
    put_value(object, "bytes_written", ranges_json(use->write_mask, line_size));
    put_count(object, "coherence_misses", use_misses(use));
}

static void add_use(json_t *object, const struct simulation *simulation, const struct line_use *use) {
    put_text(object, "part",
             name_of_part(simulation->names, use, simulation->options.geometries[0].line_size));
    put_frame(object, names_describe_code(simulation->names, use->code)->frames, "line");
    add_thread_use(object, simulation, use);
}

static json_t *threads_json(const struct simulation *simulation, const struct finding *finding) {
    json_t *list = json_array();
    struct line_use *threads = finding_threads(finding, THREADS_LISTED);
    for (size_t i = 0; i < arrlenu(threads); i++)
        add_thread_use(append_object(list), simulation, &threads[i]);
    arrfree(threads);
    return list;
}

static void put_owned(json_t *object, const char *key, char *text) {
    put_text(object, key, text);
    free(text);
}

static char *object_list(struct names *names, const struct finding *finding) {
    object_handle *objects = finding_objects(finding);
    char *list = format_text("%s", names_describe_object(names, objects[0])->name);
    for (size_t i = 1; i < arrlenu(objects) && i < OBJECTS_NAMED; i++) {
        char *longer = format_text("%s, %s", list, names_describe_object(names, objects[i])->name);
        free(list);
        list = longer;
    }
    arrfree(objects);
    return list;
}

static json_t *finding_json(const struct simulation *simulation, const struct finding *finding) {
    const struct object_name *worst = names_describe_object(simulation->names, finding->lines->object);
    uint64_t omitted;
    struct line_use *uses = finding_uses(finding, simulation->names, USES_LISTED, &omitted);
    struct remedy remedy =
        remedy_for(finding, uses, simulation->names, simulation->options.geometries[0].line_size);
    json_t *object = json_object();
    put_text(object, "kind", finding->is_false ? "false" : "true");
    put_owned(object, "object", object_list(simulation->names, finding));
    put_text(object, "library", remedy.library);
    put_value(object, "line", json_address(finding->lines->address));
    put_count(object, "lines", finding->line_count);
    put_count(object, "coherence_misses", sharing_misses_of(&finding->counts));
    put_count(object, "true_sharing_misses", finding->counts.true_misses);
    put_count(object, "false_sharing_misses", finding->counts.false_misses);
    put_count(object, "misses_if_padded", finding->counts.misses_if_padded);
    put_value(object, "declared",
              worst->file
                  ? json_pack("{so so}", "file", json_text(worst->file), "line", json_count(worst->line))
                  : json_null());
    put_owned(object, "remedy", remedy.text);
    json_t *list = put_value(object, "uses", json_array());
    for (size_t i = 0; i < arrlenu(uses); i++)
        add_use(append_object(list), simulation, &uses[i]);
    put_count(object, "uses_omitted", omitted);
    put_value(object, "threads", threads_json(simulation, finding));
    arrfree(uses);
    return object;
}

/* The user may give the whole name, a part of the variable, or the function that allocates. */
static bool is_called(const char *name, const char *wanted) {
    size_t length = strlen(name);
    const char *from = strstr(name, " from ");
    return (strncmp(name, wanted, length) == 0 && strchr(".[", wanted[length])) ||
           (from && strcmp(from + strlen(" from "), wanted) == 0);
}

static bool holds_object(struct names *names, const struct line_finding *line, const char *wanted) {
    for (size_t i = 0; i < line->use_count; i++)
        if (is_called(names_describe_object(names, line->uses[i].object)->name, wanted))
            return true;
    return false;
}

static void add_padding(json_t *results, struct names *names, const struct line_finding *all,
                        const char *wanted) {
    uint64_t lines = 0, before = 0, after = 0;
    for (size_t i = 0; i < arrlenu(all); i++) {
        if (holds_object(names, &all[i], wanted)) {
            lines++;
            before += sharing_misses_of(&all[i].counts);
            after += all[i].counts.misses_if_padded;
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

bool is_own_false_sharing(const json_t *finding) {
    return strcmp(text_at(finding, "kind"), "false") == 0 && !*text_at(finding, "library") &&
           count_at(finding, "coherence_misses") >= NOTABLE_MISSES;
}

void add_sharing(json_t *results, struct simulation *simulation, const char **padded, size_t limit) {
    struct findings findings = findings_of(&simulation->attribution.contention);
    json_t *list = put_value(results, "sharing", json_array());
    uint64_t found = 0;
    for (const struct finding *each = findings.all; each != array_end(findings.all); each++) {
        bool fits = json_array_size(list) < limit;
        if (!fits && (!each->is_false || sharing_misses_of(&each->counts) < NOTABLE_MISSES))
            continue;
        json_t *finding = finding_json(simulation, each);
        /* The worst of those that trip the gate is always listed. */
        if (fits || (!found && is_own_false_sharing(finding)))
            json_array_append(list, finding);
        found += is_own_false_sharing(finding) ? count_at(finding, "coherence_misses") : 0;
        json_decref(finding);
    }
    put_count(results, "false_sharing_found", found);
    put_value(results, "sharing_leads",
              json_boolean(findings.all && costs_most(simulation, sharing_misses_of(&findings.all->counts))));
    put_count(put_value(results, "omitted", json_object()), "sharing",
              arrlenu(findings.all) - json_array_size(list));
    put_value(results, "what_if_padded", json_array());
    for (size_t i = 0; i < arrlenu(padded); i++)
        add_padding(results, simulation->names, findings.lines, padded[i]);
    findings_free(&findings);
}
