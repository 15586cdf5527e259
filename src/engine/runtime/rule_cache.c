#include "engine/runtime/rule_cache.h"

#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/processor.h"

enum { WORD = 8, FIRST_CAPACITY = 256, LAST_CAPACITY = 1 << 20 };
/* A static program has no .eh_frame_hdr, and needs the same table made for it. */
static void index_frames(struct module *module) {
    struct frame_index *index = &module->frame_index;
    module->frame_bookmark.program = NULL;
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

static struct frame_rule ask_for_rule(int32_t module, uint64_t address, bool is_return_address) {
    struct thread *thread = current_thread();
    struct mailbox *mailbox = &thread->channel->mailbox;
    mailbox->frame.module = module;
    mailbox->frame.address = address;
    mailbox->frame.is_return_address = is_return_address;
    return ask_supervisor(thread, REQUEST_FRAME_RULE) ? mailbox->frame.rule
                                                      : (struct frame_rule){.kind = RULE_NONE};
}

static struct frame_rule work_out_rule(uint64_t key) {
    uint64_t pc = key & IS_EXACT ? key - IS_EXACT : key - 1;
    struct frame_rule rule = {.kind = RULE_NONE};
    acquire_lightly(&process.lock);
    struct module *module = module_at(pc);
    if (module && !module->frame_index.start)
        index_frames(module);
    if (module)
        rule = frame_rule_at(&module->frame_index, &module->frame_bookmark, pc);
    int32_t number = module ? module->number : -1;
    uint64_t address = module ? (key & ~IS_EXACT) - module->bias : 0;
    bool is_code = first_overlap(&code_map, pc, pc + 1);
    release(&process.lock);
    if (!is_code && (key & IS_EXACT)) /* a call has just gone astray */
        return (struct frame_rule){WORD, RULE_PLAIN, .base = DWARF_SP, .fp_slot = SLOT_UNSAVED,
                                   .bp_slot = SLOT_UNSAVED};
    if (!(key & IS_EXACT) && (rule.kind == RULE_SIGNAL || !follows_call(key)))
        return (struct frame_rule){.kind = rule.kind == RULE_SIGNAL ? RULE_SIGNAL : RULE_OUTERMOST,
                                   .flags = RULE_IS_PLANTED};
    return rule.kind == RULE_NONE && number >= 0 ? ask_for_rule(number, address, !(key & IS_EXACT)) : rule;
}

static bool resize(struct rule_cache *cache, uint32_t capacity, bool keeps_rules) {
    struct rule_cache old = *cache;
    struct cached_rule *slots = map_dense_pages(capacity * sizeof *slots);
    if (!slots)
        return false;
    *cache = (struct rule_cache){slots, capacity, keeps_rules ? old.count : 0, process.unloads};
    for (uint32_t i = 0; keeps_rules && i < old.capacity; i++)
        if (old.slots[i].key)
            *rule_slot(cache, old.slots[i].key) = old.slots[i];
    if (old.slots)
        SYSCALL(munmap, old.slots, old.capacity * sizeof *slots);
    return true;
}

struct frame_rule learn_rule(struct rule_cache *cache, uint64_t key) {
    struct frame_rule rule = work_out_rule(key);
    bool can_grow = cache->capacity < LAST_CAPACITY;
    if (2 * cache->count < cache->capacity ||
        resize(cache, can_grow ? 4 * cache->capacity : FIRST_CAPACITY, can_grow)) {
        *rule_slot(cache, key) = (struct cached_rule){key, rule};
        cache->count++;
    }
    return rule;
}

bool empty_rule_cache(struct rule_cache *cache) {
    return resize(cache, FIRST_CAPACITY, false);
}
