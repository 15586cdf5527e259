/* Where a thread comes between two runs of translated code. */
#include "abi/shadow.h"
#include "engine/runtime/check/check.h"
#include "engine/runtime/code.h"
#include "engine/runtime/detach.h"
#include "engine/runtime/hooks.h"
#include "engine/runtime/log.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/sequences.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/syscalls.h"
#include "engine/runtime/window.h"

void leave_translated_code(struct thread *thread) {
    __atomic_store_n(&thread->cache_epoch, 0, __ATOMIC_RELEASE);
    thread->spares_red_zone = false;
    if (thread->logging)
        thread->log.cursor = thread->cursor;
    else if (counts_by_cursor(process.session->modes[OUTSIDE_WINDOWS]))
        thread->instructions += (uint64_t)(thread->cursor - thread->counter);
}

static uint8_t *quiet_cursor(struct thread *thread) {
    if (process.session->modes[OUTSIDE_WINDOWS] != MODE_QUIET)
        return thread->counter;
    __atomic_store_n(thread->channel->quiet_cursor, UINT64_MAX, __ATOMIC_RELAXED);
    return (uint8_t *)thread->channel->quiet_cursor;
}

static void set_cursor(struct thread *thread) {
    uint64_t interval = poll_interval(thread);
    if (thread->logging)
        log_reserve(thread, 0);
    thread->cursor = thread->logging ? thread->log.cursor : quiet_cursor(thread);
    thread->parked_cursor = (uint64_t)thread->cursor;
    thread->stamp_end = thread->logging && !process.session->instruction_limit ? thread->log.end : NULL;
    __atomic_store_n(&thread->limit, (uint64_t)thread->cursor + interval, __ATOMIC_RELAXED);
    __atomic_store_n(&thread->negated_limit, -((uint64_t)thread->cursor + interval), __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__atomic_load_n(&thread->attention, __ATOMIC_RELAXED))
        call_attention(thread);
}

static void set_table(struct thread *thread) {
    if (!thread->stepwise_table && (process.session->modes[OUTSIDE_WINDOWS] & MODE_SHADOW))
        thread->stepwise_table = table_for(TABLE_STEPWISE);
    if (!process.missing_table && (!thread->logging || process.session->chooses_modules))
        process.missing_table = table_for(TABLE_WATCH);
    thread->table = thread->real_table = table_for(thread->logging ? TABLE_LOGGING : TABLE_QUIET);
    if (thread->watch_count || thread->sequence.end) {
        thread->table = table_for(TABLE_WATCH);
        thread->negated_watch = thread->sequence.end ? 0 : -watched_stack_pointer(thread);
    }
}

/* Deals with everything that can come between the thread and its next instruction. */
static const struct found_entry *reach_entry(struct thread *thread, bool runs_hooks) {
    for (;;) {
        __atomic_store_n(&thread->attention, 0, __ATOMIC_RELAXED);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        if (__atomic_load_n(&thread->awaits_core, __ATOMIC_RELAXED))
            park_for_core(thread);
        if (__atomic_load_n(&check_wants_pause, __ATOMIC_RELAXED))
            check_pause(thread);
        if (__atomic_load_n(&thread->channel->expects_patch, __ATOMIC_RELAXED)) {
            thread->channel->expects_patch = 0;
            expect_code_to_change();
        }
        if (thread->watch_count)
            end_watches(thread);
        if (!(thread->sequence.end && follow_sequence(thread)) &&
            __atomic_load_n(&thread->signal_pending, __ATOMIC_RELAXED)) {
            deliver_signal(thread);
            runs_hooks = true;
            continue;
        }
        if (thread->wants_single_step)
            detach(thread, GAP_SINGLE_STEP);
        if (thread->group->detached) {
            go_native(thread);
            continue;
        }
        update_window(thread);
        const struct found_entry *found = find_entry(thread);
        if (!found)
            continue;
        if (!found->hook_count || !runs_hooks)
            return found;
        bool was_in_chosen_function = thread->in_chosen_function;
        runs_hooks = run_hooks(thread, found->hooks, found->hook_count);
        if (!runs_hooks && thread->in_chosen_function == was_in_chosen_function)
            return found;
    }
}

