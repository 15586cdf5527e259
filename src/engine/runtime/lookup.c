/* Finds the translation of a thread's pc, and spares later branches the search. */
#include "engine/runtime/attach.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"
#include "engine/runtime/detach.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"

static uint32_t mode_for(const struct thread *thread, const struct module *module) {
    const struct session *session = process.session;
    if (!thread->logging)
        return session->modes[OUTSIDE_WINDOWS];
    bool is_chosen = module ? module->is_chosen : !session->chooses_modules;
    return session->modes[is_chosen ? FOR_CHOSEN_MODULES : FOR_OTHER_MODULES];
}

/* The executable memory around the pc. An instruction may reach into a neighbour of another kind. */
static struct range bounds_of(const struct thread *thread, const struct range_value *range, uint32_t *mode) {
    const struct range_value *next = first_overlap(&code_map, range->end, range->end + 1);
    struct range bounds = {range->start, range->end};
    if (next && range->end - thread->pc < 16) {
        bounds.end = next->end;
        *mode |= next->value == CODE_CHANGEABLE ? MODE_CHECKED : 0U;
    }
    *mode |= range->value == CODE_CHANGEABLE ? MODE_CHECKED : 0U;
    if ((*mode & MODE_CHECKED) &&
        thread->registers[STACK_POINTER] - bounds.start <= bounds.end - bounds.start)
        *mode |= MODE_ON_STACK;
    return bounds;
}

static void find_hooks(const struct module *module, struct found_entry *found) {
    uint64_t address = found->pc - module->bias;
    size_t low = PARTITION_POINT(i, module->hook_count, module->hooks[i].address < address);
    found->hooks = &module->hooks[low];
    while (low + found->hook_count < module->hook_count && found->hooks[found->hook_count].address == address)
        found->hook_count++;
}

static enum translate_reply search(struct thread *thread, struct found_entry *found) {
    const struct range_value *range = first_overlap(&code_map, thread->pc, thread->pc + 1);
    if (!range)
        return REPLY_TRUNCATED;
    struct module *module = module_of(range) ? module_of(range) : module_at(thread->pc);
    /* A restartable sequence runs as anonymous code that ends where it does, so that leaving it comes by the
     * runtime. */
    enum translate_reply reply = module_of(range) && !found->in_sequence
                                     ? find_stored_entry(thread, module, &found->entry)
                                     : REPLY_NOT_STORED;
    if (reply == REPLY_NOT_STORED) {
        hold_firmly(&process.lock);
        uint32_t mode = mode_for(thread, module) | MODE_ANONYMOUS;
        struct range bounds = bounds_of(thread, range, &mode);
        reply =
            find_anonymous_entry(thread, mode, found->in_sequence ? thread->sequence : bounds, &found->entry);
    }
    if (module && !found->is_stepwise) /* its function has been entered already */
        find_hooks(module, found);
    found->generation = process.generation;
    return reply;
}

/* The first address from the pc on that cannot be executed. */
static uint64_t end_of_code(uint64_t pc) {
    acquire_lightly(&process.lock);
    const struct range_value *range = first_overlap(&code_map, pc, pc + 1);
    uint64_t end = range && range->end - pc < 16 ? range->end : pc;
    release(&process.lock);
    return end;
}

static void refuse(struct thread *thread, enum translate_reply reply) {
    if (reply == REPLY_TRUNCATED && process.has_native_threads && adopt_code_at_pc(thread))
        return;
    if (reply == REPLY_TRUNCATED)
        raise_fetch_fault(thread, end_of_code(thread->pc));
    else if (reply == REPLY_UNKNOWN)
        step_natively(thread);
    else
        detach(thread, reply == REPLY_UNSUPPORTED ? GAP_UNSUPPORTED : GAP_NO_MEMORY);
}

/* False if the translation has been withdrawn meanwhile. */
static bool publish(const struct found_entry *found) {
    uint64_t *slot = table_slot(found->is_stepwise ? TABLE_STEPWISE
                                : found->logging   ? TABLE_LOGGING
                                                   : TABLE_QUIET,
                                found->pc);
    uint64_t verify = code_of(found->entry, found->entry->verify);
    if (__atomic_load_n(slot, __ATOMIC_RELAXED) != verify)
        __atomic_store_n(slot, verify, __ATOMIC_SEQ_CST);
    if (found->generation == __atomic_load_n(&process.generation, __ATOMIC_SEQ_CST))
        return true;
    __atomic_store_n(slot, (uint64_t)miss_routine, __ATOMIC_RELAXED);
    return false;
}

const struct found_entry *find_entry(struct thread *thread) {
    struct found_entry *found =
        &thread->recent[((2 * thread->pc + !thread->stepwise) * 0x9e3779b97f4a7c15 >> 32) % RECENT_ENTRIES];
    if (!found->entry || found->pc != thread->pc || found->logging != thread->logging ||
        found->in_sequence != (thread->sequence.end != 0) || found->is_stepwise == !thread->stepwise ||
        found->generation != __atomic_load_n(&process.generation, __ATOMIC_ACQUIRE)) {
        *found = (struct found_entry){.pc = thread->pc,
                                      .logging = thread->logging,
                                      .in_sequence = thread->sequence.end,
                                      .is_stepwise = thread->stepwise};
        acquire_lightly(&process.lock);
        enum translate_reply reply = search(thread, found);
        release(&process.lock);
        if (reply != REPLY_TRANSLATED) {
            found->entry = NULL;
            refuse(thread, reply);
            return NULL;
        }
    }
    /* Hooked functions and restartable sequences must always come by the runtime. So must anonymous code that
     * stands in for a stepwise unit, as it would not clear `stepwise`. */
    bool stands_in = found->is_stepwise && !(unit_of_entry(found->entry)->mode & MODE_STEPWISE);
    return found->hook_count || found->in_sequence || stands_in || publish(found) ? found : NULL;
}

void link_unit(const struct unit_header *unit, uint32_t target, const struct found_entry *found) {
    if (found->hook_count || unit_of_entry(found->entry)->mode != (unit->mode & ~(unsigned)MODE_STEPWISE))
        return;
    acquire_lightly(&process.lock);
    if (found->generation == process.generation)
        __atomic_store_n(&data_of(unit)->links[target], code_of(found->entry, found->entry->direct),
                         __ATOMIC_RELAXED);
    release(&process.lock);
}
