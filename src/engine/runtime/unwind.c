#include "engine/runtime/unwind.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/runtime.h"
#include "format/heap_events.h"

enum { WORD = 8, LARGEST_FRAME = 1 << 20 };

struct walk {
    uint64_t key, sp, fp, bp;
    uint64_t safe_page; /* one that has been read without a fault */
    uint64_t context;   /* the address of the registers that a signal interrupted, while they are current */
};

static inline bool load(struct walk *walk, uint64_t address, uint64_t *value) {
    if (__builtin_expect(address - walk->safe_page <= PAGE - WORD, 1)) {
        *value = *(const uint64_t *)address;
        return true;
    }
    uint64_t word;
    if (!read_word(address, &word))
        return false;
    walk->safe_page = page_down(address);
    *value = word;
    return true;
}

static inline bool restore(struct walk *walk, uint64_t base, int8_t slot, uint64_t *value) {
    if (slot == SLOT_LOST)
        *value = 0;
    return slot == SLOT_UNSAVED || slot == SLOT_LOST || load(walk, base + (uint64_t)(slot * WORD), value);
}

static inline bool step_plainly(struct walk *walk, struct frame_rule rule) {
    uint64_t cfa = (rule.base == DWARF_SP ? walk->sp : walk->fp) + (uint64_t)rule.offset;
    walk->sp = cfa;
    return load(walk, cfa - WORD, &walk->key) && restore(walk, cfa, rule.fp_slot, &walk->fp) &&
           restore(walk, cfa, rule.bp_slot, &walk->bp);
}

/* Registers that calls need not keep are known only where the walk began, or where a signal came. */
static bool read_register(const struct thread *thread, struct walk *walk, unsigned number, uint64_t *value) {
    static const uint8_t in_thread[] = {REGISTERS_BY_DWARF_NUMBER};
    if (number == DWARF_SP || number == DWARF_FP || number == DWARF_BP) {
        *value = number == DWARF_SP ? walk->sp : number == DWARF_FP ? walk->fp : walk->bp;
        return true;
    }
    *value = thread->registers[in_thread[number]];
    return (walk->key & IS_EXACT) &&
           (!walk->context || load(walk, walk->context + offset_in_context(in_thread[number]), value));
}

static bool step_generally(const struct thread *thread, struct walk *walk, struct frame_rule rule) {
    uint64_t cfa, key;
    if (!read_register(thread, walk, rule.base, &cfa))
        return false;
    cfa += (uint64_t)rule.offset;
    if ((rule.flags & RULE_LOADS_CFA) && !load(walk, cfa, &cfa))
        return false;
    cfa += rule.flags & RULE_CFA_PLUS_WORD ? WORD : 0;
    if (!(rule.link == DWARF_SP ? load(walk, cfa - WORD, &key)
                                : read_register(thread, walk, rule.link, &key)))
        return false;
    uint64_t saves = rule.flags & RULE_SAVES_AT_FP ? walk->fp : cfa;
    walk->key = key;
    walk->sp = cfa;
    return restore(walk, saves, rule.fp_slot, &walk->fp) && restore(walk, saves, rule.bp_slot, &walk->bp);
}

static bool step_past_signal(struct walk *walk) {
    walk->context = walk->sp;
    bool is_read = load(walk, walk->context + offset_in_context(REGISTERS), &walk->key) &&
                   load(walk, walk->context + offset_in_context(STACK_POINTER), &walk->sp) &&
                   load(walk, walk->context + offset_in_context(FRAME_POINTER), &walk->fp) &&
                   load(walk, walk->context + offset_in_context(BASE_POINTER), &walk->bp);
    walk->key |= IS_EXACT;
    return is_read;
}

/* The register may be no frame pointer at all, so it must lead a little way up the stack, to a real return
 * address. */
static bool step_by_frame_pointer(struct walk *walk, struct rule_cache *cache) {
    static const struct frame_rule rule = {2 * WORD, .base = DWARF_FP, .fp_slot = -2, .bp_slot = SLOT_LOST};
    if (walk->fp - walk->sp >= LARGEST_FRAME || walk->fp % WORD || !step_plainly(walk, rule) || !walk->key)
        return false;
    struct frame_rule next = rule_for(cache, walk->key);
    return next.kind != RULE_OUTERMOST || !(next.flags & RULE_IS_PLANTED);
}

/* The walk goes by value, so that the common path can keep it in registers. It ends with a key of 0. */
__attribute__((noinline)) static struct walk step_rarely(struct thread *thread, struct walk walk,
                                                         struct frame_rule rule) {
    bool has_caller = (rule.kind == RULE_GENERAL && step_generally(thread, &walk, rule)) ||
                      (rule.kind == RULE_SIGNAL && step_past_signal(&walk)) ||
                      (rule.kind == RULE_NONE && step_by_frame_pointer(&walk, &thread->rules));
    walk.key = has_caller ? walk.key : 0;
    return walk;
}

/* False at the outermost frame. */
static inline bool step(struct thread *thread, struct walk *walk, struct frame_rule rule) {
    if (rule.kind == RULE_PLAIN)
        return step_plainly(walk, rule) && walk->key;
    *walk = step_rarely(thread, *walk, rule);
    return walk->key;
}

static inline uint64_t pc_within(uint64_t key, struct frame_rule rule) {
    return key & IS_EXACT ? key - IS_EXACT : key - !(rule.flags & RULE_IS_PLANTED);
}

static inline bool begin_walk(struct thread *thread, uint64_t pc, bool is_exact, struct walk *walk) {
    const uint64_t *registers = thread->registers;
    *walk = (struct walk){is_exact ? pc | IS_EXACT : pc, registers[STACK_POINTER], registers[FRAME_POINTER],
                          registers[BASE_POINTER],       (uint64_t)thread,         0};
    if (thread->rules.slots && thread->rules.unloads == process.unloads)
        return walk->key;
    thread->call_stack.repeatable = 0;
    return empty_rule_cache(&thread->rules) && walk->key;
}

