#include "analysis/cache/encoder.h"

#include "base/memory.h"
#include "native/vectors.h"

#include <stb_ds.h>
#include <stdlib.h>

enum {
    OPERAND_GROUP = 8, /* the reader pads its addresses, so that a whole group can always be read */
    QUICK_OPERANDS = REQUEST_PLACE_LIMIT - QUICK_FETCHES,
};

typedef uint64_t four_words __attribute__((vector_size(32), aligned(4), may_alias));

static request operand_request(const struct memtick_site *site, uint64_t address, uint32_t size) {
    if (!(site->flags & MEMTICK_SITE_WRITES))
        return request_make(REQUEST_READ, address, size);
    return request_make(REQUEST_WRITE, address, size) |
           (site->flags & MEMTICK_SITE_READS ? REQUEST_ALSO_READS : 0);
}

static request placed(uint32_t place) {
    return (uint64_t)place << REQUEST_PLACE_SHIFT & REQUEST_PLACE_MASK;
}

/* How many of `size` bytes come before the next boundary. */
static uint32_t first_piece(uint64_t address, uint64_t size) {
    return (uint32_t)lesser(size, FETCH_SIZE - address % FETCH_SIZE);
}

static void announce(struct encoder *encoder, struct pattern *pattern,
                     const struct path_definition *definition) {
    pattern->first_site = encoder->site_count;
    encoder->site_count += definition->fetch_count + definition->path->site_count;
    arrput(encoder->patterns, pattern);
    while (arrlenu(encoder->by_site) < encoder->site_count)
        arrput(encoder->by_site, pattern);
    encoder->client.define(encoder->client.context, definition);
}

struct pattern *encoder_adopt(struct encoder *encoder, const struct path_definition *definition) {
    struct pattern *pattern = allocate(1, sizeof *pattern);
    announce(encoder, pattern, definition);
    return pattern;
}

struct pattern *encoder_pattern(const struct encoder *encoder, const struct memtick_path *path) {
    return (struct pattern *)int_map_get(&encoder->pattern_by_path, (uintptr_t)path);
}

void encoder_free(struct encoder *encoder) {
    for (size_t i = 0; i < arrlenu(encoder->patterns); i++)
        free(encoder->patterns[i]);
    arrfree(encoder->patterns);
    arrfree(encoder->by_site);
    int_map_free(&encoder->pattern_by_path);
}

static struct pattern *define_pattern(struct encoder *encoder, const struct memtick_step *step,
                                      uint32_t space) {
    struct memtick_path *path = step->path;
    size_t groups = path->site_count / OPERAND_GROUP + 1;
    struct pattern *pattern = allocate_aligned(1, sizeof *pattern + groups * OPERAND_GROUP * sizeof(request));
    pattern->accesses = path->reads | (uint64_t)path->writes << 32;
    pattern->bias = step->bias;
    pattern->operand_count = path->site_count;
    pattern->instructions = path->instruction_count;
    pattern->references = path->instruction_count + path->reads + path->writes;
    pattern->duration = path->instruction_count ?: encoder->lacks_instructions;
    for (uint64_t done = 0, size; done < path->code_size; done += size, pattern->fetch_count++) {
        size = first_piece(path->address + step->bias + done, path->code_size - done);
        if (pattern->fetch_count < QUICK_FETCHES)
            pattern->fetches[pattern->fetch_count] = request_make(REQUEST_FETCH, 0, (uint32_t)size) +
                                                     placed(pattern->fetch_count) + path->address + done;
    }
    pattern->is_quick =
        !path->repeats && pattern->fetch_count <= QUICK_FETCHES && path->site_count <= QUICK_OPERANDS;
    for (uint32_t i = 0; i < path->site_count; i++) {
        pattern->is_quick &= path->sites[i].size - 1 < REQUEST_SIZE_LIMIT;
        pattern->operands[i] =
            operand_request(&path->sites[i], 0, path->sites[i].size) | placed(pattern->fetch_count + i);
    }
    announce(encoder, pattern, &(struct path_definition){path, step->bias, space, pattern->fetch_count});
    int_map_put(&encoder->pattern_by_path, (uintptr_t)path, (uintptr_t)pattern);
    path->user = pattern->is_quick ? pattern : NULL;
    return pattern;
}

static void put(struct encoder *encoder, request what, uint32_t site) {
    if (encoder->count == BUFFERED_REQUESTS)
        encoder_flush(encoder);
    encoder->requests[encoder->count] = what;
    encoder->sites[encoder->count++] = site;
}

static void put_operand(struct encoder *encoder, const struct memtick_site *operand, uint32_t site,
                        uint64_t address, uint64_t size) {
    for (uint32_t piece; size; address += piece, size -= piece) {
        piece = size <= REQUEST_SIZE_LIMIT ? (uint32_t)size : first_piece(address, size);
        put(encoder, operand_request(operand, address, piece), site);
    }
}

/* How many elements from `address` on lie in one piece; at least 1. */
static uint64_t elements_together(uint64_t address, uint64_t size, int64_t stride) {
    uint64_t offset = address % FETCH_SIZE;
    if (!size || offset + size > FETCH_SIZE || (stride != (int64_t)size && stride != -(int64_t)size))
        return 1;
    return stride > 0 ? (FETCH_SIZE - offset) / size : offset / size + 1;
}

/* Elements that follow each other within a line are one request: all but the first would hit. Returns how
 * many such groups there were. */
