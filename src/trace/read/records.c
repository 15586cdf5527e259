/* The queue of records, in the form that clients see. */
#include "trace/read/reader.h"

#include "base/memory.h"
#include "trace/read/copies.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)MEMTICK_GAP == RECORD_GAP && (int)MEMTICK_RUN_END == RECORD_RUN_END &&
                   (int)MEMTICK_RUN_NO_ACCESSES == RUN_NO_ACCESSES,
               "the public values are the file's");

static struct memtick_record from_thread(const struct record_thread *thread) {
    return (struct memtick_record){
        .thread = thread->thread,
        .space = thread->space,
        .pid = thread->pid,
        .tid = thread->tid,
        .parent = thread->creator,
        .continues = thread->continues,
        .stack_pointer = thread->stack_pointer,
        .thread_pointer = thread->thread_pointer,
    };
}

static struct memtick_record from_module(const struct record_module *module) {
    struct memtick_record result = {
        .space = module->space,
        .start = module->start,
        .end = module->end,
        .bias = module->bias,
        .text = module->path,
        .data = module->contents,
        .data_size = module->contents_size,
    };
    memcpy(result.content_hash, module->content_hash, sizeof result.content_hash);
    return result;
}

static struct memtick_record flatten(const struct record *record) {
    switch (record->kind) {
    case RECORD_RUN:
        return (struct memtick_record){.flags = record->run.flags,
                                       .data = record->run.arguments,
                                       .data_size = record->run.arguments_size};
    case RECORD_CLOCK:
        return (struct memtick_record){.monotonic_ns = record->clock.monotonic_ns,
                                       .realtime_ns = record->clock.realtime_ns};
    case RECORD_SPACE_START:
    case RECORD_SPACE_END:
        return (struct memtick_record){.space = record->space.space,
                                       .parent = record->space.parent,
                                       .pid = record->space.pid,
                                       .text = record->space.program};
    case RECORD_PROCESS_END:
        return (struct memtick_record){.pid = record->process_end.pid,
                                       .wait_status = record->process_end.wait_status};
    case RECORD_THREAD_START:
    case RECORD_THREAD_END:
        return from_thread(&record->thread);
    case RECORD_MODULE_LOAD:
    case RECORD_MODULE_UNLOAD:
        return from_module(&record->module);
    case RECORD_GAP:
        return (struct memtick_record){
            .pid = record->gap.pid, .tid = record->gap.tid, .text = record->gap.reason};
    default:
        return (struct memtick_record){.blocks_translated = record->run_end.blocks_translated};
    }
}

struct memtick_record *records_add(struct memtick_reader *reader, const struct record *record, uint64_t tsc) {
    struct memtick_summary *summary = &reader->summary;
    if (!summary->first_tsc)
        summary->first_tsc = tsc;
    struct memtick_record flat = flatten(record), *copy = record_copy(&flat);
    copy->kind = (enum memtick_record_kind)record->kind;
    copy->machine = summary->machine;
    copy->tsc = greater(tsc, summary->first_tsc);
    summary->last_tsc = greater(summary->last_tsc, copy->tsc);
    reader->latest_record_tsc = greater(reader->latest_record_tsc, copy->tsc);
    priority_queue_add(&reader->records, (struct queue_entry){copy->tsc, reader->record_count++, copy});
    return copy;
}

const struct memtick_record *memtick_record_peek(struct memtick_reader *reader) {
    return reader->records.count && !reader->is_broken ? reader->records.items[0].subject : NULL;
}

struct memtick_record *records_take(struct memtick_reader *reader) {
    if (!reader->records.count)
        return NULL;
    free(reader->record_read);
    reader->record_read = reader->records.items[0].subject;
    priority_queue_remove_first(&reader->records);
    if (reader->observer)
        reader->observer->record(reader->observer, reader->record_read);
    return reader->record_read;
}

const struct memtick_record *memtick_record_read(struct memtick_reader *reader) {
    return GUARDED(reader, records_take(reader));
}
