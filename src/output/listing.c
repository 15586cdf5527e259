#include "output/listing.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "base/safe_text.h"
#include "names/names.h"
#include "output/export/rows.h"
#include "output/line.h"

#include <stdlib.h>

void list_heading(const struct listing *listing) {
    printf("%13s  %7s  %-6s  %-14s  %-14s  %s\n", listing->clock->ticks_per_second > 0 ? "seconds" : "tsc",
           "tid", "access", "address", "pc", "function");
}

/* Pads the field from `start` to `end` with spaces: on the left if `width` is positive, else on the right. */
static char *align(char *start, char *end, int width) {
    size_t size = (size_t)(end - start), wanted = (size_t)abs(width),
           spaces = size < wanted ? wanted - size : 0;
    if (width > 0)
        memmove(start + spaces, start, size);
    memset(width > 0 ? start : end, ' ', spaces);
    return end + spaces;
}

static char *put_time(char *start, const struct listing *listing, uint64_t tsc, bool is_interpolated) {
    enum { BILLION = 1000000000 };
    const struct memtick_summary *clock = listing->clock;
    double ns = clock->ticks_per_second > 0
                    ? (double)(tsc - clock->first_tsc) * BILLION / clock->ticks_per_second
                    : -1;
    char *end;
    if (ns >= 0 && ns < (double)INT64_MAX) {
        char *point = put_decimal(start, (uint64_t)ns / BILLION);
        end = put_decimal(point, BILLION + (uint64_t)ns % BILLION);
        *point = '.';
    } else {
        end = put_decimal(start, tsc);
    }
    return put_char(align(start, end, 13), is_interpolated ? '~' : ' ');
}

static const char *source_of(struct listing *listing, uint32_t space, uint64_t pc) {
    code_handle code = names_code_at(listing->names, space, pc);
    extend_to(listing->sources, code);
    if (!listing->sources[code]) {
        const struct source_frame *frame = names_describe_code(listing->names, code)->frames;
        char *text = frame->file ? format_text("%s %s:%u", frame->function, frame->file, frame->line) : NULL;
        listing->sources[code] = safe_text(text ? text : frame->function);
        free(text);
    }
    return listing->sources[code];
}

static char *put_operand(char *end, const struct memtick_access *access) {
    for (uint32_t i = 0; access->code && i < access->size; i++)
        end = put_hex(end, access->code[i], 2);
    return access->code ? end : put_address(end, access->address);
}

void list_access(struct listing *listing, const struct memtick_thread *thread,
                 const struct memtick_access *access) {
    char line[LINE_SIZE], *end = put_time(line, listing, access->tsc, access->flags & MEMTICK_INTERPOLATED);
    end = stpcpy(align(end, put_decimal(end, thread->tid), 8), "  ");
    end = put_char(put_char(end, access_letter(access)), access->flags & MEMTICK_ATOMIC ? '*' : ' ');
    end = stpcpy(align(end, put_decimal(end, access->size), 4), "  ");
    end = stpcpy(align(end, put_operand(end, access), -14), "  ");
    end = stpcpy(align(end, put_address(end, access->pc), -14), "  ");
    fwrite_unlocked(line, 1, (size_t)(end - line), stdout);
    if (!(listing->clock->flags & MEMTICK_RUN_IMPORTED))
        fputs_unlocked(source_of(listing, thread->space, access->pc), stdout);
    putchar_unlocked('\n');
}

void list_event(const struct listing *listing, uint64_t tsc, uint32_t tid, const char *text) {
    char time[LINE_SIZE];
    *put_time(time, listing, tsc, false) = 0;
    printf("%s %7.0u  -- ", time, tid);
    put_safe(stdout, text);
    putchar('\n');
}

void listing_free(struct listing *listing) {
    while (arrlen(listing->sources))
        free(arrpop(listing->sources));
    arrfree(listing->sources);
}
