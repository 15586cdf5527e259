#include "runtime/unwind.h"

#include "runtime/code.h"
#include "runtime/guarded.h"

#include <sys/ucontext.h>

enum { WORD = 8, FIRST_CAPACITY = 256, LAST_CAPACITY = 1 << 20, LARGEST_FRAME = 1 << 20 };
enum { CALL_DIRECT = 0xe8, CALL_INDIRECT = 0xff };

/* Beside enum rule_flags: no call precedes the address, so it was planted, as at the root of a coroutine. */
enum { RULE_IS_PLANTED = 16 };

/* In a key, beside the pc. */
#define IS_EXACT (UINT64_C(1) << 63)

struct cached_rule {
    uint64_t key; /* 0 if unused */
    struct frame_rule rule;
};

/* A static program has no .eh_frame_hdr, and needs the same table made for it. */
static void index_frames(struct module *module) {
    struct frame_index *index = &module->frame_index;
    *index = (struct frame_index){.start = (const uint8_t *)module->span.start,
                                  .end = (const uint8_t *)module->span.end};
    uint64_t address = module->frame_header ? module->frame_header : module->frames, probe;
    if (address < module->span.start || address >= module->span.end || !read_word(address, &probe))
        return;
    const uint8_t *bytes = (const uint8_t *)address;
    if (module->frame_header)
        frame_index_from_header(index, bytes);
    else
        frame_index_build(index, bytes,
                          map_pages(frame_index_build(index, bytes, NULL) * sizeof *index->entries));
}

static bool follows_call(uint64_t address) {
    uint8_t before[WORD];
    if (!read_word(address - WORD, (uint64_t *)before))
        return false;
    bool is_call = before[WORD - 5] == CALL_DIRECT;
    for (unsigned i = 1; i + 1 < WORD; i++)
        is_call |= before[i] == CALL_INDIRECT && (before[i + 1] >> 3 & 7) == 2;
    return is_call;
}

static struct frame_rule work_out_rule(uint64_t key) {
    uint64_t pc = key & IS_EXACT ? key - IS_EXACT : key - 1;
    struct frame_rule rule = {.kind = RULE_NONE};
    acquire(&process.lock);
    struct module *module = module_at(pc);
    if (module && !module->frame_index.start)
        index_frames(module);
    if (module)
        rule = frame_rule_at(&module->frame_index, pc);
    release(&process.lock);
    if (!(key & IS_EXACT) && (rule.kind == RULE_SIGNAL || !follows_call(key)))
        return (struct frame_rule){.kind = rule.kind == RULE_SIGNAL ? RULE_SIGNAL : RULE_OUTERMOST,
                                   .flags = RULE_IS_PLANTED};
    return rule;
}

static inline struct cached_rule *slot_for(const struct rule_cache *cache, uint64_t key) {
    uint32_t index = (uint32_t)(key * 0x9e3779b97f4a7c15 >> 40);
    while (cache->slots[index &= cache->capacity - 1].key != key && cache->slots[index].key)
        index++;
    return &cache->slots[index];
}

static bool resize(struct rule_cache *cache, uint32_t capacity, bool keeps_rules) {
    struct rule_cache old = *cache;
    struct cached_rule *slots = map_pages(capacity * sizeof *slots);
    if (!slots)
        return false;
    *cache = (struct rule_cache){slots, capacity, keeps_rules ? old.count : 0, process.unloads};
    for (uint32_t i = 0; keeps_rules && i < old.capacity; i++)
        if (old.slots[i].key)
            *slot_for(cache, old.slots[i].key) = old.slots[i];
    if (old.slots)
        SYSCALL(munmap, old.slots, old.capacity * sizeof *slots);
    return true;
}

__attribute__((noinline)) static struct frame_rule learn_rule(struct rule_cache *cache, uint64_t key) {
    struct frame_rule rule = work_out_rule(key);
    bool can_grow = cache->capacity < LAST_CAPACITY;
    if (2 * cache->count < cache->capacity ||
        resize(cache, can_grow ? 4 * cache->capacity : FIRST_CAPACITY, can_grow)) {
        *slot_for(cache, key) = (struct cached_rule){key, rule};
        cache->count++;
    }
    return rule;
}

