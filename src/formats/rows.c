#include "formats/rows.h"

#include "formats/line.h"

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

void write_dinero_row(FILE *out, const struct memtick_thread *thread, const struct memtick_access *access) {
    (void)thread;
    char line[LINE_SIZE], *end = put_char(put_char(line, access_letter(access)), ' ');
    end = put_char(put_hex(end, access->address, 1), ' ');
    write_line(out, line, put_hex(end, access->size, 1));
}

void write_ramulator_row(FILE *out, const struct memtick_thread *thread,
                         const struct memtick_access *access) {
    (void)thread;
    char line[LINE_SIZE], *end = put_char(put_address(line, access->address), ' ');
    write_line(out, line, put_char(end, access->kind == MEMTICK_WRITE ? 'W' : 'R'));
}
