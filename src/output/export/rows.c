#include "output/export/rows.h"

#include "output/export/exporter.h"
#include "output/line.h"

static char *put_access(char *end, const struct memtick_access *access) {
    end = put_char(put_address(end, access->pc), ',');
    end = put_char(put_char(end, access_letter(access)), ',');
    end = put_char(put_decimal(end, access->size), ',');
    return put_char(put_address(end, access->address), ',');
}

void write_csv_row(FILE *out, const struct memtick_thread *thread, const struct memtick_access *access) {
    char line[LINE_SIZE], *end = put_char(put_decimal(line, access->tsc), ',');
    end = put_char(put_decimal(end, thread->pid), ',');
    end = put_char(put_decimal(end, thread->tid), ',');
    end = put_access(end, access);
    end = put_char(put_char(end, access->flags & MEMTICK_INTERPOLATED ? '1' : '0'), ',');
    write_line(out, line, put_char(end, access->flags & MEMTICK_ATOMIC ? '1' : '0'));
}

void write_memtrace_row(FILE *out, const struct memtick_thread *thread, const struct memtick_access *access) {
    (void)thread;
    char line[LINE_SIZE];
    write_line(out, line, put_decimal(put_access(line, access), access->tsc));
}

void write_lackey_row(FILE *out, const struct memtick_thread *thread, const struct memtick_access *access) {
    (void)thread;
    static const char starts[][4] = {
        [MEMTICK_READ] = " L ", [MEMTICK_WRITE] = " S ", [MEMTICK_FETCH] = "I  "};
    bool modifies = access->flags & MEMTICK_MODIFY;
    if (modifies && access->kind == MEMTICK_WRITE)
        return;
    char line[LINE_SIZE], *end = stpcpy(line, modifies ? " M " : starts[access->kind]);
    end = put_char(put_hex(end, access->address, 8), ',');
    write_line(out, line, put_decimal(end, access->size));
}

static void take_for_dinero(struct export *export, const struct memtick_item *item) {
    for (size_t i = 0; i < item->access_count; i++) {
        const struct memtick_access *access = &item->accesses[i];
        char line[LINE_SIZE], *end = put_char(put_char(line, access_letter(access)), ' ');
        end = put_char(put_hex(end, access->address, 1), ' ');
        write_line(export->out, line, put_hex(end, access->size, 1));
    }
}

static void take_for_ramulator(struct export *export, const struct memtick_item *item) {
    for (size_t i = 0; i < item->access_count; i++) {
        char line[LINE_SIZE], *end = put_char(put_address(line, item->accesses[i].address), ' ');
        write_line(export->out, line, put_char(end, item->accesses[i].kind == MEMTICK_WRITE ? 'W' : 'R'));
    }
}

static void take_for_ramulator2(struct export *export, const struct memtick_item *item) {
    for (size_t i = 0; i < item->access_count; i++) {
        char line[LINE_SIZE], *end = stpcpy(line, item->accesses[i].kind == MEMTICK_WRITE ? "ST " : "LD ");
        write_line(export->out, line, put_address(end, item->accesses[i].address));
    }
}

const struct exporter dinero_exporter = {.detail = MEMTICK_DETAIL_INSTRUCTIONS, .take = take_for_dinero};
const struct exporter ramulator_exporter = {.detail = MEMTICK_DETAIL_ACCESSES, .take = take_for_ramulator};
const struct exporter ramulator2_exporter = {.detail = MEMTICK_DETAIL_ACCESSES, .take = take_for_ramulator2};
