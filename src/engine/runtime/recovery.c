/* Turns the state at a fault in translated code into the program's, and ends the block's record there. */
#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"
#include "engine/runtime/log.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"

static const struct unit_site *find_site(const struct unit_header *unit, uint64_t address, bool is_trap) {
    const struct unit_site *sites = unit_part(unit, unit->sites);
    uint64_t offset = address - (uint64_t)unit;
    size_t low = PARTITION_POINT(i, unit->site_count, sites[i].code < offset);
    for (; low < unit->site_count && sites[low].code == offset; low++)
        if (((sites[low].state & SITE_AFTER_TRAP) != 0) == is_trap)
            return &sites[low];
    return NULL;
}

static void finish_record(struct thread *thread, const struct unit_site *site) {
    uint8_t *record = thread->log.cursor;
    if (site->state & SITE_STRING)
        memcpy(record + site->detail, &thread->registers[site->reg], sizeof(uint64_t));
    if (site->state & SITE_GATHER)
        keep_completed_elements(site, record + site->detail);
    if (site->state & SITE_LAST_STAMP)
        memcpy(record + site->size - sizeof(uint64_t), &(uint64_t){read_clock()}, sizeof(uint64_t));
    log_cut(thread, site->completed, site->size);
}

static void recover(struct thread *thread, const struct unit_header *unit, const struct unit_site *site) {
    uint64_t address = thread->pc;
    recover_registers(thread, site);
    thread->pc = pc_of(unit, site->pc);
    if (thread->signal.info.si_addr == (void *)address)
        thread->signal.info.si_addr = (void *)thread->pc;
    thread->cursor += (counts_by_cursor(unit->mode) ? site->size : 0) - site->advance;
    leave_translated_code(thread);
    if (unit->mode & MODE_LOGGING)
        finish_record(thread, site);
}

static void finish_step(struct thread *thread) {
    thread->is_stepping = false;
    end_single_step(thread);
    if (!thread->signal_pending || !thread->signal.is_fault) {
        uint64_t next = thread->pc;
        thread->pc = thread->stepped_pc;
        report_gap(thread, GAP_INSTRUCTION, thread->pc);
        thread->pc = next;
    }
    if (thread->logging)
        log_sync(thread);
}

/* The thread was on its way to the wrong entry, whose check would have sent it to the runtime anyway. */
static const void *redo_lookup(struct thread *thread) {
    recover_lookup(thread);
    finish_delivery(thread, thread->signal.mask | thread->blocked_faults);
    return on_miss(thread);
}

static const struct unit_header *unit_at(uint64_t address, bool *is_retired) {
    const struct unit_header *unit = anonymous_unit_at(address);
    if (!unit) {
        acquire_lightly(&process.lock);
        unit = stored_unit_at(address);
        *is_retired = was_arena(address);
        release(&process.lock);
    }
    return unit;
}

bool is_program_instruction(uint64_t address) {
    const struct unit_header *unit = unit_at(address, &(bool){false});
    return unit && find_site(unit, address, false);
}

const void *on_fault(struct thread *thread) {
    if (thread->is_stepping) {
        finish_step(thread);
        return dispatch(thread);
    }
    bool is_retired = false;
    const struct unit_header *unit = unit_at(thread->pc, &is_retired);
    int number = thread->signal.info.si_signo;
    const struct unit_site *site = unit ? find_site(unit, thread->pc, number == SIGTRAP) : NULL;
    if (!site && is_retired)
        return redo_lookup(thread);
    if (!site) {
        warn("the program faulted in a state that cannot be recovered, so its handler is not run");
        thread->log.is_open = false;
        die_by_signal(thread, number, false);
    }
    recover(thread, unit, site);
    return dispatch(thread);
}
