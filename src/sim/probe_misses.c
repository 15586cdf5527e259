/*
 * Generates the two commonest ways of express.h, for data in small pages: `refill` and `refill_with_page`.
 * Later accesses wait until a miss's slot is known, so the search for it starts at once. Nothing goes by the
 * stack, since each load from there would wait too.
 *
 * A routine takes the address in RAX and the probe in RCX. Until its last check it changes nothing, and can
 * pass both on to the compiled way.
 */
#include "sim/probe_code.h"

#include "base/memory.h"

#include <stdlib.h>

#define ADDRESS RAX
#define PROBE RCX
#define SLOT RDX /* among the data side's: at first, the set's first */
#define PAGE R8  /* its slot in the core's arrays */
#define FIRST HINT_BITS
#define SECOND R9

enum { OLDEST_VECTOR, LINE_VECTOR, SCRATCH_VECTOR, FIRST_SAVING_VECTOR };

static const enum host borrowed[] = {SLOT, PAGE, SECOND};

#define IN_CORE(member) in_memory(CORE, offsetof(struct core, member))
#define IN_SIDE(member) IN_CORE(sides[SIDE_DATA].member)
#define BY_SLOT(array) by_slot(offsetof(struct core, array), sizeof *((struct core *)0)->array)
#define IN_GUESS(offset, member) \
    indexed(CORE, offset, 0, offsetof(struct core, sides[SIDE_DATA].page_guesses[0].member))

struct routine {
    struct emitter *out;
    const struct side *side; /* of any core */
    const uint8_t *give_up;
};

static struct operand by_slot(size_t array, size_t element_size) {
    return indexed(CORE, SLOT, (uint8_t)__builtin_ctzll(element_size),
                   (int32_t)(array + EXPRESS_SLOTS * element_size));
}

static struct operand moved(struct operand place, size_t bytes) {
    place.offset += (int32_t)bytes;
    return place;
}

static void emit_borrowing(struct emitter *out, enum opcode direction) {
    for (unsigned i = 0; i < COUNT_OF(borrowed); i++)
        x64_do(out, WIDE | direction, borrowed[i], in_vector(FIRST_SAVING_VECTOR + i));
}

static void emit_giving_back(struct emitter *out) {
    emit_borrowing(out, LOAD);
    x64_do(out, WIDE | LOAD_ADDRESS, HINT_BITS, in_memory(CORE, WRITE_KEY_BASE));
    x64_clear_upper_halves(out);
}

/* Takes `count` bits of `source`, from `from` on, and puts them at `to`. */
static void emit_bits(struct emitter *out, enum host result, enum host source, int from, int count, int to) {
    x64_do(out, LOAD, result, in_register(source));
    x64_shift(out, from < to ? SHIFT_LEFT : SHIFT_RIGHT, result, (uint8_t)abs(from - to));
    x64_and(out, result, ((1 << count) - 1) << to);
}

static void emit_guess_offset(struct emitter *out, enum host result, enum host source, int page_from) {
    emit_bits(out, result, source, page_from, __builtin_ctz(PAGE_GUESSES),
              __builtin_ctz(sizeof(struct page_guess)));
}

/* Leaves the set's lowest rank in each element of OLDEST_VECTOR, as lowest_of_set does. */
static void emit_search_for_oldest(struct routine routine) {
    struct emitter *out = routine.out;
    emit_bits(out, SLOT, ADDRESS, 6, 6, __builtin_ctz(routine.side->cache.stride));
    x64_vector(out, BROADCAST_HALF, OLDEST_VECTOR, 0, BY_SLOT(ranks));
    for (uint32_t way = WAY_GROUP / 2; way < routine.side->cache.stride; way += WAY_GROUP / 2) {
        x64_vector(out, BROADCAST_HALF, SCRATCH_VECTOR, 0, moved(BY_SLOT(ranks), way * sizeof(uint32_t)));
        x64_vector(out, LOWER_OF_32, OLDEST_VECTOR, OLDEST_VECTOR, in_vector(SCRATCH_VECTOR));
    }
    for (const char *order = "\x4e\xb1"; *order; order++) {
        x64_vector(out, SHUFFLE_32, SCRATCH_VECTOR, 0, in_vector(OLDEST_VECTOR));
        x64_immediate_byte(out, (uint8_t)*order);
        x64_vector(out, LOWER_OF_32, OLDEST_VECTOR, OLDEST_VECTOR, in_vector(SCRATCH_VECTOR));
    }
}

