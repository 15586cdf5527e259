#include "analysis/cache/remedies.h"

#include "base/arrays.h"
#include "base/int_map.h"
#include "base/memory.h"
#include "base/text.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

/* A thread with so many lines of an object has a share of its elements, and not one slot. */
enum { MANY_LINES = 4 };

struct evidence {
    const struct finding *finding;
    struct names *names;
    uint32_t line_size;
    const struct line_use *uses;
    const struct object_name *object;
    /* In the worst line: the use that wrote most, and the one of other bytes that missed most. */
    const struct line_use *writer, *victim;
};

const char *name_of_part(struct names *names, const struct line_use *use, uint32_t line_size) {
    uint64_t mask = use->read_mask | use->write_mask, grain = mask_grain(line_size);
    uint64_t past = mask + (mask & -mask);
    uint64_t first = (uint64_t)__builtin_ctzll(mask), end = past ? (uint64_t)__builtin_ctzll(past) : 64;
    uint64_t offset = use->line_offset + first * grain;
    return names_describe_part(names, use->object, (int64_t)offset < 0 ? 0 : offset, (end - first) * grain);
}

/* ---- Libraries' own data ---- */

static bool is_system_library(const char *path) {
    return path && (starts_with(path, "/lib") || starts_with(path, "/usr/lib")) && strstr(path, ".so");
}

static bool is_allocator_function(const char *function) {
    static const char *const words[] = {"malloc", "calloc", "realloc", "memalign", "_free", "tcache"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(function, words[i]))
            return true;
    return strcmp(function, "free") == 0 || strcmp(function, "cfree") == 0;
}

/* A program's own mutex is used by a library's code too, but the program can change it. */
static const char *library_of(const struct evidence *evidence) {
    const struct object_name *object = evidence->object;
    const struct code_name *worst = NULL;
    uint64_t inside = 0, in_all = 0;
    bool allocates = false;
    for (const struct line_use *use = evidence->uses; use != array_end(evidence->uses); use++) {
        const struct code_name *code = names_describe_code(evidence->names, use->code);
        in_all += use_misses(use);
        if (is_system_library(code->module) && use_misses(use)) {
            inside += use_misses(use);
            worst = worst ?: code;
            allocates |= is_allocator_function(code->frames[code->frame_count - 1].function);
        }
    }
    if (2 * inside <= in_all)
        return NULL;
    /* What lies between blocks, and a free block, belongs to no block. */
    if (object->is_backing || (object->kind == OBJECT_UNKNOWN && allocates))
        return "malloc";
    if (object->kind == OBJECT_UNKNOWN || (object->kind == OBJECT_TLS && !object->module))
        return basename(worst->module);
    if (!is_system_library(object->module))
        return NULL;
    return allocates && (object->kind == OBJECT_GLOBAL || object->kind == OBJECT_MODULE)
               ? "malloc"
               : basename(object->module);
}

static char *for_library(const char *library) {
    if (strcmp(library, "malloc") == 0)
        return format_text(
            "Threads contend in malloc: reuse blocks, or free each in the thread that allocated it.");
    return format_text("Threads contend in %s, on its own data: call it less often, or use calls that keep "
                       "their state in each thread.",
                       library);
}

/* ---- True sharing ---- */

static char *for_true_sharing(const struct evidence *evidence) {
    const struct line_use *uses = evidence->uses;
    uint64_t in_locks = 0, in_all = 0, writes = 0, by_others = 0;
    for (const struct line_use *use = uses; use != array_end(uses); use++) {
        const char *function = names_function(evidence->names, use->code);
        in_all += use_misses(use);
        in_locks += strstr(function, "pthread_") && strstr(function, "lock") ? use_misses(use) : 0;
        writes += use->writes;
        by_others += use->thread == uses->thread ? 0 : use->writes;
    }
    if (2 * in_locks > in_all)
        return format_text(
            "Padding will not help: take this lock less often, or give each thread its own data and lock.");
    const struct line_finding *worst = evidence->finding->lines;
    uint64_t by_others_there = 0;
    for (const struct line_use *use = worst->uses; use < worst->uses + worst->use_count; use++)
        by_others_there += use->thread == evidence->writer->thread ? 0 : use->writes;
    if (10 * by_others <= writes || 10 * by_others_there <= evidence->writer->writes)
        return format_text(
            "Padding will not help: others read what one thread writes. Hand it over less often, or "
            "let the writer use it.");
    return format_text(
        "Padding will not help: keep a copy per thread and combine them, or write less often.");
}

/* ---- False sharing ---- */

struct spread {
    size_t lines_per_thread; /* of those that have any */
    size_t thread_count;
    bool is_dense; /* most lines are next to another */
};

static struct spread spread_of(const struct finding *finding, uint32_t line_size) {
    struct int_map addresses = {0}, threads = {0};
    size_t visits = 0, adjacent = 0;
    for (size_t i = 0; i < finding->line_count; i++) {
        const struct line_finding *line = &finding->lines[i];
        int_map_put(&addresses, line->address, true);
        for (const struct line_use *use = line->uses; use < line->uses + line->use_count; use++) {
            visits += int_map_get(&threads, use->thread) != i + 1;
            int_map_put(&threads, use->thread, i + 1);
        }
    }
    for (size_t i = 0; i < finding->line_count; i++)
        adjacent += int_map_get(&addresses, finding->lines[i].address + line_size);
    struct spread spread = {visits / (threads.count ?: 1), threads.count, 2 * adjacent > finding->line_count};
    int_map_free(&addresses);
    int_map_free(&threads);
    return spread;
}