static uint64_t put_string(struct encoder *encoder, const struct memtick_path *path, uint32_t first_site,
                           const uint64_t *addresses) {
    uint64_t count = addresses[path->site_count], stride = addresses[path->site_count + 1], groups = 0;
    for (uint64_t done = 0, together; done < count; done += together, groups++) {
        together = count - done;
        for (uint32_t i = 0; i < path->site_count; i++)
            together = lesser(together, elements_together(addresses[i] + done * stride, path->sites[i].size,
                                                          (int64_t)stride));
        uint64_t lowest = (int64_t)stride > 0 ? done : done + together - 1;
        for (uint32_t i = 0; i < path->site_count; i++)
            put_operand(encoder, &path->sites[i], first_site + i, addresses[i] + lowest * stride,
                        together * path->sites[i].size);
    }
    return groups;
}

/* Handles any step. */
__attribute__((noinline)) static void put_step(struct encoder *encoder, struct steps *steps,
                                               struct timed_work *done) {
    const struct memtick_path *path = steps->next->path;
    struct pattern *pattern =
        encoder_pattern(encoder, path) ?: define_pattern(encoder, steps->next, steps->space);
    uint64_t pc = path->address + steps->next->bias;
    for (uint32_t offset = 0, size, i = 0; offset < path->code_size; offset += size, i++) {
        size = first_piece(pc + offset, path->code_size - offset);
        put(encoder, request_make(REQUEST_FETCH, pc + offset, size),
            pattern->first_site + (uint32_t)lesser(i, pattern->fetch_count - 1));
    }
    uint32_t site = pattern->first_site + pattern->fetch_count;
    if (path->repeats)
        done->duration += put_string(encoder, path, site, steps->addresses);
    else
        for (uint32_t i = 0; i < path->site_count; i++)
            put_operand(encoder, &path->sites[i], site + i, steps->addresses[i], path->sites[i].size);
    struct work work = step_work(steps);
    pattern->runs += path->repeats ? steps->addresses[path->site_count] : 1;
    work_add(&done->work, &work);
    done->duration += pattern->duration;
    steps_advance(steps);
}

/* Writes whole vectors whatever the pattern's size, since a branch on that could not be predicted. What is
 * too much is overwritten by the next step. */
static inline __attribute__((always_inline)) void put_quickly(const struct pattern *pattern, uint64_t bias,
                                                              const uint64_t *addresses, request *requests) {
    const four_words *from = (const four_words *)addresses, *operands = (const four_words *)pattern->operands;
    four_words *to = (four_words *)(requests + pattern->fetch_count);
    size_t operand_count = pattern->operand_count;
    const four_words *fetches = (const four_words *)pattern->fetches;
    *(four_words *)requests = fetches[0] + bias;
    for (size_t i = 1; __builtin_expect(4 * i < pattern->fetch_count, 0); i++)
        ((four_words *)requests)[i] = fetches[i] + bias;
    to[0] = (from[0] & REQUEST_ADDRESS_MASK) ^ operands[0];
    to[1] = (from[1] & REQUEST_ADDRESS_MASK) ^ operands[1];
    for (size_t i = 2; __builtin_expect(4 * i < operand_count, 0); i += 2) {
        to[i] = (from[i] & REQUEST_ADDRESS_MASK) ^ operands[i];
        to[i + 1] = (from[i + 1] & REQUEST_ADDRESS_MASK) ^ operands[i + 1];
    }
}

static inline bool is_within(const struct step_limits *limits, const struct pattern *pattern,
                             uint64_t references, uint64_t duration) {
    return references < limits->references &&
           duration < (pattern && pattern->is_contended ? limits->duration_if_contended : limits->duration);
}

/* Takes steps for as long as they are quick and fit the buffer. Returns whether the next is not. */
static inline __attribute__((always_inline)) bool put_quick_steps(struct encoder *encoder,
                                                                  struct steps *steps,
                                                                  struct step_limits limits,
                                                                  struct timed_work *done) {
    const struct memtick_step *step = steps->next, *end = steps->end;
    const uint64_t *addresses = steps->addresses;
    size_t count = encoder->count;
    uint64_t accesses = 0, instructions = 0, references = work_references(&done->work),
             duration = done->duration;
    bool needs_more = false;
    for (; step < end; step++) {
        struct pattern *pattern = step->path->user;
        needs_more = !pattern || count > BUFFERED_REQUESTS - QUICK_FETCHES - QUICK_OPERANDS;
        if (needs_more || !is_within(&limits, pattern, references, duration))
            break;
        size_t operand_count = pattern->operand_count, fetch_count = pattern->fetch_count;
        pattern->runs++;
        accesses += pattern->accesses;
        instructions += pattern->instructions;
        references += pattern->references;
        duration += pattern->duration;
        encoder->sites[count] = pattern->first_site;
        put_quickly(pattern, step->bias, addresses, encoder->requests + count);
        addresses += operand_count;
        count += fetch_count + operand_count;
    }
    encoder->count = count;
    steps->next = step;
    steps->addresses = addresses;
    work_add(&done->work, &(struct work){instructions, (uint32_t)accesses, accesses >> 32});
    done->duration = duration;
    return needs_more;
}

/* clang cannot export a function that has clones. */
CLONED_FOR_WIDE_VECTORS static void put_steps(struct encoder *encoder, struct steps *steps,
                                              const struct step_limits *limits, struct timed_work *done) {
    while (put_quick_steps(encoder, steps, *limits, done) &&
           is_within(limits, encoder_pattern(encoder, steps->next->path), work_references(&done->work),
                     done->duration)) {
        if (steps->next->path->user)
            encoder_flush(encoder);
        else
            put_step(encoder, steps, done);
    }
}

void encode_steps(struct encoder *encoder, struct steps *steps, const struct step_limits *limits,
                  struct timed_work *done) {
    put_steps(encoder, steps, limits, done);
}
