#include "analysis/cache/order/paths.h"

#include "analysis/cache/encoder.h"
#include "base/memory.h"

#include <stb_ds.h>

/* How many steps are looked at, since some have no instructions. */
enum { STEP_LIMIT = 256, NEARBY_STEPS = 16 };

enum { WAIT_TRIALS = 32 };

static uint16_t list_operands(const struct path_facts *facts, enum memtick_site_flags flag,
                              struct site_facts *operands) {
    const struct memtick_path *path = facts->path;
    uint16_t count = 0;
    for (uint16_t i = 0; i < path->site_count; i++) {
        const struct memtick_site *site = &path->sites[i];
        bool has_instruction = site->after && site->after <= path->instruction_count;
        if (site->flags & flag && site->size &&
            !(has_instruction && facts->architecture->is_linkage(&path->instructions[site->after - 1], site)))
            operands[count++] =
                (struct site_facts){site->size, i, LOAD_UNKNOWN, site->flags & MEMTICK_SITE_ATOMIC};
    }
    return count;
}

struct path_facts *path_facts_create(struct memtick_path *path, const struct architecture *architecture,
                                     struct path_facts ***all) {
    struct path_facts *facts =
        allocate_aligned(1, sizeof *facts + (path->reads + path->writes) * sizeof(struct site_facts));
    facts->path = path;
    facts->architecture = architecture;
    facts->references = path->instruction_count + path->reads + path->writes;
    facts->address_count = (uint16_t)path->address_count;
    facts->store_count = list_operands(facts, MEMTICK_SITE_WRITES, facts->operands);
    facts->load_count = list_operands(facts, MEMTICK_SITE_READS, loads_of(facts));
    facts->is_plain = !path->repeats;
    for (uint32_t i = 0; i < path->site_count; i++)
        facts->is_plain &= !(path->sites[i].flags & MEMTICK_SITE_ATOMIC);
    for (uint32_t i = 0; i < path->instruction_count; i++)
        if (facts->pauses < UINT8_MAX && facts->architecture->is_pause(&path->instructions[i]))
            facts->pauses++;
    facts->trials = facts->pauses ? 0 : WAIT_TRIALS;
    arrput(*all, facts);
    return path->user = facts;
}

/* The path that has the operand's instruction, and the instruction's index there; or NULL. */
static const struct path_facts *home_of(const struct path_facts *facts, const struct site_facts *operand,
                                        uint32_t *index) {
    uint32_t after = facts->path->sites[operand->site].after;
    for (unsigned i = 0; !after && i < STEP_LIMIT && (facts = facts->predecessor); i++)
        after = facts->path->instruction_count;
    *index = after - 1;
    return after && after <= facts->path->instruction_count ? facts : NULL;
}

/* Adds those before the given one. */
static void add_earlier(struct instruction_window *window, const struct path_facts *facts, uint32_t index) {
    const struct memtick_instruction *reversed[WINDOW_BEFORE];
    size_t count = 0;
    for (unsigned steps = 0; facts && count < WINDOW_BEFORE && steps < STEP_LIMIT; steps++) {
        while (index && count < WINDOW_BEFORE)
            reversed[count++] = &facts->path->instructions[--index];
        facts = facts->predecessor;
        index = facts ? facts->path->instruction_count : 0;
    }
    while (count)
        window->instructions[window->count++] = reversed[--count];
}

/* Adds the given one and those after it. False if not enough of them have run yet. */
static bool add_later(struct instruction_window *window, const struct path_facts *facts, uint32_t index) {
    size_t end = window->count + WINDOW_AFTER;
    window->subject = window->count;
    for (unsigned steps = 0; facts && window->count < end && steps < STEP_LIMIT; steps++, index = 0) {
        while (index < facts->path->instruction_count && window->count < end)
            window->instructions[window->count++] = &facts->path->instructions[index++];
        facts = facts->successor;
    }
    return facts || window->count == end;
}

struct sequel {
    const struct memtick_instruction *store_back; /* or NULL */
    bool rereads;                                 /* the load soon runs again, at the same address */
};

