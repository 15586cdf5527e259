/*
 * Takes in what a source has fetched. Units and bindings apply at once, because their numbers are never
 * reused. Other records wait their turn, at a time that puts each after whatever it depends on.
 */
#include "trace/read/reader.h"

#include "base/memory.h"
#include "trace/read/numbered.h"

#include <stdlib.h>

void space_drop(struct space *space) {
    if (--space->users == 0) {
        entries_free(&space->entries);
        free(space);
    }
}

static bool reads_logs(const struct memtick_reader *reader) {
    return reader->options.detail != MEMTICK_DETAIL_RECORDS;
}

static bool start_space(struct memtick_reader *reader, const struct record *record) {
    const struct record_space *start = &record->space;
    if (!NUMBERED_MAKE_ROOM(reader->spaces, start->space))
        return false;
    const struct space *parent = NUMBERED_AT(reader->spaces, start->parent);
    struct space *space = allocate(1, sizeof *space);
    space->entries.pages_in_use = &reader->entry_pages;
    space->users = 1;
    space->start_tsc = space->latest_tsc = greater(record->tsc, parent ? parent->latest_tsc : 0);
    if (parent)
        entries_inherit(&space->entries, &parent->entries, start->inherited_entries);
    reader->spaces[start->space] = space;
    records_add(reader, record, space->start_tsc);
    return true;
}

static bool end_space(struct memtick_reader *reader, const struct record *record) {
    struct space *space = NUMBERED_AT(reader->spaces, record->space.space);
    if (!space)
        return false;
    reader->spaces[record->space.space] = NULL;
    space_drop(space);
    records_add(reader, record, greater(record->tsc, reader->latest_record_tsc));
    return true;
}

static bool change_modules(struct memtick_reader *reader, const struct record *record) {
    struct space *space = NUMBERED_AT(reader->spaces, record->module.space);
    if (!space)
        return false;
    space->latest_tsc = greater(record->tsc, space->latest_tsc);
    records_add(reader, record, space->latest_tsc);
    return true;
}

static bool start_thread(struct memtick_reader *reader, const struct record *record) {
    const struct record_thread *start = &record->thread;
    struct space *space = NUMBERED_AT(reader->spaces, start->space);
    if (!space || !NUMBERED_MAKE_ROOM(reader->lanes, start->thread))
        return false;
    struct lane *lane = allocate(1, sizeof *lane);
    lane->thread = (struct memtick_thread){start->thread, start->space, start->pid, start->tid, 0};
    lane->space = space;
    space->users++;
    lane->decoder.entries = &space->entries;
    lane->decoder.space_key = space_key(start->space);
    lane->decoder.code = &reader->code;
    lane->decoder.summary = &reader->summary;
    lane->decoder.batch.thread = &lane->thread;
    lane->queued_until = records_add(reader, record, greater(record->tsc, space->start_tsc))->tsc;
    reader->lanes[start->thread] = lane;
    return true;
}

static bool end_thread(struct memtick_reader *reader, const struct record *record) {
    struct lane *lane = NUMBERED_AT(reader->lanes, record->thread.thread);
    if (!lane || lane->has_ended)
        return false;
    /* Records go before batches of the same time. */
    struct memtick_record *end = records_add(reader, record, greater(record->tsc, lane->queued_until + 1));
    end->space = lane->thread.space;
    end->pid = lane->thread.pid;
    end->tid = lane->thread.tid;
    lane->has_ended = true;
    if (!lane->oldest && !lane->is_lent)
        lane_free(reader, lane);
    return true;
}

static bool bind_unit(struct memtick_reader *reader, const struct record_binding *binding) {
    struct space *space = NUMBERED_AT(reader->spaces, binding->space);
    struct unit *unit = code_unit(&reader->code, binding->unit);
    pthread_mutex_lock(&reader->binding_lock);
    bool is_bound = space && unit && entries_bind(&space->entries, unit, binding->first_entry, binding->bias);
    pthread_mutex_unlock(&reader->binding_lock);
    return is_bound;
}

static void read_clock(struct memtick_reader *reader, const struct record *record) {
    const struct memtick_record *clock = records_add(reader, record, record->tsc),
                                *first = &reader->first_clock;
    struct memtick_summary *summary = &reader->summary;
    if (!first->kind) {
        reader->first_clock = *clock;
        summary->realtime_ns = clock->realtime_ns;
    } else if (clock->tsc > first->tsc && clock->monotonic_ns > first->monotonic_ns) {
        double ns_per_tick =
            (double)(clock->monotonic_ns - first->monotonic_ns) / (double)(clock->tsc - first->tsc);
        double lead_ns = (double)(first->tsc - summary->first_tsc) * ns_per_tick;
        summary->ticks_per_second = 1e9 / ns_per_tick;
        if (lead_ns < (double)first->realtime_ns)
            summary->realtime_ns = first->realtime_ns - (uint64_t)lead_ns;
    }
}

