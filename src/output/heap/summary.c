/* A heap profile for the terminal: the totals, then the worst sites by each measure. */
#include "output/heap/profile.h"

#include "base/memory.h"
#include "base/terminal.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { CALLERS_SHOWN = 3, LINKS_SHOWN = 3, NAME_WIDTH = 100 };
enum { BLOCKS = 1 << BLOCK_HEAP | 1 << BLOCK_POOL, MAPPINGS = 1 << BLOCK_MAPPING };

struct table {
    const char *title;
    unsigned kinds;
    enum heap_count rank, blocks, bytes; /* it is sorted by the first, which is one of the others */
};

static const struct table tables[] = {
    {"Most allocations", BLOCKS, COUNT_ALLOCATIONS, COUNT_ALLOCATIONS, COUNT_BYTES},
    {"Reallocations", BLOCKS, COUNT_REALLOCATIONS, COUNT_REALLOCATIONS, COUNT_REALLOCATED_BYTES},
    {"Frees", BLOCKS, COUNT_FREES_MADE, COUNT_FREES_MADE, COUNT_BYTES_RELEASED},
    {"At the peak", BLOCKS, COUNT_PEAK_BYTES, COUNT_PEAK_BLOCKS, COUNT_PEAK_BYTES},
    {"Leaked (not freed at the end)", BLOCKS, COUNT_LEAKED_BYTES, COUNT_LEAKED_BLOCKS, COUNT_LEAKED_BYTES},
    {"Never read", BLOCKS, COUNT_UNREAD_BYTES, COUNT_UNREAD_BLOCKS, COUNT_UNREAD_BYTES},
    {"Mappings", MAPPINGS, COUNT_BYTES, COUNT_ALLOCATIONS, COUNT_BYTES},
};

static char *short_name(const char *function) {
    bool is_long = strlen(function) > NAME_WIDTH;
    return format_text("%.*s%s", NAME_WIDTH, function, is_long ? "..." : "");
}

char *heap_place_text(const char *function, const char *file, uint64_t line) {
    char *name = short_name(function);
    char *text = file && !strstr(function, file)
                     ? format_text("%s (%s:%" PRIu64 ")", name, basename(file), line)
                     : format_text("%s", name);
    char *safe = safe_text(text);
    free(name);
    free(text);
    return safe;
}

static void put_place(const struct source_frame *frame, FILE *out) {
    char *text = heap_place_text(frame->function, frame->file, frame->line);
    fputs(text, out);
    free(text);
}

/* By symbol alone, since reading DWARF for every caller would take longer than many runs. */
static void put_callers(struct names *names, stack_handle stack, struct call_site site, FILE *out) {
    bool is_past_site = false;
    const char *last = site.frame->function;
    for (int shown = 0; stack && strcmp(last, "main") != 0; stack = names_stack_callers(names, stack)) {
        code_handle code = names_stack_top(names, stack);
        is_past_site = is_past_site || names_describe_code(names, code) == site.code;
        const char *function = names_function(names, code);
        if (!is_past_site || function == last ||
            names_is_wrapper(names, &(struct source_frame){.function = function}))
            continue;
        if (shown == CALLERS_SHOWN) {
            fputs(" < ...", out);
            return;
        }
        char *name = short_name(last = function);
        fputs(" < ", out);
        put_safe(out, name);
        free(name);
        shown++;
    }
}

static void put_links(const struct heap_profile *profile, const char *verb, const struct site_link *links,
                      FILE *out) {
    for (size_t i = 0; i < arrlenu(links) && i < LINKS_SHOWN; i++) {
        fprintf(out, "%33s%s %s from ", "", verb, grouped(links[i].count).text);
        put_place(profile->sites[links[i].site].place.frame, out);
        putc('\n', out);
    }
}

static void put_row(const struct heap_profile *profile, const struct table *table,
                    const struct heap_site *site, uint64_t total, FILE *out) {
    const uint64_t *counts = site->counts;
    fprintf(out, "%4.0f%% %12s %10s  ", 100.0 * (double)counts[table->rank] / (double)total,
            grouped(counts[table->blocks]).text, in_bytes(counts[table->bytes]).text);
    put_place(site->place.frame, out);
    put_callers(profile->model->names, heap_site_main_origin(profile->model, site, table->rank)->stack,
                site->place, out);
    if (table->rank == COUNT_ALLOCATIONS && counts[COUNT_SHORT_LIVED])
        fprintf(out, "  [%s short-lived]", grouped(counts[COUNT_SHORT_LIVED]).text);
    if (table->rank == COUNT_PEAK_BYTES && profile->model->accesses)
        fprintf(out, "  [%s read, %s written]", in_bytes(counts[COUNT_READ_BYTES]).text,
                in_bytes(counts[COUNT_WRITTEN_BYTES]).text);
    putc('\n', out);
    if (table->rank == COUNT_REALLOCATIONS)
        put_links(profile, "replaced", site->replaced, out);
    if (table->rank == COUNT_FREES_MADE)
        put_links(profile, "freed", site->released, out);
}

static void put_table(const struct heap_profile *profile, const struct table *table, size_t top, FILE *out) {
    const struct heap_totals *totals =
        table->kinds == MAPPINGS ? &profile->model->mappings : &profile->model->blocks;
    uint32_t *ranked = heap_sites_ranked(profile->sites, table->kinds, table->rank);
    if (!ranked)
        return;
    bool has_colour = wants_colour(out);
    fprintf(out, "\n%s%s%s: %s, %s", has_colour ? "\033[1m" : "", table->title, has_colour ? "\033[0m" : "",
            grouped(totals->counts[table->blocks]).text, in_bytes(totals->counts[table->bytes]).text);
    if (arrlenu(ranked) > top)
        fprintf(out, "; %zu of %s sites", top, grouped(arrlenu(ranked)).text);
    putc('\n', out);
    for (size_t i = 0; i < arrlenu(ranked) && i < top; i++)
        put_row(profile, table, &profile->sites[ranked[i]], totals->counts[table->rank], out);
    arrfree(ranked);
}

void heap_print_summary(const struct heap_profile *profile, size_t top, FILE *out) {
    const uint64_t *counts = profile->model->blocks.counts;
    fprintf(out, "Heap: %s allocations of %s; peak %s; %s leaked; %s blocks short-lived.\n",
            grouped(counts[COUNT_ALLOCATIONS]).text, in_bytes(counts[COUNT_BYTES]).text,
            in_bytes(counts[COUNT_PEAK_BYTES]).text, in_bytes(counts[COUNT_LEAKED_BYTES]).text,
            grouped(counts[COUNT_SHORT_LIVED]).text);
    if (profile->model->accesses)
        fprintf(out, "Accesses to blocks: %s read, %s written.\n", in_bytes(counts[COUNT_READ_BYTES]).text,
                in_bytes(counts[COUNT_WRITTEN_BYTES]).text);
    if (!counts[COUNT_ALLOCATIONS] && !profile->model->knows_frees)
        fputs(
            "No allocator was called by name. A static program needs its symbols, and one with an allocator\n"
            "of its own needs --pool.\n",
            out);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        put_table(profile, &tables[i], top, out);
}
