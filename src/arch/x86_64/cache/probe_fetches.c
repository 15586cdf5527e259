/* Generates the shortcut for a fragment's fetches. */
#include "arch/x86_64/cache/probe_code.h"

/* Modules have lines at the same addresses, and are told apart by the bias with which they first ran. */
static uint32_t inline_cache_for(struct probes *probes, uint64_t line_address, uint64_t bias) {
    enum { BIAS_BITS = 64 - REQUEST_ADDRESS_BITS + 6 };
    uint64_t key = line_address / LINE << BIAS_BITS | bias / SMALL_PAGE % (1 << BIAS_BITS);
    if (!int_map_get(&probes->inline_caches, key) && probes->inline_caches.count + 1 < INLINE_CACHE_LIMIT)
        int_map_put(&probes->inline_caches, key, probes->inline_caches.count + 1);
    return (uint32_t)int_map_get(&probes->inline_caches, key);
}

/* An empty inline cache is 0, so the check reads the start of the hints instead of a guard. Those bytes never
 * equal a bias that suits_backend accepts, so the check fails, as it should.
 */
static void emit_fetch(struct probes *probes, struct emitters *out, const struct fragment *fragment,
                       uint32_t index, bool touches_page, bool ticks) {
    const struct pattern *pattern = fragment->path.user;
    uint64_t line = (fragment->path.address / LINE + index) * LINE;
    uint32_t inline_cache = inline_cache_for(probes, line, pattern->bias);
    struct fetch_probe probe = {{(pattern->fetches[index] - line) & ~REQUEST_PLACE_MASK,
                                 pattern->first_site + index, (int32_t)inline_cache},
                                line};
    const struct probe *kept = keep_probes(&out->stubs, &probe, sizeof probe);
    emit(&out->main, LOAD, RCX,
         at(CORE, (int32_t)(offsetof(struct core, inline_caches) + inline_cache * sizeof(uint32_t))));
    emit(&out->main, WIDE | COMPARE, BIAS, indexed(CORE, RCX, 3, offsetof(struct guard, bias)));
    emit_jump_to(&out->main, IF_NOT_EQUAL, buffer_end(&out->stubs));
    emit(&out->main, STORE, TICK, indexed(CORE, RCX, 1, 0));
    if (touches_page)
        emit_page_touch(&out->main, indexed(CORE, RCX, 3, offsetof(struct guard, page)));
    if (ticks)
        emit_increment_32(&out->main, in_register(TICK));
    emit_constant(&out->stubs, RAX, line);
    emit(&out->stubs, WIDE | ADD_TO_REGISTER, RAX, in_register(BIAS));
    end_stub(out, probes->exits[PROBE_FETCH], kept);
}

/* How near a block's start is to the last fetch of a fragment that leads to it. To use again the line or the
 * page that was used last changes nothing. */
enum nearness { FAR, SAME_PAGE, SAME_LINE };

static enum nearness nearness(const struct probes *probes, const struct chain *chain,
                              const struct fragment *source) {
    if (!source || !source->path.code_size || !chain->first_fragment ||
        !chain->first_fragment->path.code_size)
        return FAR;
    uint64_t difference =
        (source->path.address + source->path.code_size - 1) ^ chain->first_fragment->path.address;
    /* Where a level is inclusive, data can push the line out. */
    return difference < LINE && probes->machine->puts_off_second_level ? SAME_LINE
           : difference < SMALL_PAGE                                   ? SAME_PAGE
                                                                       : FAR;
}

/* What the block's fragments count on. Most ways into a block are from within its page. */
static enum nearness assumed_nearness(const struct probes *probes, const struct chain *chain) {
    return !chain->first_source && chain->first_fragment && chain->first_fragment->path.code_size
               ? SAME_PAGE
               : nearness(probes, chain, chain->first_source);
}

bool needs_fetch_on_arrival(struct plugin *plugin, const struct chain *chain, const struct fragment *source) {
    const struct probes *probes = (struct probes *)plugin;
    return nearness(probes, chain, source) < assumed_nearness(probes, chain);
}

void emit_fetch_on_arrival(struct plugin *plugin, struct emitters *out, const struct chain *chain) {
    emit_fetch((struct probes *)plugin, out, chain->first_fragment, 0, true, true);
}

void emit_fetches(struct probes *probes, struct emitters *out, const struct fragment *fragment,
                  const struct chain *chain) {
    const struct pattern *pattern = fragment->path.user;
    enum nearness start = assumed_nearness(probes, chain);
    for (uint32_t i = start == SAME_LINE; i < pattern->fetch_count; i++) {
        bool is_new_page = i ? (fragment->path.address / LINE + i) * LINE % SMALL_PAGE == 0 : start == FAR;
        /* Code and data are never timed against each other, so they can share a tick. */
        emit_fetch(probes, out, fragment, i, is_new_page,
                   i + 1 < pattern->fetch_count || !pattern->operand_count);
    }
}