/* Or NULL, if the translation has been withdrawn meanwhile. */
static const void *begin_running(struct thread *thread, const struct found_entry *found) {
    __atomic_store_n(&thread->cache_epoch, __atomic_load_n(&cache_epoch, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
    /* Stored code is never overwritten, and is left only through the table. */
    if (unit_of_entry(found->entry)->mode & MODE_ANONYMOUS)
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (found->generation == __atomic_load_n(&process.generation, __ATOMIC_SEQ_CST))
        return (const void *)code_of(found->entry, found->entry->past_poll);
    __atomic_store_n(&thread->cache_epoch, 0, __ATOMIC_RELEASE);
    return NULL;
}

/* It goes in past the entry's poll: so it makes progress, and a hooked function is not entered twice. */
static const void *enter(struct thread *thread, bool runs_hooks, const struct unit_header *linker,
                         uint32_t link) {
    for (;; runs_hooks = false) {
        const struct found_entry *found = reach_entry(thread, runs_hooks);
        if (linker && found->pc == pc_of(linker, ((const int32_t *)unit_part(linker, linker->targets))[link]))
            link_unit(linker, link, found);
        set_table(thread);
        set_cursor(thread);
        uint64_t stack_pointer = thread->registers[STACK_POINTER];
        thread->stack_floor = stack_pointer + NEGATED_WIDEST_STACK_REACH;
        thread->stack_shadow = (uint64_t)shadow_of(stack_pointer) - stack_pointer;
        const void *code = begin_running(thread, found);
        if (code)
            return code;
    }
}

/* The thread is in the middle of a block, so signals and the like wait for its next poll. */
static const void *enter_stepwise(struct thread *thread) {
    const struct found_entry *found = find_entry(thread);
    const void *code = found ? begin_running(thread, found) : NULL;
    thread->stepwise = 0;
    return code ?: enter(thread, false, NULL, 0);
}

const void *dispatch(struct thread *thread) {
    return enter(thread, true, NULL, 0);
}

const void *on_miss(struct thread *thread) {
    leave_translated_code(thread);
    return thread->stepwise ? enter_stepwise(thread) : dispatch(thread);
}

static void act(struct thread *thread, unsigned reason) {
    switch (reason) {
    case GATE_POLL_AT_ENTRY:
    case GATE_POLL_AT_BLOCK:
        if (thread->logging)
            log_poll(thread);
        else
            log_park(thread);
        break;
    case GATE_SYSCALL:
        run_syscall(thread);
        break;
    case GATE_EMULATE:
        emulate_instruction(thread);
        break;
    case GATE_THREAD_POINTER:
        read_thread_pointer(thread);
        if (thread->logging)
            log_sync(thread);
        break;
    case GATE_SEQUENCE:
        enter_sequence(thread);
        break;
    case GATE_ANNOTATION:
        run_annotation(thread);
        break;
    default:
        break;
    }
}

const void *on_gate(struct thread *thread, const struct unit_header *unit) {
    unsigned reason = (uint32_t)thread->gate_reason >> GATE_REASON_SHIFT;
    uint32_t index = thread->gate_reason & ((1U << GATE_REASON_SHIFT) - 1);
    const struct unit_entry *entries = unit_part(unit, unit->entries);
    const int32_t *targets = unit_part(unit, unit->targets);
    bool is_in_block = reason == GATE_POLL_AT_BLOCK || reason == GATE_STALE;
    bool spares_red_zone = unit->spares_red_zone;
    bool cuts_record = is_in_block && (unit->mode & MODE_LOGGING);
    thread->pc = pc_of(unit, reason < GATE_LINK ? entries[index].pc : targets[index]);
    struct range source = {(uint64_t)unit->origin, (uint64_t)unit->origin + unit->source_size};
    struct range translation = {(uint64_t)unit, (uint64_t)unit + unit->size};
    leave_translated_code(thread); /* from here on, an anonymous unit may be overwritten */
    thread->spares_red_zone = spares_red_zone;
    if (cuts_record)
        log_cut(thread, 0, 1);
    if (reason == GATE_STALE) {
        acquire_lightly(&process.lock);
        withdraw_entries(source, translation);
        release(&process.lock);
    }
    act(thread, reason);
    return enter(thread, !is_in_block, reason == GATE_LINK ? unit : NULL, index);
}
