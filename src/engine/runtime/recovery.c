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

static void recover_registers(struct thread *thread, const struct unit_site *site) {
    uint64_t *registers = thread->registers;
    thread->cursor = (uint8_t *)(site->state & (SITE_R11_LIVE | SITE_R11_BORROWED) ? thread->parked_cursor
                                                                                   : registers[R11]);
    if (!(site->state & SITE_R11_LIVE))
        registers[R11] = thread->r11_before_fault;
    if (site->state & SITE_RAX_SAVED)
        memcpy(&registers[RAX], thread->cursor + site->detail, sizeof(uint64_t));
    if (site->state & SITE_SCRATCH)
        registers[site->reg] = thread->spill_scratch;
}

/* The processor clears an element's mask once it is done, so those that are still set did not happen. */
static void keep_completed_elements(const struct unit_site *site, uint8_t *logged_mask) {
    unsigned kind = site->reg >> SITE_MASK_SHIFT;
    size_t size = kind ? 1U << kind : sizeof(uint64_t);
    uint8_t remaining[32];
    read_mask_register(site->reg & ((1U << SITE_MASK_SHIFT) - 1), kind == 0, remaining, size);
    for (size_t i = 0; i < size; i++)
        logged_mask[i] &= (uint8_t)~remaining[i];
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
    thread->flags &= ~(uint64_t)TRAP_FLAG;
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
    thread->cursor = (uint8_t *)thread->registers[R11];
    thread->pc = ~thread->registers[RAX];
    thread->registers[R11] = thread->r11_before_fault;
    memcpy(&thread->registers[RAX], thread->cursor + EDGE_RAX, sizeof(uint64_t));
    memcpy(&thread->registers[RCX], thread->cursor + EDGE_RCX, sizeof(uint64_t));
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
        die_by_signal(thread, number);
    }
    recover(thread, unit, site);
    return dispatch(thread);
}