static struct sequel sequel_of(const struct site_facts *load, struct steps steps) {
    struct sequel sequel = {0};
    const struct memtick_path *own = steps.next->path;
    uint64_t address = steps.addresses[load->site];
    for (unsigned i = 0; i < NEARBY_STEPS && steps.next < steps.end; i++, steps_advance(&steps)) {
        const struct memtick_path *path = steps.next->path;
        sequel.rereads |= i && path == own && steps.addresses[load->site] == address;
        for (uint32_t j = i ? 0 : load->site; j < path->site_count && !sequel.store_back; j++) {
            const struct memtick_site *site = &path->sites[j];
            if (site->flags & MEMTICK_SITE_WRITES && steps.addresses[j] == address && site->after &&
                site->after <= path->instruction_count)
                sequel.store_back = &path->instructions[site->after - 1];
        }
    }
    return sequel;
}

enum load_kind classify_load(struct path_facts *facts, struct site_facts *load, const struct steps *steps) {
    uint32_t index;
    const struct path_facts *home = home_of(facts, load, &index);
    if (!home || facts->path->repeats)
        return load->kind = LOAD_DEPENDENT;
    struct sequel sequel = sequel_of(load, *steps);
    struct instruction_window window = {facts->architecture, .store_back = sequel.store_back};
    bool is_whole = add_later(&window, home, index);
    struct value_use use = follow_value(&window);
    if (use.feeds_swap || use.precedes_swap)
        return load->kind = LOAD_FOR_SWAP;
    if (!is_whole && use.survives)
        return LOAD_DEPENDENT;
    bool is_neutral = !use.decides && !use.escapes && (!use.survives || use.is_stored_back || sequel.rereads);
    if (!is_neutral && use.is_always_stored_back && !use.escapes)
        return load->kind = LOAD_OF_COUNTER;
    return load->kind = is_neutral ? LOAD_NEUTRAL : use.precedes_update ? LOAD_FOR_UPDATE : LOAD_DEPENDENT;
}

bool only_tests_zero(const struct steps *steps, uint16_t site) {
    struct path_facts *facts = steps->next->path->user;
    struct site_facts *load = loads_of(facts), *end = load + facts->load_count;
    while (load < end && load->site != site)
        load++;
    uint32_t index;
    const struct path_facts *home = load < end ? home_of(facts, load, &index) : NULL;
    if (!home || load->knows_zero_test)
        return home && load->is_zero_test;
    struct instruction_window window = {facts->architecture,
                                        .store_back = sequel_of(load, *steps).store_back};
    load->knows_zero_test = add_later(&window, home, index);
    struct value_use use = follow_value(&window);
    return load->is_zero_test = use.tests_zero && !use.is_stored_back;
}

const struct value_use *classify_atomic(struct path_facts *facts, const struct site_facts *operand) {
    uint32_t index;
    if (facts->knows_atomic)
        return &facts->atomic;
    const struct path_facts *home = home_of(facts, operand, &index);
    struct instruction_window window = {facts->architecture};
    facts->atomic = (struct value_use){.decides = true, .escapes = true};
    facts->knows_atomic = true;
    if (home) {
        add_earlier(&window, home, index);
        bool is_whole = add_later(&window, home, index);
        facts->atomic = follow_value(&window);
        facts->knows_atomic = is_whole || !facts->atomic.survives;
        facts->atomic.escapes |= !facts->knows_atomic;
    }
    return &facts->atomic;
}

static enum loop_kind find_loop(struct path_facts *facts) {
    struct instruction_window round = {facts->architecture};
    const struct path_facts *each = facts;
    facts->loop_references = 0;
    for (unsigned steps = 0; each && steps < STEP_LIMIT; steps++) {
        if (round.count + each->path->instruction_count > COUNT_OF(round.instructions))
            break;
        for (uint32_t i = 0; i < each->path->instruction_count; i++)
            round.instructions[round.count++] = &each->path->instructions[i];
        facts->loop_references += each->references;
        if ((each = each->successor) == facts)
            return round.count && !loop_has_state(&round) ? LOOP_STATELESS : LOOP_WITH_STATE;
    }
    return LOOP_WITH_STATE;
}

bool begins_stateless_loop(struct path_facts *facts, uint64_t round_references) {
    if (facts->loop == LOOP_UNKNOWN)
        facts->loop = (uint8_t)find_loop(facts);
    return facts->loop == LOOP_STATELESS && facts->loop_references == round_references;
}
