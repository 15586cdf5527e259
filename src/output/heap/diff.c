/* Compares two heap profiles. Sites are matched by function and file name, since an edit moves lines. */
#include "output/heap/profile.h"

#include "base/memory.h"
#include "base/terminal.h"

#include <stdlib.h>
#include <string.h>

static const char *const measures[] = {"allocations", "bytes", "peak_bytes", "leaked_bytes"};

static json_int_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool heap_json_is_valid(const json_t *profile) {
    return json_is_array(json_object_get(profile, "sites")) &&
           json_is_integer(json_object_get(profile, "peak_bytes"));
}

static void add_measures(json_t *change, const json_t *counts, bool is_before) {
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        uint64_t sum = (uint64_t)number_at(change, measures[i]),
                 count = (uint64_t)number_at(counts, measures[i]);
        json_object_set_new(change, measures[i],
                            json_integer((json_int_t)(is_before ? sum - count : sum + count)));
    }
}

static void add_sites(json_t *changes, const json_t *profile, bool is_before) {
    const json_t *sites = json_object_get(profile, "sites");
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        const char *kind = text_at(site, "kind"), *function = text_at(site, "function");
        char *key = format_text("%s %s %s", kind, function, basename(text_at(site, "file")));
        if (!json_object_get(changes, key))
            json_object_set_new(changes, key,
                                json_pack("{ss ss sO? sI}", "kind", kind, "function", function, "file",
                                          json_object_get(site, "file"), "line", number_at(site, "line")));
        add_measures(json_object_get(changes, key), site, is_before);
        free(key);
    }
}

static uint64_t magnitude(json_int_t change) {
    return change < 0 ? -(uint64_t)change : (uint64_t)change;
}

static int compare_changes(const void *left, const void *right) {
    static const char *const order[] = {"bytes", "allocations", "leaked_bytes", "peak_bytes"};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        uint64_t a = magnitude(number_at(*(json_t *const *)left, order[i]));
        uint64_t b = magnitude(number_at(*(json_t *const *)right, order[i]));
        if (a != b)
            return a > b ? -1 : 1;
    }
    return 0;
}

json_t *heap_diff(const json_t *before, const json_t *after) {
    json_t *changes = json_object(), *diff = json_object(), *sites = json_array(), *nothing = NULL;
    add_measures(diff, after, false);
    add_measures(diff, before, true);
    add_sites(changes, after, false);
    add_sites(changes, before, true);
    json_t **sorted = allocate(json_object_size(changes), sizeof *sorted);
    size_t count = 0;
    for (void *at = json_object_iter(changes); at; at = json_object_iter_next(changes, at))
        sorted[count++] = json_object_iter_value(at);
    qsort(sorted, count, sizeof *sorted, compare_changes);
    for (size_t i = 0; i < count && compare_changes(&sorted[i], &nothing) != 0; i++)
        json_array_append(sites, sorted[i]);
    json_object_set_new(diff, "sites", sites);
    free(sorted);
    json_decref(changes);
    return diff;
}

static void put_measures(const json_t *change, FILE *out) {
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        json_int_t amount = number_at(change, measures[i]);
        char *text = format_text("%s%s",
                                 amount < 0 ? "-"
                                 : amount   ? "+"
                                            : "",
                                 (i && amount ? in_bytes : grouped)(magnitude(amount)).text);
        fprintf(out, "%12s ", text);
        free(text);
    }
}

void heap_print_diff(const json_t *diff, size_t top, FILE *out) {
    const json_t *sites = json_object_get(diff, "sites");
    fprintf(out, "%12s %12s %12s %12s  Change since the earlier run\n", "Allocations", "Bytes", "Peak",
            "Leaked");
    put_measures(diff, out);
    fputs(" in all\n", out);
    for (size_t i = 0; i < json_array_size(sites) && i < top; i++) {
        const json_t *site = json_array_get(sites, i);
        char *place =
            heap_place_text(text_at(site, "function"), json_string_value(json_object_get(site, "file")),
                            (uint64_t)number_at(site, "line"));
        put_measures(site, out);
        fprintf(out, " %s%s\n", place, strcmp(text_at(site, "kind"), "mapping") == 0 ? " [mappings]" : "");
        free(place);
    }
    if (json_array_size(sites) > top)
        fprintf(out, "%s more sites changed.\n", grouped(json_array_size(sites) - top).text);
}
