#include "sim/encoder.h"

#include "abi/heap_events.h"
#include "base/memory.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUICK_FETCHES = 4,
    OPERAND_GROUP = 8, /* the reader pads its addresses, so that a whole group can always be read */
    QUICK_OPERANDS = REQUEST_PLACE_LIMIT - QUICK_FETCHES,
    JOINED_REQUESTS = 4096, /* the longest stretch that is made of several batches */
};

typedef uint64_t four_words __attribute__((vector_size(32), aligned(4), may_alias));

struct pattern {
    uint64_t runs;
    uint64_t accesses; /* reads | writes << 32 */
    uint32_t first_site;
    uint32_t fetch_count, operand_count;
    bool is_quick;                  /* it fits the arrays below */
    request fetches[QUICK_FETCHES]; /* without the bias */
    request operands[];             /* without their addresses; padded to whole groups */
};

/* The stretch that is being written. */
struct draft {
    const struct memtick_batch *batch;
    struct stretch stretch;
    uint64_t repeats; /* requests made for string instructions */
};

void encoder_init(struct encoder *encoder, struct script *script, struct reuse *reuse, struct extent extent) {
    *encoder =
        (struct encoder){script, script_blank_page(script), reuse, extent, .is_counting = !extent.warm_up};
}

void encoder_restart_counts(struct encoder *encoder) {
    for (size_t i = 0; i < arrlenu(encoder->patterns); i++)
        encoder->patterns[i]->runs = 0;
    reuse_restart(encoder->reuse);
}

void encoder_end_script(struct encoder *encoder) {
    script_send(encoder->script, true);
}

void encoder_free(struct encoder *encoder) {
    for (size_t i = 0; i < arrlenu(encoder->patterns); i++)
        free(encoder->patterns[i]);
    arrfree(encoder->patterns);
    int_map_free(&encoder->pattern_by_path);
}

uint64_t encoder_runs(const struct encoder *encoder, size_t index) {
    return encoder->patterns[index]->runs;
}

static void turn_page(struct encoder *encoder) {
    script_send(encoder->script, false);
    encoder->page = script_blank_page(encoder->script);
}

/* Only between stretches. A batch then seldom meets the page's end. */
static void keep_room(struct encoder *encoder, size_t requests) {
    const struct page *page = encoder->page;
    if ((page->request_count && page->request_count + requests > PAGE_REQUESTS) ||
        arrlenu(page->cues) >= PAGE_CUES || arrlenu(page->values) >= PAGE_REQUESTS)
        turn_page(encoder);
}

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

static struct pattern *define_pattern(struct encoder *encoder, const struct memtick_step *step,
                                      uint32_t space) {
    struct memtick_path *path = step->path;
    size_t groups = path->site_count / OPERAND_GROUP + 1;
    struct pattern *pattern = allocate_aligned(1, sizeof *pattern + groups * OPERAND_GROUP * sizeof(request));
    pattern->accesses = path->reads | (uint64_t)path->writes << 32;
    pattern->first_site = encoder->site_count;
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
    encoder->site_count += pattern->fetch_count + path->site_count;
    arrput(encoder->patterns, pattern);
    arrput(encoder->page->cues,
           ((struct cue){CUE_PATTERN, .pattern = {path, step->bias, space, pattern->fetch_count}}));
    int_map_put(&encoder->pattern_by_path, (uintptr_t)path, (uintptr_t)pattern);
    path->user = pattern->is_quick ? pattern : NULL;
    return pattern;
}

static void add_stretch(struct encoder *encoder, const struct draft *draft) {
    struct cue cue = {CUE_STRETCH, draft->batch->thread->number, .stretch = draft->stretch};
    cue.stretch.count = (uint32_t)encoder->page->request_count - cue.stretch.first;
    arrput(encoder->page->cues, cue);
}

static void measure_reuse(struct encoder *encoder, const struct stretch *stretch) {
    const struct page *page = encoder->page;
    reuse_add(encoder->reuse, stretch->space, whole_time(stretch->begin), page->requests + stretch->first,
              page->request_count - stretch->first);
}

/* A batch that outgrows its page is cut. The earlier parts take no time, so that cues stay in order. */
static void overflow(struct encoder *encoder, struct draft *draft) {
    struct draft part = {draft->batch,
                         {draft->stretch.space, draft->stretch.first, .begin = draft->stretch.begin,
                          .end = draft->stretch.begin},
                         0};
    add_stretch(encoder, &part);
    measure_reuse(encoder, &part.stretch);
    turn_page(encoder);
    draft->stretch.first = 0;
}

