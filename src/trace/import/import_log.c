/* Each distinct pc, kind and size becomes a unit of one block, whose entry logs the address. */
#include "trace/import/import_log.h"

#include "base/numbers.h"
#include "format/descriptor.h"
#include "trace/read/source.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { THREAD_LIMIT = 1 << 16, UNIT_LIMIT = 1 << 23, ROWS_PER_STAMP = 128, LONGEST_INSTRUCTION = 15 };

struct imported_thread {
    uint32_t space;
    struct buffer log;
    uint64_t first_tsc, stamp, last_tsc;
};

struct shape {
    uint64_t pc;
    uint32_t size;
    uint32_t flags; /* enum access_flags, or 0 for a fetch */
};

struct shape_entry {
    struct shape shape;
    uint32_t next; /* entry + 1 of another shape with this key, or 0 */
};

struct imported_space {
    uint32_t pid;
    struct int_map first_by_key; /* entry + 1, by a mix of the shape's members */
    struct shape_entry *entries; /* an stb array */
};

static void send(struct import_log *log, struct record record) {
    reader_take_record(log->reader, &record);
}

static uint32_t find_space(struct import_log *log, uint32_t pid, uint64_t tsc) {
    uint32_t number = (uint32_t)int_map_get(&log->space_of_pid, pid);
    if (!number) {
        arrput(log->spaces, (struct imported_space){.pid = pid});
        int_map_put(&log->space_of_pid, pid, number = (uint32_t)arrlen(log->spaces));
        send(log, (struct record){RECORD_SPACE_START, tsc, .space = {.space = number, .pid = pid}});
    }
    return number;
}

static uint32_t find_thread(struct import_log *log, uint32_t pid, uint32_t tid, uint64_t tsc) {
    uint32_t number = (uint32_t)int_map_get(&log->thread_of_ids, (uint64_t)pid << 32 | tid);
    if (!number && arrlen(log->threads) < THREAD_LIMIT) {
        uint32_t space = find_space(log, pid, tsc);
        arrput(log->threads, (struct imported_thread){.space = space});
        int_map_put(&log->thread_of_ids, (uint64_t)pid << 32 | tid, number = (uint32_t)arrlen(log->threads));
        send(log, (struct record){RECORD_THREAD_START, tsc, .thread = {number, space, pid, tid}});
    }
    return number;
}

static struct buffer describe(struct shape shape) {
    enum { ADDRESS_REGISTER = 0 };
    static const uint8_t no_code[LONGEST_INSTRUCTION];
    struct buffer out = {0};
    PUT(&out, 1, 1); /* block and entry */
    put_edge(&out, &(struct descriptor_edge){1, shape.flags != 0, {{ADDRESS_REGISTER, sizeof(uint64_t)}}});
    put_sleb(&out, (int64_t)shape.pc);
    if (shape.flags)
        put_operation(&out, &(struct operation){OP_ACCESS, (uint8_t)shape.flags, .size = shape.size,
                                                .sum = plus(ADDRESS_REGISTER, 0)});
    for (uint32_t left = shape.flags ? 0 : shape.size, length; left; left -= length) {
        length = (uint32_t)lesser(left, LONGEST_INSTRUCTION);
        put_operation(&out, &(struct operation){OP_INSTRUCTION, .size = length, .code_bytes = no_code});
    }
    put_operation(&out, &(struct operation){OP_LAST_EXIT});
    put_edge(&out, &(struct descriptor_edge){0});
    return out;
}

static uint32_t find_entry(struct import_log *log, uint32_t space_number, struct shape shape) {
    struct imported_space *space = &log->spaces[space_number - 1];
    uint64_t key = shape.pc ^ (uint64_t)shape.size << 40 ^ (uint64_t)shape.flags << 58;
    uint32_t first = (uint32_t)int_map_get(&space->first_by_key, key),
             entry = (uint32_t)arrlen(space->entries);
    for (uint32_t place = first; place; place = space->entries[place - 1].next)
        if (memcmp(&space->entries[place - 1].shape, &shape, sizeof shape) == 0)
            return place - 1;
    arrput(space->entries, ((struct shape_entry){shape, first}));
    int_map_put(&space->first_by_key, key, entry + 1);
    struct buffer descriptor = describe(shape);
    send(log, (struct record){RECORD_UNIT, .unit = {log->unit_count, descriptor.bytes, descriptor.size}});
    free(descriptor.bytes);
    send(log, (struct record){RECORD_BINDING, .binding = {space_number, log->unit_count++, entry, 0}});
    return entry;
}