/* Sets a bit in FIRST for each way whose element equals the vector's. With `adds`, it keeps those there. */
static void emit_matching(struct routine routine, unsigned vector, struct operand set, bool adds) {
    struct emitter *out = routine.out;
    uint32_t at_once = 32U >> set.shift;
    for (uint32_t way = 0; way < routine.side->cache.stride; way += at_once, adds = true) {
        x64_vector(out, at_once == 8 ? EQUAL_32 : EQUAL_64, SCRATCH_VECTOR, vector,
                   moved(set, way << set.shift));
        x64_vector(out, at_once == 8 ? SIGNS_OF_32 : SIGNS_OF_64, adds ? SECOND : FIRST, 0,
                   in_vector(SCRATCH_VECTOR));
        if (way)
            x64_shift(out, SHIFT_LEFT, SECOND, (uint8_t)way);
        if (adds)
            x64_do(out, OR_TO_REGISTER, FIRST, in_register(SECOND));
    }
}

/* As is_express and is_followed, and that the page of outcomes has room. */
static void emit_checks(struct routine routine) {
    struct emitter *out = routine.out;
    x64_do(out, WIDE | LOAD, FIRST, in_register(ADDRESS));
    x64_shift(out, SHIFT_RIGHT, FIRST, REQUEST_ADDRESS_BITS);
    x64_jump(out, IF_UNEQUAL, routine.give_up);

    x64_do(out, WIDE | LOAD, SECOND, in_memory(PROBE, offsetof(struct probe, what)));
    x64_shift(out, SHIFT_RIGHT, SECOND, REQUEST_SIZE_SHIFT);
    x64_do(out, ADD_TO_REGISTER, SECOND, in_register(ADDRESS));
    x64_do(out, XOR_TO_REGISTER, SECOND, in_register(ADDRESS));
    x64_and(out, SECOND, LINE);
    x64_jump(out, IF_UNEQUAL, routine.give_up);

    x64_do(out, WIDE | LOAD, FIRST, in_register(ADDRESS));
    x64_shift(out, SHIFT_RIGHT, FIRST, REGION_BITS);
    x64_do(out, ADD_TO_REGISTER, FIRST, IN_CORE(user_salt));
    x64_and(out, FIRST, REGION_COUNT - 1);
    x64_do(out, WIDE | LOAD, SECOND, IN_CORE(machine));
    x64_do(out, LOAD_BYTE, FIRST, indexed(SECOND, FIRST, 0, offsetof(struct machine, users)));
    x64_do(out, COMPARE, FIRST, IN_CORE(as_user));
    x64_jump(out, IF_UNEQUAL, routine.give_up);

    x64_do(out, LOAD, FIRST, in_register(ADDRESS));
    x64_and(out, FIRST, (int32_t)TURN_BITS(6));
    x64_multiply_32(out, FIRST, TURN_FACTOR);
    x64_shift(out, SHIFT_RIGHT, FIRST, 32 - SAMPLING_BITS_LIMIT);
    x64_shift(out, SHIFT_LEFT, FIRST, 6);
    x64_do(out, ADD_TO_REGISTER, FIRST, in_register(ADDRESS));
    x64_and(out, FIRST, ((1 << SAMPLING_BITS_LIMIT) - 1) << 6);
    x64_jump(out, IF_EQUAL, routine.give_up);

    x64_do(out, WIDE | LOAD, SECOND, IN_CORE(machine));
    x64_do(out, WIDE | LOAD, FIRST, in_memory(SECOND, offsetof(struct machine, next_outcome)));
    x64_do(out, WIDE | COMPARE, FIRST, in_memory(SECOND, offsetof(struct machine, last_outcome)));
    x64_jump(out, IF_NOT_BELOW, routine.give_up);
}