static void put(struct encoder *encoder, struct draft *draft, request what, uint32_t site) {
    if (encoder->page->request_count >= PAGE_REQUESTS)
        overflow(encoder, draft);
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
    if (!size || offset + size > FETCH_SIZE || (uint64_t)llabs(stride) != size)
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
    for (struct pattern *pattern; step < end && count < PAGE_REQUESTS && (pattern = step->path->user);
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

static void put_steps(struct encoder *encoder, struct draft *draft) {
    const uint64_t *addresses = draft->batch->addresses;
    const struct memtick_step *step = draft->batch->steps, *end = step + draft->batch->step_count;
    while ((step = put_quick_steps(encoder->page, step, end, &addresses, &draft->stretch.work)) < end) {
        put_step(encoder, draft, step, addresses);
        addresses += step++->path->address_count;
    }
}

static bool is_within_extent(struct encoder *encoder, const struct memtick_batch *batch) {
    const struct extent *extent = &encoder->extent;
    uint64_t before = encoder->references;
    encoder->references += batch->instruction_count + batch->address_count;
    if (before < extent->skip)
        return false;
    if (before - extent->skip < extent->warm_up)
        return true;
    if (!encoder->is_counting) {
        encoder->is_counting = true;
        encoder_restart_counts(encoder);
        arrput(encoder->page->cues, (struct cue){.kind = CUE_RESTART});
    }
    return !extent->limit || before - extent->skip - extent->warm_up < extent->limit;
}

static bool write_draft(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin,
                        struct draft *draft) {
    if (!batch->step_count || !is_within_extent(encoder, batch))
        return false;
    keep_room(encoder, batch->address_count + 2 * batch->step_count);
    draft->batch = batch;
    draft->repeats = 0;
    draft->stretch = (struct stretch){batch->thread->space, (uint32_t)encoder->page->request_count,
                                      .begin = (double)begin, .work.instructions = batch->instruction_count};
    put_steps(encoder, draft);
    measure_reuse(encoder, &draft->stretch);
    return true;
}

static bool join_to_last(struct page *page, const struct draft *draft) {
    struct cue *last = arrlenu(page->cues) ? &arrlast(page->cues) : NULL;
    if (!last || last->kind != CUE_STRETCH || last->thread != draft->batch->thread->number ||
        last->stretch.count >= JOINED_REQUESTS || last->stretch.end != draft->stretch.begin)
        return false;
    last->stretch.count = (uint32_t)page->request_count - last->stretch.first;
    last->stretch.end = draft->stretch.end;
    work_add(&last->stretch.work, &draft->stretch.work);
    return true;
}

uint64_t encode_from(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin,
                     bool is_alone) {
    struct draft draft;
    uint64_t duration = batch->instruction_count ? batch->instruction_count : batch->step_count;
    if (!write_draft(encoder, batch, begin, &draft))
        return duration;
    duration += draft.repeats;
    draft.stretch.end = (double)(begin + duration);
    draft.stretch.is_alone = is_alone;
    if (!is_alone || !join_to_last(encoder->page, &draft))
        add_stretch(encoder, &draft);
    return duration;
}

/* Finds the requests that carry the batch's own stamps. Any before or after those are given them too. */
static void find_stamped(const struct memtick_batch *batch, struct stretch *stretch, uint32_t count) {
    uint32_t index = 0;
    for (size_t i = 0; i < batch->step_count; i++) {
        const struct memtick_path *path = batch->steps[i].path;
        if (!path->user)
            return;
        index += ((const struct pattern *)path->user)->fetch_count;
        for (uint32_t j = 0; j < path->site_count; j++, index++) {
            if (index < count && path->sites[j].flags & MEMTICK_SITE_AT_BEGIN && !stretch->tail)
                stretch->head = index + 1;
            else if (index < count && path->sites[j].flags & MEMTICK_SITE_AT_END && !stretch->tail)
                stretch->tail = count - index;
        }
    }
}

void encode_between(struct encoder *encoder, const struct memtick_batch *batch, uint64_t begin,
                    uint64_t end) {
    struct draft draft;
    if (!write_draft(encoder, batch, begin, &draft))
        return;
    draft.stretch.end = (double)end;
    find_stamped(batch, &draft.stretch, (uint32_t)encoder->page->request_count - draft.stretch.first);
    add_stretch(encoder, &draft);
}

void encode_event(struct encoder *encoder, uint32_t thread, uint64_t time,
                  const struct memtick_event *event) {
    enum { READABLE_VALUES = 8 };
    if (event->kind < EVENT_FRAMES && event->kind != MEMTICK_EVENT_SYSCALL &&
        event->kind != MEMTICK_EVENT_SYSCALL_END)
        return;
    keep_room(encoder, 0);
    struct page *page = encoder->page;
    uint32_t first = (uint32_t)arrlenu(page->values), count = event->value_count;
    size_t stored = count > READABLE_VALUES ? count : READABLE_VALUES;
    memcpy(arraddnptr(page->values, stored), event->values, stored * sizeof *event->values);
    arrput(page->cues,
           ((struct cue){CUE_EVENT, thread, .event = {(double)time, event->tsc, event->kind, first, count}}));
}

void encode_record(struct encoder *encoder, uint64_t time, struct memtick_record *copy) {
    keep_room(encoder, 0);
    arrput(encoder->page->cues, ((struct cue){CUE_RECORD, copy->thread, .record = {(double)time, copy}}));
}