struct walk {
    uint64_t key, rsp, rbp, rbx;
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
    uint64_t cfa = (rule.base == DWARF_RSP ? walk->rsp : walk->rbp) + (uint64_t)rule.offset;
    walk->rsp = cfa;
    return load(walk, cfa - WORD, &walk->key) && restore(walk, cfa, rule.rbp_slot, &walk->rbp) &&
           restore(walk, cfa, rule.rbx_slot, &walk->rbx);
}

/* Registers that calls need not keep are known only where the walk began, or where a signal came. */
static bool read_register(const struct thread *thread, struct walk *walk, unsigned number, uint64_t *value) {
    static const uint8_t in_thread[] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, 8, 9, 10, 11, 12, 13, 14, 15};
    static const uint8_t in_context[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                         REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                         REG_R12, REG_R13, REG_R14, REG_R15};
    if (number == DWARF_RSP || number == DWARF_RBP || number == DWARF_RBX) {
        *value = number == DWARF_RSP ? walk->rsp : number == DWARF_RBP ? walk->rbp : walk->rbx;
        return true;
    }
    *value = thread->registers[in_thread[number]];
    return (walk->key & IS_EXACT) &&
           (!walk->context || load(walk, walk->context + in_context[number] * WORD, value));
}

static bool step_generally(const struct thread *thread, struct walk *walk, struct frame_rule rule) {
    uint64_t cfa, key;
    if (!read_register(thread, walk, rule.base, &cfa))
        return false;
    cfa += (uint64_t)rule.offset;
    if ((rule.flags & RULE_LOADS_CFA) && !load(walk, cfa, &cfa))
        return false;
    cfa += rule.flags & RULE_CFA_PLUS_WORD ? WORD : 0;
    if (!(rule.link == DWARF_RSP ? load(walk, cfa - WORD, &key)
                                 : read_register(thread, walk, rule.link, &key)))
        return false;
    uint64_t saves = rule.flags & RULE_SAVES_AT_RBP ? walk->rbp : cfa;
    walk->key = key;
    walk->rsp = cfa;
    return restore(walk, saves, rule.rbp_slot, &walk->rbp) && restore(walk, saves, rule.rbx_slot, &walk->rbx);
}

static bool step_past_signal(struct walk *walk) {
    uint64_t registers = walk->context = walk->rsp + offsetof(ucontext_t, uc_mcontext.gregs);
    bool is_read = load(walk, registers + REG_RIP * WORD, &walk->key) &&
                   load(walk, registers + REG_RSP * WORD, &walk->rsp) &&
                   load(walk, registers + REG_RBP * WORD, &walk->rbp) &&
                   load(walk, registers + REG_RBX * WORD, &walk->rbx);
    walk->key |= IS_EXACT;
    return is_read;
}

/* rbp may be no frame pointer at all, so it must lead a little way up the stack, to a real return address. */
static bool step_by_frame_pointer(struct walk *walk, struct rule_cache *cache) {
    static const struct frame_rule rule = {2 * WORD, .base = DWARF_RBP, .rbp_slot = -2,
                                           .rbx_slot = SLOT_LOST};
    if (walk->rbp - walk->rsp >= LARGEST_FRAME || walk->rbp % WORD || !step_plainly(walk, rule) || !walk->key)
        return false;
    const struct cached_rule *slot = slot_for(cache, walk->key);
    struct frame_rule next = slot->key ? slot->rule : learn_rule(cache, walk->key);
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

size_t unwind(struct thread *thread, uint64_t pc, bool is_exact, uint64_t *pcs, size_t most) {
    struct rule_cache *cache = &thread->rules;
    if ((!cache->slots || cache->unloads != process.unloads) && !resize(cache, FIRST_CAPACITY, false))
        return 0;
    const uint64_t *registers = thread->registers;
    struct walk walk = {
        is_exact ? pc | IS_EXACT : pc, registers[RSP], registers[RBP], registers[RBX], (uint64_t)thread, 0};
    size_t count = 0;
    while (count < most && walk.key) {
        const struct cached_rule *slot = slot_for(cache, walk.key);
        struct frame_rule rule = slot->key ? slot->rule : learn_rule(cache, walk.key);
        pcs[count++] = walk.key & IS_EXACT ? walk.key - IS_EXACT : walk.key - !(rule.flags & RULE_IS_PLANTED);
        if (rule.kind == RULE_OUTERMOST)
            break;
        if (rule.kind != RULE_PLAIN)
            walk = step_rarely(thread, walk, rule);
        else if (!step_plainly(&walk, rule))
            break;
    }
    return count;
}