/* The last check, with the way in FIRST. */
static void emit_moving_to_way(struct routine routine) {
    x64_do(routine.out, ADD_TO_REGISTER, SLOT, in_register(FIRST));
    x64_compare_byte(routine.out, BY_SLOT(recent_lines), 0);
    x64_jump(routine.out, IF_UNEQUAL, routine.give_up);
}

/* With the way in FIRST, and the fate in SECOND. */
static void emit_outcome(struct emitter *out) {
    x64_shift(out, SHIFT_LEFT, SECOND, 32);
    x64_shift(out, SHIFT_LEFT, FIRST, REQUEST_PLACE_SHIFT);
    x64_do(out, WIDE | ADD_TO_REGISTER, FIRST, in_memory(PROBE, offsetof(struct probe, what)));
    x64_do(out, WIDE | ADD_TO_REGISTER, FIRST, in_register(ADDRESS));
    x64_do(out, LOAD, RCX, in_memory(PROBE, offsetof(struct probe, site)));
    x64_do(out, WIDE | OR_TO_REGISTER, SECOND, in_register(RCX));
    x64_do(out, WIDE | STORE, SECOND, in_vector(SCRATCH_VECTOR));
    x64_do(out, WIDE | LOAD, RCX, IN_CORE(machine));
    x64_do(out, WIDE | LOAD, SECOND, in_memory(RCX, offsetof(struct machine, next_outcome)));
    x64_do(out, WIDE | STORE, FIRST, in_memory(SECOND, offsetof(struct outcome, part)));
    x64_vector(out, STORE_LOW_64, SCRATCH_VECTOR, 0, in_memory(SECOND, offsetof(struct outcome, site)));
    x64_prefetch(out, FOR_WRITING, in_memory(SECOND, OUTCOMES_AHEAD * sizeof(struct outcome)));
    x64_add(out, in_register(SECOND), sizeof(struct outcome));
    x64_do(out, WIDE | STORE, SECOND, in_memory(RCX, offsetof(struct machine, next_outcome)));
}

/* As hand_rank_to_page and occupy. It then returns. */
static void emit_occupying(struct routine routine) {
    struct emitter *out = routine.out;
    if (routine.side->ranks_pages_lazily) {
        x64_do(out, LOAD, RCX, BY_SLOT(pages));
        x64_do(out, LOAD, FIRST, BY_SLOT(ranks));
        x64_do(out, COMPARE, FIRST, indexed(CORE, RCX, 2, 0));
        x64_do(out, LOAD_IF | IF_BELOW, FIRST, indexed(CORE, RCX, 2, 0));
        x64_do(out, STORE, FIRST, indexed(CORE, RCX, 2, 0));
    }
    x64_vector(out, STORE_LOW_64, LINE_VECTOR, 0, BY_SLOT(express_tags));
    x64_do(out, STORE, TICK, BY_SLOT(ranks));
    x64_add(out, in_register(PAGE), FIRST_HINT);
    x64_do(out, STORE, TICK, indexed(CORE, PAGE, 2, 0));
    x64_do(out, STORE, PAGE, BY_SLOT(pages));
    x64_and(out, ADDRESS, -LINE);
    x64_do(out, WIDE | STORE, ADDRESS, BY_SLOT(keys[REQUEST_READ - 1]));
    x64_do(out, WIDE | STORE, ADDRESS, BY_SLOT(keys[REQUEST_WRITE - 1]));
    emit_bits(out, RCX, ADDRESS, 6, __builtin_ctz(HINT_COUNT), 0);
    x64_add(out, in_register(SLOT), FIRST_HINT + EXPRESS_SLOTS);
    x64_do(out, STORE_HALF, SLOT, indexed(CORE, RCX, 1, 0));
    x64_increment_32(out, in_register(TICK));
    emit_giving_back(out);
    x64_return(out);
}