static void stamp(struct imported_thread *thread, uint64_t tsc) {
    put_u8(&thread->log, LOG_STAMP);
    put_bytes(&thread->log, &tsc, sizeof tsc);
    thread->stamp = tsc;
}

static struct shape shape_of(const struct text_row *row, bool is_timed) {
    const uint64_t *values = row->values;
    if (row->kind == ROW_FETCH)
        return (struct shape){values[COLUMN_ADDRESS], (uint32_t)values[COLUMN_SIZE], 0};
    uint32_t flags = row->kind | (values[COLUMN_ATOMIC] ? ACCESS_ATOMIC : 0) |
                     (is_timed && !values[COLUMN_INTERPOLATED] ? ACCESS_AT_LAST_STAMP : 0);
    return (struct shape){values[COLUMN_PC], (uint32_t)values[COLUMN_SIZE], flags};
}

bool import_log_add(struct import_log *log, const struct text_row *row, bool is_timed) {
    uint64_t tsc = row->values[COLUMN_TSC];
    uint32_t number =
        find_thread(log, (uint32_t)row->values[COLUMN_PID], (uint32_t)row->values[COLUMN_TID], tsc);
    if (!number || log->unit_count == UNIT_LIMIT)
        return false;
    struct imported_thread *thread = &log->threads[number - 1];
    if (!thread->log.size) {
        arrput(log->unflushed, number);
        put_u8(&thread->log, LOG_SYNC);
        put_bytes(&thread->log, &(struct log_sync){.tsc = tsc}, sizeof(struct log_sync));
        thread->first_tsc = thread->stamp = tsc;
    } else if (is_timed ? tsc != thread->stamp : tsc >= thread->stamp + ROWS_PER_STAMP) {
        stamp(thread, tsc);
    }
    put_bytes(&thread->log, &(uint32_t){2 * find_entry(log, thread->space, shape_of(row, is_timed))},
              sizeof(uint32_t));
    if (row->kind != ROW_FETCH)
        put_bytes(&thread->log, &row->values[COLUMN_ADDRESS], sizeof(uint64_t));
    put_u8(&thread->log, 0);
    if (row->values[COLUMN_INTERPOLATED]) /* leaves it no other time to be given */
        stamp(thread, tsc);
    thread->last_tsc = tsc > thread->last_tsc ? tsc : thread->last_tsc;
    log->last_tsc = tsc > log->last_tsc ? tsc : log->last_tsc;
    return true;
}

void import_log_flush(struct import_log *log) {
    while (arrlen(log->unflushed)) {
        uint32_t number = arrpop(log->unflushed);
        struct imported_thread *thread = &log->threads[number - 1];
        stamp(thread, thread->last_tsc);
        struct piece piece = {number, thread->first_tsc, thread->last_tsc, thread->log.bytes,
                              .size = thread->log.size};
        reader_take_piece(log->reader, queued_piece_copying(&piece));
        free(thread->log.bytes);
        thread->log = (struct buffer){0};
    }
}

void import_log_end(struct import_log *log) {
    for (uint32_t number = 1; number <= arrlenu(log->threads); number++)
        send(log, (struct record){RECORD_THREAD_END, log->threads[number - 1].last_tsc, .thread = {number}});
    for (uint32_t number = 1; number <= arrlenu(log->spaces); number++) {
        send(log, (struct record){RECORD_SPACE_END, log->last_tsc, .space = {number}});
        send(log, (struct record){RECORD_PROCESS_END, log->last_tsc,
                                  .process_end = {log->spaces[number - 1].pid, -1}});
    }
    send(log, (struct record){RECORD_RUN_END, log->last_tsc, .run_end = {0}});
    reader_note_whole(log->reader);
}

void import_log_free(struct import_log *log) {
    for (size_t i = 0; i < arrlenu(log->threads); i++)
        free(log->threads[i].log.bytes);
    for (size_t i = 0; i < arrlenu(log->spaces); i++) {
        int_map_free(&log->spaces[i].first_by_key);
        arrfree(log->spaces[i].entries);
    }
    arrfree(log->threads);
    arrfree(log->spaces);
    arrfree(log->unflushed);
    int_map_free(&log->thread_of_ids);
    int_map_free(&log->space_of_pid);
}