static bool take_machine(struct memtick_reader *reader, const struct record_machine *machine) {
    if (machine->stack_pointer >= REGISTER_THREAD_POINTER || reader->lanes)
        return false;
    reader->summary.machine = machine->elf_machine;
    reader->summary.page_size = machine->page_size;
    reader->code.stack_pointer = machine->stack_pointer;
    return true;
}

static bool apply_record(struct memtick_reader *reader, const struct record *record) {
    switch (record->kind) {
    case RECORD_UNIT:
        return !reads_logs(reader) || code_add_unit(&reader->code, record->unit.unit, record->unit.descriptor,
                                                    record->unit.size, reader->summary.format_version);
    case RECORD_BINDING:
        return !reads_logs(reader) || bind_unit(reader, &record->binding);
    case RECORD_SPACE_START:
        return start_space(reader, record);
    case RECORD_SPACE_END:
        return end_space(reader, record);
    case RECORD_THREAD_START:
        return start_thread(reader, record);
    case RECORD_THREAD_END:
        return end_thread(reader, record);
    case RECORD_MODULE_LOAD:
    case RECORD_MODULE_UNLOAD:
        return change_modules(reader, record);
    case RECORD_CLOCK:
        read_clock(reader, record);
        return true;
    case RECORD_MACHINE:
        return take_machine(reader, &record->machine);
    case RECORD_WATERMARK:
        reader_take_watermark(reader, record->tsc);
        return true;
    case RECORD_PROCESS_END:
    case RECORD_RUN_END:
        reader->saw_run_end |= record->kind == RECORD_RUN_END;
        records_add(reader, record, greater(record->tsc, reader->latest_record_tsc));
        return true;
    case RECORD_RUN:
        reader->summary.flags = record->run.flags;
        if (record->run.flags & MEMTICK_RUN_IMPORTED) /* its accesses only look like elements */
            reader->options.flags &= ~(uint64_t)MEMTICK_MERGE_ELEMENTS;
        break;
    case RECORD_GAP:
        reader->gap_count++;
        break;
    }
    records_add(reader, record, record->tsc);
    return true;
}

void reader_take_record(struct memtick_reader *reader, const struct record *record) {
    /* One damaged chunk leaves many records without what they refer to. */
    if (!apply_record(reader, record) && !reader->summary.damaged_chunks)
        reader->summary.damaged_chunks = 1;
}

void reader_take_watermark(struct memtick_reader *reader, uint64_t tsc) {
    reader->horizon = greater(reader->horizon, tsc);
}

bool reader_wants_times(const struct memtick_reader *reader, uint64_t first_tsc, uint64_t last_tsc) {
    return reads_logs(reader) && last_tsc >= reader->options.from_tsc && first_tsc <= reader->options.to_tsc;
}

static bool wants_piece(struct memtick_reader *reader, const struct lane *lane, const struct piece *piece) {
    const struct memtick_options *options = &reader->options;
    return reader->piece_count++ % options->share_count == options->share &&
           reader_wants_times(reader, piece->first_tsc, lane->queued_until) &&
           (!options->tid || options->tid == lane->thread.tid);
}

void reader_take_piece(struct memtick_reader *reader, struct queued_piece *queued) {
    const struct piece *piece = &queued->piece;
    struct lane *lane = NUMBERED_AT(reader->lanes, piece->thread);
    if (!lane || lane->has_ended) {
        reader->summary.lost_logs += reader->options.share == 0;
        queued_piece_free(queued);
        return;
    }
    queued->number = reader->piece_count;
    queued->floor_tsc = lane->queued_until;
    lane->queued_until = greater(lane->queued_until, greater(piece->first_tsc, piece->last_tsc));
    reader->summary.last_tsc = greater(reader->summary.last_tsc, lane->queued_until);
    reader->summary.log_bytes += piece->size;
    if (!wants_piece(reader, lane, piece)) {
        queued_piece_free(queued);
        return;
    }
    queued->next = NULL;
    queued->log_before = lane->queued_bytes;
    lane->queued_bytes += piece->size;
    *(lane->oldest ? &lane->newest->next : &lane->oldest) = queued;
    lane->newest = queued;
    if (reader->listener)
        reader->listener(reader->listener_context, queued);
    if (reader->is_merging)
        merge_offer(reader, lane);
}