enum {
    MISS_OF_CACHE = FATE(1 << LEVEL_L1D, 0, OUTCOME_PENDING, 0),
    MISS_OF_TLB = FATE(1 << LEVEL_DTLB, 0, 0, 0),
    PLAIN_FATE = FATE(0, CAUSE_CAPACITY, 0, 0),
};

/* These two begin with the guess's offset in PAGE. */
static void emit_refill(struct routine routine) {
    struct emitter *out = routine.out;
    emit_checks(routine);
    x64_do(out, LOAD, PAGE, IN_GUESS(PAGE, slot));
    emit_matching(routine, LINE_VECTOR, BY_SLOT(express_tags), false);
    uint8_t *lacks_only_key = x64_jump(out, IF_UNEQUAL, out->at);
    emit_matching(routine, OLDEST_VECTOR, BY_SLOT(ranks), false);
    x64_do(out, TRAILING_ZEROS, FIRST, in_register(FIRST));
    emit_moving_to_way(routine);
    x64_constant(out, SECOND, PLAIN_FATE | MISS_OF_CACHE);
    emit_outcome(out);
    emit_occupying(routine);

    x64_aim_jump(lacks_only_key, out->at);
    x64_do(out, TRAILING_ZEROS, FIRST, in_register(FIRST));
    emit_moving_to_way(routine);
    emit_occupying(routine);
}

/* As next_victim, into PAGE. */
static void emit_next_victim(struct routine routine) {
    struct emitter *out = routine.out;
    const uint8_t *again = out->at;
    x64_do(out, LOAD, FIRST, IN_SIDE(next_victim));
    x64_do(out, COMPARE, FIRST, IN_SIDE(victim_count));
    x64_jump(out, IF_NOT_BELOW, routine.give_up);
    x64_do(out, LOAD_BYTE, PAGE, indexed(CORE, FIRST, 0, offsetof(struct core, sides[SIDE_DATA].victims)));
    x64_do(out, LOAD, FIRST, IN_SIDE(true_until));
    x64_do(out, COMPARE, FIRST,
           moved(indexed(CORE, PAGE, 2, offsetof(struct core, ranks)),
                 routine.side->first_tlb_slot * sizeof(uint32_t)));
    uint8_t *is_still_old = x64_hop(out, IF_NOT_BELOW);
    x64_increment_32(out, IN_SIDE(next_victim));
    x64_jump(out, ALWAYS, again);
    x64_land(out, is_still_old);
}

/* As put_page, for a full TLB. PAGE goes from a slot of the TLB to one of the core's arrays. */
static void emit_putting_page(struct routine routine) {
    struct emitter *out = routine.out;
    x64_increment_32(out, IN_SIDE(next_victim));
    x64_add(out, IN_SIDE(tlb_misses), 1);
    x64_do(out, WIDE | LOAD, FIRST, in_vector(LINE_VECTOR));
    x64_shift(out, SHIFT_RIGHT, FIRST, __builtin_ctz(SMALL_PAGE_LINES));
    x64_do(out, WIDE | LOAD, SECOND, IN_SIDE(tlb.tags));
    x64_do(out, WIDE | LOAD, RCX, indexed(SECOND, PAGE, 3, 0));
    x64_do(out, WIDE | STORE, FIRST, indexed(SECOND, PAGE, 3, 0));

    emit_guess_offset(out, SECOND, RCX, 0);
    x64_decrement_32(out, IN_GUESS(SECOND, count));
    x64_do(out, WIDE | XOR_TO_REGISTER, RCX, IN_GUESS(SECOND, page));
    x64_do(out, WIDE | LOAD_IF | IF_UNEQUAL, RCX, IN_GUESS(SECOND, page));
    x64_do(out, WIDE | STORE, RCX, IN_GUESS(SECOND, page));

    emit_guess_offset(out, SECOND, FIRST, 0);
    x64_add(out, in_register(PAGE), (int32_t)routine.side->first_tlb_slot);
    x64_do(out, WIDE | STORE, FIRST, IN_GUESS(SECOND, page));
    x64_do(out, STORE, PAGE, IN_GUESS(SECOND, slot));
    x64_increment_32(out, IN_GUESS(SECOND, count));
}

