#include "sim/patterns.h"

#include "base/memory.h"

#include <string.h>

#include <stb_ds.h>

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

static uint64_t smaller(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}

/* How many of `size` bytes come before the next boundary. */
static uint32_t first_piece(uint64_t address, uint64_t size) {
    return (uint32_t)smaller(size, FETCH_SIZE - address % FETCH_SIZE);
}

static void announce(struct encoder *encoder, struct pattern *pattern, const struct cue *cue) {
    pattern->first_site = encoder->site_count;
    encoder->site_count += cue->pattern.fetch_count + cue->pattern.path->site_count;
    arrput(encoder->patterns, pattern);
    encoder_add_cue(encoder, *cue);
}

struct pattern *adopt_pattern(struct encoder *encoder, const struct cue *cue) {
    struct pattern *pattern = allocate(1, sizeof *pattern);
    announce(encoder, pattern, cue);
    return pattern;
}

static struct pattern *define_pattern(struct encoder *encoder, const struct memtick_step *step,
                                      uint32_t space) {
    struct memtick_path *path = step->path;
    size_t groups = path->site_count / OPERAND_GROUP + 1;
    struct pattern *pattern = allocate_aligned(1, sizeof *pattern + groups * OPERAND_GROUP * sizeof(request));
    pattern->accesses = path->reads | (uint64_t)path->writes << 32;
    pattern->bias = step->bias;
    pattern->operand_count = path->site_count;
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
    announce(encoder, pattern,
             &(struct cue){CUE_PATTERN, .pattern = {path, step->bias, space, pattern->fetch_count}});
    int_map_put(&encoder->pattern_by_path, (uintptr_t)path, (uintptr_t)pattern);
    path->user = pattern->is_quick ? pattern : NULL;
    return pattern;
}

/* A cut can sway the order of threads. So it comes after a whole page's worth, wherever the batch began. */
static void go_on_overleaf(struct encoder *encoder, struct draft *draft) {
    const struct page *full = encoder->page;
    size_t first = draft->stretch.first, count = first ? PAGE_REQUESTS - first : 0;
    if (!first)
        draft->finish_part(encoder, draft);
    encoder_turn_page(encoder);
    memmove(encoder->page->requests, full->requests + first, count * sizeof *full->requests);
    memmove(encoder->page->sites, full->sites + first, count * sizeof *full->sites);
    encoder->page->request_count = count;
    draft->stretch.first = 0;
}

static void put(struct encoder *encoder, struct draft *draft, request what, uint32_t site) {
    if (encoder->page->request_count == PAGE_REQUESTS)
        go_on_overleaf(encoder, draft);
    struct page *page = encoder->page;
    page->requests[page->request_count] = what;
    page->sites[page->request_count++] = site;
}

static void put_operand(struct encoder *encoder, struct draft *draft, const struct memtick_site *operand,
                        uint32_t site, uint64_t address, uint64_t size) {
    for (uint32_t piece; size; address += piece, size -= piece) {
        piece = size <= REQUEST_SIZE_LIMIT ? (uint32_t)size : first_piece(address, size);
        put(encoder, draft, operand_request(operand, address, piece), site);
    }
}

/* How many elements from `address` on lie in one piece; at least 1. */
static uint64_t elements_together(uint64_t address, uint64_t size, int64_t stride) {
    uint64_t offset = address % FETCH_SIZE;
    if (!size || offset + size > FETCH_SIZE || (stride != (int64_t)size && stride != -(int64_t)size))
        return 1;
    return stride > 0 ? (FETCH_SIZE - offset) / size : offset / size + 1;
}

/* Elements that follow each other within a line are one request: all but the first would hit. */
static uint64_t put_string(struct encoder *encoder, struct draft *draft, const struct memtick_path *path,
                           uint32_t first_site, const uint64_t *addresses) {
    uint64_t count = addresses[path->site_count], stride = addresses[path->site_count + 1];
    for (uint64_t done = 0, together; done < count; done += together, draft->repeats++) {
        together = count - done;
        for (uint32_t i = 0; i < path->site_count; i++)
            together = smaller(together, elements_together(addresses[i] + done * stride, path->sites[i].size,
                                                           (int64_t)stride));
        uint64_t lowest = (int64_t)stride > 0 ? done : done + together - 1;
        for (uint32_t i = 0; i < path->site_count; i++)
            put_operand(encoder, draft, &path->sites[i], first_site + i, addresses[i] + lowest * stride,
                        together * path->sites[i].size);
    }
    return count;
}