enum difference { IN_UNKNOWN, IN_ELEMENT, IN_MEMBER };

/* Where two parts' names, such as "a[1].x" and "a[2].x", first differ. */
static enum difference difference_of(const char *one, const char *other) {
    enum difference difference = IN_UNKNOWN;
    for (; *one && *other; one++, other++) {
        if (*one == *other && strchr(".[+", *one))
            difference = *one == '.' ? IN_MEMBER : *one == '[' ? IN_ELEMENT : IN_UNKNOWN;
        if (*one != *other)
            return strchr(".[+", *one) && strchr(".[+", *other) ? IN_UNKNOWN : difference;
    }
    return *one == '+' || *other == '+' || *one == *other ? IN_UNKNOWN : difference;
}

/* What the user must add if the object does not start on a line, or "". */
static char *alignment_advice(const struct evidence *evidence) {
    if (evidence->writer->line_offset % evidence->line_size == 0)
        return format_text("%s", "");
    return evidence->object->kind == OBJECT_HEAP
               ? format_text(", and get the block from aligned_alloc(%u, ...)", evidence->line_size)
               : format_text(", and start the whole on a %u-byte boundary", evidence->line_size);
}

static char *for_parts_of_one(const struct evidence *evidence, const char *alignment) {
    uint32_t size = evidence->line_size;
    const char *written = name_of_part(evidence->names, evidence->writer, size);
    const char *missed = name_of_part(evidence->names, evidence->victim, size);
    enum difference difference = difference_of(written, missed);
    struct spread spread = spread_of(evidence->finding, size);
    bool is_everywhere = spread.is_dense && spread.lines_per_thread >= MANY_LINES;
    if (difference == IN_MEMBER && is_everywhere)
        return format_text("Threads use different members of each element, such as %s and %s: keep those in "
                           "separate arrays.",
                           written, missed);
    if (difference == IN_MEMBER)
        return format_text("Put %s and %s on different lines: declare each of these members alignas(%u).",
                           written, missed, size);
    if (is_everywhere)
        return format_text(
            "Threads work on neighbouring elements throughout: give each a contiguous range, as OpenMP's "
            "schedule(static) does.");
    uint64_t edges =
        evidence->writer->write_mask | evidence->victim->read_mask | evidence->victim->write_mask;
    if (evidence->writer->object_size / spread.thread_count > (uint64_t)MANY_LINES * size &&
        edges == UINT64_MAX)
        return format_text("Threads' ranges meet inside a line: make each range a multiple of %u bytes%s.",
                           size, alignment);
    if (difference == IN_ELEMENT)
        return format_text(
            "Give each thread's element its own line: make it a structure whose first member is alignas(%u).",
            size);
    return format_text("Give each thread's element or member its own line: declare that alignas(%u)%s.", size,
                       alignment);
}

static char *for_false_sharing(const struct evidence *evidence) {
    const struct line_use *writer = evidence->writer, *victim = evidence->victim;
    const struct object_name *written = names_describe_object(evidence->names, writer->object);
    const struct object_name *missed = names_describe_object(evidence->names, victim->object);
    uint32_t size = evidence->line_size;
    bool are_apart = writer->object != victim->object || writer->line_offset != victim->line_offset;
    if (are_apart && (written->kind == OBJECT_HEAP || missed->kind == OBJECT_HEAP))
        return format_text(
            "Separate blocks share a line: get each from aligned_alloc(%u, ...), in a multiple of %u bytes.",
            size, size);
    if (written != missed)
        return format_text("Give %s and %s lines of their own: declare each alignas(%u).", written->name,
                           missed->name, size);
    char *alignment = alignment_advice(evidence), *text = for_parts_of_one(evidence, alignment);
    free(alignment);
    return text;
}

static void find_pair(struct evidence *evidence) {
    const struct line_finding *line = evidence->finding->lines;
    const struct line_use *writer = line->uses, *victim = NULL, *end = line->uses + line->use_count;
    for (const struct line_use *use = line->uses; use < end; use++)
        writer = use->writes > writer->writes ? use : writer;
    for (const struct line_use *use = line->uses; use < end; use++)
        if (use->thread != writer->thread && (use->read_mask | use->write_mask) & ~writer->write_mask &&
            (!victim || use->false_misses > victim->false_misses))
            victim = use;
    evidence->writer = writer;
    evidence->victim = victim ?: writer;
}

struct remedy remedy_for(const struct finding *finding, const struct line_use *uses, struct names *names,
                         uint32_t line_size) {
    struct evidence evidence = {finding, names, line_size, uses,
                                names_describe_object(names, finding->lines->object)};
    find_pair(&evidence);
    const char *library = library_of(&evidence);
    return (struct remedy){library, library             ? for_library(library)
                                    : finding->is_false ? for_false_sharing(&evidence)
                                                        : for_true_sharing(&evidence)};
}
