/* Generates the shortcut for data accesses. */
#include "arch/x86_64/cache/probe_code.h"

/* Bytes at a distance from a run's place. */
struct span {
    int64_t start, end;
};

/* With the hint in RCX. */
static struct location key_for(enum request_kind kind) {
    return kind == REQUEST_READ ? indexed(CORE, RCX, 3, 0)
                                : indexed(HINT_BITS, RCX, 3, WRITE_KEY_DISPLACEMENT);
}

/* On failure it leaves the hint in RCX, and the address less the key in RAX. */
static void emit_check(const struct probes *probes, struct buffer *out, struct location place,
                       struct span span, enum request_kind kind, const uint8_t *stub) {
    place.displacement = (int32_t)span.start;
    emit(out, WIDE | LOAD_ADDRESS, RAX, place);
    emit_extract_bits(out, RCX, RAX, HINT_BITS);
    emit(out, LOAD_HALF, RCX, indexed(CORE, RCX, 1, 0));
    emit(out, WIDE | SUBTRACT_FROM_REGISTER, RAX, key_for(kind));
    emit_with_constant(out, CMP, 8, in_register(RAX), (int32_t)(LINE - (span.end - span.start)));
    emit_jump_to(out, IF_ABOVE, stub);
    emit(out, STORE, TICK, indexed(CORE, RCX, 2, 0));
    if (!machine_times_pages_lazily(probes->machine))
        emit_page_touch(
            out, indexed(CORE, RCX, 2, offsetof(struct core, pages) - offsetof(struct core, lru_times)));
    emit_increment_32(out, in_register(TICK));
}

static struct probe probe_of(const struct access_run *run, uint32_t index) {
    const struct pattern *pattern = run->fragment->path.user;
    uint32_t site = run->first_site + index;
    return (struct probe){pattern->operands[site] & ~REQUEST_PLACE_MASK,
                          pattern->first_site + pattern->fetch_count + site, run->offsets[index]};
}

static struct span span_of(struct probe probe) {
    return (struct span){probe.detail, (int64_t)probe.detail + request_size(probe.what)};
}

static void emit_single(const struct probes *probes, struct emitters *out, const struct access_run *run,
                        uint32_t index) {
    struct probe probe = probe_of(run, index);
    const struct probe *kept = keep_probes(&out->stubs, &probe, sizeof probe);
    emit_check(probes, &out->main, run->place, span_of(probe), request_kind(probe.what),
               buffer_end(&out->stubs));
    struct location place = run->place;
    place.displacement = probe.detail;
    if (place.base > RCX && place.index > RCX) /* this is the sooner done */
        emit(&out->stubs, WIDE | LOAD_ADDRESS, RAX, place);
    else
        emit(&out->stubs, WIDE | ADD_TO_REGISTER, RAX, key_for(request_kind(probe.what)));
    end_stub(out, probes->exits[PROBE_DATA], kept);
}

/* Accesses in a row that begin within a line's length of each other. If the lowest and the highest each lie
 * in a line with a key, all of them do. One of the two must come last, so that the lines end up timed as by
 * all, and the other first, so that nothing has happened out of turn if the second check fails. */
struct group {
    uint32_t count;
    struct span low, high;
    bool ends_low, writes;
};

static void widen(struct span *span, struct span other, bool replaces) {
    if (replaces || (other.start == span->start && other.end > span->end))
        *span = other;
}

/* The longest that saves a check, or else one of a single access. */
static struct group group_from(const struct access_run *run, uint32_t first) {
    struct group best = {1}, group = {.low = {INT64_MAX}, .high = {INT64_MIN}};
    int64_t end = INT64_MIN;
    while (first + group.count < run->count) {
        struct probe probe = probe_of(run, first + group.count++);
        struct span span = span_of(probe);
        widen(&group.low, span, span.start < group.low.start);
        widen(&group.high, span, span.start > group.high.start);
        end = span.end > end ? span.end : end;
        group.writes |= request_kind(probe.what) == REQUEST_WRITE;
        group.ends_low = span.start == group.low.start;
        if (group.high.start - group.low.start > LINE)
            break;
        uint32_t checks = group.low.start == group.high.start ? 1 : 2;
        int64_t opposite = group.ends_low ? group.high.start : group.low.start;
        if (group.count > checks && end == group.high.end &&
            (group.ends_low || span.start == group.high.start) && run->offsets[first] == opposite)
            best = group;
    }
    return best;
}

static void emit_group(const struct probes *probes, struct emitters *out, const struct access_run *run,
                       uint32_t first, const struct group *group) {
    struct probe list[FRAGMENT_SITE_LIMIT + 1];
    for (uint32_t i = 0; i < group->count; i++)
        list[i] = probe_of(run, first + i);
    list[group->count] = (struct probe){0};
    const struct probe *kept = keep_probes(&out->stubs, list, (group->count + 1) * sizeof *list);
    enum request_kind kind = group->writes ? REQUEST_WRITE : REQUEST_READ;
    if (group->low.start != group->high.start)
        emit_check(probes, &out->main, run->place, group->ends_low ? group->high : group->low, kind,
                   buffer_end(&out->stubs));
    emit_check(probes, &out->main, run->place, group->ends_low ? group->low : group->high, kind,
               buffer_end(&out->stubs));
    emit(&out->stubs, WIDE | LOAD_ADDRESS, RAX, run->place);
    end_stub(out, probes->exits[PROBE_GROUP], kept);
}

void emit_key_checks(struct plugin *plugin, struct emitters *out, const struct access_run *run) {
    for (uint32_t first = 0; first < run->count;) {
        struct group group = group_from(run, first);
        if (group.count > 1)
            emit_group((struct probes *)plugin, out, run, first, &group);
        else
            emit_single((struct probes *)plugin, out, run, first);
        first += group.count;
    }
}