/* Handles any step. */
__attribute__((noinline)) static void put_step(struct encoder *encoder, struct draft *draft,
                                               const struct memtick_step *step, const uint64_t *addresses) {
    const struct memtick_path *path = step->path;
    struct pattern *pattern = (struct pattern *)int_map_get(&encoder->pattern_by_path, (uintptr_t)path);
    if (!pattern)
        pattern = define_pattern(encoder, step, draft->stretch.space);
    uint64_t pc = path->address + step->bias, runs = 1;
    for (uint32_t done = 0, size, i = 0; done < path->code_size; done += size, i++) {
        size = first_piece(pc + done, path->code_size - done);
        put(encoder, draft, request_make(REQUEST_FETCH, pc + done, size),
            pattern->first_site + (uint32_t)smaller(i, pattern->fetch_count - 1));
    }
    uint32_t site = pattern->first_site + pattern->fetch_count;
    if (path->repeats)
        runs = put_string(encoder, draft, path, site, addresses);
    else
        for (uint32_t i = 0; i < path->site_count; i++)
            put_operand(encoder, draft, &path->sites[i], site + i, addresses[i], path->sites[i].size);
    pattern->runs += runs;
    draft->stretch.work.reads += runs * path->reads;
    draft->stretch.work.writes += runs * path->writes;
}

/* Writes whole vectors whatever the pattern's size, since a branch on that could not be predicted. What is
 * too much is overwritten by the next step. */
static inline __attribute__((always_inline)) void put_quickly(const struct pattern *pattern, uint64_t bias,
                                                              const uint64_t *addresses, request *requests) {
    const four_words *from = (const four_words *)addresses, *operands = (const four_words *)pattern->operands;
    four_words *to = (four_words *)(requests + pattern->fetch_count);
    size_t operand_count = pattern->operand_count;
    *(four_words *)requests = (*(const four_words *)pattern->fetches + bias);
    to[0] = (from[0] & REQUEST_ADDRESS_MASK) ^ operands[0];
    to[1] = (from[1] & REQUEST_ADDRESS_MASK) ^ operands[1];
    for (size_t i = 2; __builtin_expect(4 * i < operand_count, 0); i += 2) {
        to[i] = (from[i] & REQUEST_ADDRESS_MASK) ^ operands[i];
        to[i + 1] = (from[i + 1] & REQUEST_ADDRESS_MASK) ^ operands[i + 1];
    }
}

/* Takes steps for as long as they are quick and fit the page. */
__attribute__((target_clones("avx2", "default"))) static const struct memtick_step *
put_quick_steps(struct page *page, const struct memtick_step *step, const struct memtick_step *end,
                const uint64_t **next_addresses, struct work *work) {
    const uint64_t *addresses = *next_addresses;
    size_t count = page->request_count;
    uint64_t accesses = 0;
    for (struct pattern *pattern; step < end && count <= PAGE_REQUESTS - QUICK_FETCHES - QUICK_OPERANDS &&
                                  (pattern = step->path->user);
         step++) {
        size_t operand_count = pattern->operand_count, fetch_count = pattern->fetch_count;
        pattern->runs++;
        accesses += pattern->accesses;
        page->sites[count] = pattern->first_site;
        put_quickly(pattern, step->bias, addresses, page->requests + count);
        addresses += operand_count;
        count += fetch_count + operand_count;
    }
    page->request_count = count;
    *next_addresses = addresses;
    work->reads += (uint32_t)accesses;
    work->writes += accesses >> 32;
    return step;
}

void put_steps(struct encoder *encoder, struct draft *draft) {
    const uint64_t *addresses = draft->batch->addresses;
    const struct memtick_step *step = draft->batch->steps, *end = step + draft->batch->step_count;
    while ((step = put_quick_steps(encoder->page, step, end, &addresses, &draft->stretch.work)) < end) {
        put_step(encoder, draft, step, addresses);
        addresses += step++->path->address_count;
    }
}