/* It leaves crowded guesses to the compiled way. */
static void emit_refill_with_page(struct routine routine) {
    enum { WAY_BITS = 4 };
    struct emitter *out = routine.out;
    x64_do(out, LOAD, FIRST, IN_GUESS(PAGE, count));
    x64_do(out, OR_TO_REGISTER, FIRST, in_register(FIRST));
    x64_jump(out, IF_UNEQUAL, routine.give_up);
    emit_next_victim(routine);
    emit_checks(routine);
    /* The oldest way's bit lies above those of the line's own, so that its number tells of a miss too. */
    emit_matching(routine, OLDEST_VECTOR, BY_SLOT(ranks), false);
    x64_shift(out, SHIFT_LEFT, FIRST, 1 << WAY_BITS);
    emit_matching(routine, LINE_VECTOR, BY_SLOT(express_tags), true);
    x64_do(out, TRAILING_ZEROS, SECOND, in_register(FIRST));
    x64_do(out, LOAD, FIRST, in_register(SECOND));
    x64_and(out, FIRST, (1 << WAY_BITS) - 1);
    emit_moving_to_way(routine);
    x64_shift(out, SHIFT_RIGHT, SECOND, WAY_BITS);
    x64_multiply_32(out, SECOND, MISS_OF_CACHE);
    x64_add(out, in_register(SECOND), PLAIN_FATE | MISS_OF_TLB);
    emit_outcome(out);
    emit_putting_page(routine);
    emit_occupying(routine);
}

const uint8_t *emit_data_misses(struct emitter *out, const struct core *core, const uint8_t *compiled_way) {
    struct routine routine = {out, &core->sides[SIDE_DATA], out->at};
    if (!routine.side->drops_hints)
        return compiled_way;
    emit_giving_back(out);
    x64_jump(out, ALWAYS, compiled_way);

    const uint8_t *start = out->at += -(uintptr_t)out->at % LINE;
    emit_borrowing(out, STORE);
    emit_search_for_oldest(routine);
    x64_do(out, WIDE | LOAD, FIRST, in_register(ADDRESS));
    x64_shift(out, SHIFT_RIGHT, FIRST, 6);
    x64_do(out, WIDE | ADD_TO_REGISTER, FIRST, IN_CORE(first_line));
    x64_do(out, WIDE | STORE, FIRST, in_vector(LINE_VECTOR));
    x64_vector(out, BROADCAST_64, LINE_VECTOR, 0, in_vector(LINE_VECTOR));
    x64_shift(out, SHIFT_RIGHT, FIRST, __builtin_ctz(SMALL_PAGE_LINES));
    emit_guess_offset(out, PAGE, ADDRESS, __builtin_ctz(SMALL_PAGE));
    x64_do(out, WIDE | COMPARE, FIRST, IN_GUESS(PAGE, page));
    uint8_t *lacks_page = x64_jump(out, IF_UNEQUAL, routine.give_up);
    emit_refill(routine);
    if (routine.side->has_one_wide_set) {
        x64_aim_jump(lacks_page, out->at);
        emit_refill_with_page(routine);
    }
    return start;
}