size_t unwind(struct thread *thread, uint64_t pc, bool is_exact, uint64_t *pcs, size_t most) {
    struct walk walk;
    size_t count = 0;
    for (bool has_frame = begin_walk(thread, pc, is_exact, &walk); has_frame && count < most;) {
        struct frame_rule rule = rule_for(&thread->rules, walk.key);
        pcs[count++] = pc_within(walk.key, rule);
        has_frame = step(thread, &walk, rule);
    }
    return count;
}

uint64_t outermost_stack_pointer(struct thread *thread) {
    struct walk walk;
    uint64_t outermost = 0;
    for (bool has_frame = begin_walk(thread, thread->pc, true, &walk); has_frame && walk.sp > outermost;) {
        outermost = walk.sp;
        has_frame = step(thread, &walk, rule_for(&thread->rules, walk.key));
    }
    return outermost;
}

bool find_frame(struct thread *thread, const struct thread *owner, uint64_t address,
                struct found_frame *place) {
    struct walk walk;
    const uint64_t *registers = owner->registers;
    uint64_t lowest = registers[STACK_POINTER] - STACK_RED_ZONE;
    bool has_frame = address >= lowest && begin_walk(thread, owner->pc, true, &walk);
    walk.sp = registers[STACK_POINTER], walk.fp = registers[FRAME_POINTER], walk.bp = registers[BASE_POINTER];
    for (unsigned depth = 0; has_frame && depth < CALL_STACK_LIMIT; depth++, lowest = walk.sp) {
        struct frame_rule rule = rule_for(&thread->rules, walk.key);
        *place = (struct found_frame){pc_within(walk.key, rule), walk.sp, walk.fp};
        has_frame = step(thread, &walk, rule);
        place->cfa = walk.sp;
        if (has_frame && rule.kind != RULE_SIGNAL && address >= lowest && address < walk.sp)
            return true;
    }
    return false;
}

/* How many outer frames would be found again by a walk that reached the innermost of them. Unlike a walk's,
 * these loads do not wait for each other. */
static inline size_t count_unchanged(const struct call_stack *stack, struct walk *walk) {
    const struct stack_frame *frame = stack->frames, *end = frame + stack->repeatable;
    for (uint64_t word; frame < end && frame->sp >= walk->sp; frame++)
        if (!load(walk, frame->sp - WORD, &word) || word != frame->key ||
            (frame->fp_place && (!load(walk, frame->fp_place, &word) || word != frame->fp)))
            return (size_t)(frame - stack->frames) + 1;
    return (size_t)(frame - stack->frames);
}

struct fresh_frame {
    uint64_t key, sp, fp;
    struct frame_rule rule;
};

static inline void push_frame(struct call_stack *stack, const struct fresh_frame *fresh) {
    struct stack_frame *frame = &stack->frames[stack->depth], *caller = stack->depth ? frame - 1 : NULL;
    struct frame_rule rule = fresh->rule;
    uint64_t pc = pc_within(fresh->key, rule);
    bool caller_needs_fp = caller && caller->needs_fp, saves_fp = rule.fp_slot != SLOT_UNSAVED;
    __uint128_t product = (__uint128_t)((caller ? caller->hash : 0) ^ pc) * 0x9e3779b97f4a7c15;
    frame->sp = fresh->sp; /* one by one, since an initialiser becomes a slow string instruction */
    frame->key = fresh->key;
    frame->fp = fresh->fp;
    frame->fp_place = 0;
    frame->pc = pc;
    frame->hash = ((uint64_t)product ^ (uint64_t)(product >> 64)) + 1;
    frame->needs_fp = rule.base == DWARF_FP || (caller_needs_fp && !saves_fp);
    if (caller)
        caller->fp_place = caller_needs_fp && saves_fp ? caller->sp + (uint64_t)(rule.fp_slot * WORD) : 0;
    bool is_simple =
        caller ? rule.kind == RULE_PLAIN && rule.fp_slot != SLOT_LOST : rule.kind == RULE_OUTERMOST;
    stack->repeatable += is_simple && stack->repeatable == stack->depth;
    stack->depth++;
}

void update_call_stack(struct thread *thread, uint64_t pc, bool is_exact, uint64_t sp) {
    struct call_stack *stack = &thread->call_stack;
    struct fresh_frame fresh[CALL_STACK_LIMIT];
    struct walk walk;
    bool has_frame = begin_walk(thread, pc, is_exact, &walk);
    walk.sp = sp;
    stack->updates++;
    size_t kept = count_unchanged(stack, &walk), count = 0;
    while (has_frame && count < CALL_STACK_LIMIT) {
        while (kept && stack->frames[kept - 1].sp < walk.sp)
            kept--;
        const struct stack_frame *old = kept ? &stack->frames[kept - 1] : NULL;
        if (old && old->sp == walk.sp && old->key == walk.key && (!old->needs_fp || old->fp == walk.fp) &&
            kept + count <= CALL_STACK_LIMIT)
            break;
        fresh[count] = (struct fresh_frame){walk.key, walk.sp, walk.fp, rule_for(&thread->rules, walk.key)};
        has_frame = step(thread, &walk, fresh[count++].rule);
    }
    if (has_frame && count == CALL_STACK_LIMIT)
        fresh[count - 1] = (struct fresh_frame){.key = PC_TRUNCATED | IS_EXACT};
    stack->depth = stack->repeatable = has_frame && count < CALL_STACK_LIMIT ? (uint32_t)kept : 0;
    while (count)
        push_frame(stack, &fresh[--count]);
}
