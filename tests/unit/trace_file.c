/* The container: whole, cut, corrupted, limited, and written to a disk that fails. */
#include "format/container.h"
#include "trace_kit.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* A loop that reads one logged address each time round. */
#define READER BLOB(1, 1, 1, 0, 0x10, PLAIN, OP_VALUE, VALUE(RAX, 2), READ(8, AT(RAX, 0)), OP_LAST_EXIT, 1, 0)

enum { SMALL_READS = 4, LARGE_READS = 4000, TICKS = 100 };

static uint64_t time_of(unsigned piece) {
    return 100 + TICKS * piece;
}

static uint32_t address_in(unsigned piece, unsigned read, bool is_noisy) {
    return piece << 16 | (is_noisy ? (read * read * 2654435761U) >> 16 : 0);
}

static enum sink_state send_reads(struct sink *sink, unsigned piece, unsigned reads, bool is_noisy) {
    static uint8_t log[LOG_PIECE_LIMIT];
    struct blob start = BLOB(SYNC(time_of(piece)), ENTER(0)), end = BLOB(STAMP(time_of(piece + 1) - 1));
    uint8_t *at = mempcpy(log, start.bytes, start.size);
    for (unsigned i = 0; i < reads; i++)
        at = mempcpy(at, (uint8_t[]){EXIT(0), U32(address_in(piece, i, is_noisy))}, 5);
    at = mempcpy(at, end.bytes, end.size);
    enum sink_state state =
        send_piece(sink, 1, time_of(piece), time_of(piece + 1) - 1, (struct blob){log, (size_t)(at - log)});
    SEND(sink, RECORD_WATERMARK, time_of(piece + 1));
    return state;
}

static unsigned reads_in(unsigned piece) {
    return piece % 3 == 2 ? SMALL_READS : LARGE_READS;
}

static void send_run(struct trace_writer *writer, unsigned pieces, bool is_noisy) {
    struct sink *sink = trace_writer_sink(writer);
    send_start(sink, READER, 1);
    for (unsigned piece = 0; piece < pieces; piece++)
        send_reads(sink, piece, reads_in(piece), is_noisy);
    send_end(sink, 1, time_of(pieces));
}

static void write_run(const struct trace_writer_options *options, unsigned pieces, bool is_noisy) {
    struct trace_writer *writer = open_scratch(options);
    send_run(writer, pieces, is_noisy);
    close_scratch(writer);
}

struct outcome {
    bool is_refused, is_warned;
    unsigned pieces, first, last;
    struct memtick_summary summary;
};

/* Whatever is read must be whole pieces, in order, with the right addresses. */
static struct outcome read_run(struct memtick_options options, bool is_noisy) {
    options.detail = MEMTICK_DETAIL_BATCHES;
    struct memtick_reader *reader = read_scratch(options);
    struct outcome outcome = {.is_refused = !reader};
    for (const struct memtick_item *item; reader && (item = memtick_next(reader));) {
        if (!item->batch || !item->batch->address_count)
            continue;
        unsigned piece = (unsigned)(item->batch->addresses[0] >> 16), wrong = 0;
        for (unsigned i = 0; i < item->batch->address_count; i++)
            wrong += item->batch->addresses[i] != address_in(piece, i, is_noisy);
        assert_int_equal(wrong, 0);
        assert_int_equal(item->batch->address_count, reads_in(piece));
        assert_int_equal(item->batch->begin_tsc, time_of(piece));
        assert_true(!outcome.pieces || piece > outcome.last);
        outcome.first = outcome.pieces++ ? outcome.first : piece;
        outcome.last = piece;
    }
    if (reader) {
        outcome.summary = *memtick_summary(reader);
        outcome.is_warned = memtick_warning(reader, 0);
    }
    memtick_close(reader);
    return outcome;
}

static const struct memtick_options everything;

static void expect_whole(bool is_small) {
    write_run(&(struct trace_writer_options){.workers = 5, .is_small = is_small}, 600, true);
    struct outcome outcome = read_run(everything, true);
    assert_int_equal(outcome.pieces, 600);
    assert_true(outcome.summary.complete);
    assert_false(outcome.is_warned);
    assert_float_equal(outcome.summary.ticks_per_second, 2e9, 1e6);
}

static void many_workers_keep_the_order(void **state) {
    expect_whole(false);
    expect_whole(true);
}

static void a_cut_at_any_offset_reads_up_to_it(void **state) {
    write_run(NULL, 6, false);
    struct blob file = scratch_contents();
    unsigned pieces = 0;
    for (size_t size = 0; size < file.size; size++) {
        set_scratch((struct blob){file.bytes, size});
        struct outcome outcome = read_run(everything, false);
        assert_int_equal(outcome.is_refused, size < sizeof(struct file_header));
        assert_true(outcome.is_refused || (outcome.is_warned && !outcome.summary.complete));
        assert_int_equal(outcome.summary.damaged_chunks, 0);
        assert_true(outcome.pieces >= pieces && (!outcome.pieces || outcome.last == outcome.pieces - 1));
        pieces = outcome.pieces;
    }
    assert_int_equal(pieces, 6);
    free((void *)file.bytes);
}

static void a_flipped_bit_at_any_offset_is_announced(void **state) {
    write_run(NULL, 6, false);
    struct blob file = scratch_contents();
    uint8_t *bytes = (uint8_t *)file.bytes;
    const struct chunk_header *first = (const void *)(bytes + sizeof(struct file_header));
    size_t records_end = sizeof(struct file_header) + sizeof *first + first->stored_size;
    for (size_t at = 0; at < file.size; at++) {
        bytes[at] ^= 1 << at % 8;
        set_scratch(file);
        bytes[at] ^= 1 << at % 8;
        struct outcome outcome = read_run(everything, false);
        assert_int_equal(outcome.is_refused, at < sizeof(struct file_header));
        assert_true(outcome.is_refused || (outcome.is_warned && !outcome.summary.complete));
        assert_true(at < records_end || outcome.pieces >= 5);
    }
    free(bytes);
}

static void a_missing_chunk_or_a_second_trace_is_announced(void **state) {
    write_run(NULL, 6, false);
    struct blob file = scratch_contents();
    uint8_t *twice = malloc(2 * file.size);
    memcpy(mempcpy(twice, file.bytes, file.size), file.bytes, file.size);
    set_scratch((struct blob){twice, 2 * file.size});
    assert_true(read_run(everything, false).is_warned);

    uint8_t *second = memmem(twice + 20, file.size, CHUNK_MAGIC, 4),
            *third = memmem(second + 4, file.size, CHUNK_MAGIC, 4);
    memmove(second, third, file.size);
    set_scratch((struct blob){twice, file.size - (size_t)(third - second)});
    struct outcome outcome = read_run(everything, false);
    assert_int_equal(outcome.pieces, 5);
    assert_int_equal(outcome.summary.damaged_chunks, 1);
    free(twice);
    free((void *)file.bytes);
}

static void a_write_that_fails_anywhere_leaves_a_readable_prefix(void **state) {
    write_run(NULL, 6, false);
    struct blob file = scratch_contents();
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    for (size_t limit = 0; limit < file.size; limit += 3) {
        struct trace_writer *writer = open_scratch(NULL);
        struct error error;
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
        send_run(writer, 6, false);
        bool closed = trace_writer_close(writer, NULL, &error);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_false(closed);
        assert_non_null(strstr(error.text, "EFBIG"));
        assert_int_equal(pieces_held, 0);
        struct outcome outcome = read_run(everything, false);
        assert_true(outcome.is_refused || (outcome.is_warned && !outcome.summary.damaged_chunks));
    }
    free((void *)file.bytes);
}

static void a_full_disk_fails_the_sink(void **state) {
    struct error error;
    struct trace_writer *writer = trace_writer_open("/dev/full", NULL, &error);
    send_start(trace_writer_sink(writer), READER, 1);
    while (send_reads(trace_writer_sink(writer), 0, LARGE_READS, false) != SINK_FAILED)
        continue;
    assert_false(trace_writer_close(writer, NULL, &error));
    assert_non_null(strstr(error.text, "ENOSPC"));
    assert_int_equal(pieces_held, 0);
}

static void a_size_limit_keeps_the_start(void **state) {
    write_run(&(struct trace_writer_options){.size_limit = 200000}, 300, true);
    struct outcome outcome = read_run(everything, true);
    assert_in_range(outcome.summary.bytes_in_all, 170000, 200000);
    assert_true(outcome.summary.complete && outcome.summary.capped && outcome.is_warned);
    assert_int_equal(outcome.last, outcome.pieces - 1);
}

static void keeping_the_last_keeps_the_end(void **state) {
    write_run(&(struct trace_writer_options){.keep_last = 200000}, 300, true);
    struct outcome outcome = read_run(everything, true);
    assert_in_range(outcome.summary.bytes_in_all, 170000, 202000);
    assert_true(outcome.summary.complete && outcome.summary.tail_only && outcome.is_warned);
    assert_int_equal(outcome.last, 299);
    assert_int_equal(outcome.first, 300 - outcome.pieces);
}

static void late_code_does_not_crowd_out_the_last_logs(void **state) {
    static const uint8_t descriptor[300000];
    struct trace_writer *writer = open_scratch(&(struct trace_writer_options){.keep_last = 200000});
    struct sink *sink = trace_writer_sink(writer);
    send_start(sink, READER, 1);
    send_reads(sink, 0, LARGE_READS, true);
    SEND(sink, RECORD_UNIT, 0, .unit = {1, descriptor, sizeof descriptor});
    send_end(sink, 1, time_of(1));
    close_scratch(writer);
    assert_int_equal(read_run(everything, true).pieces, 1);
}

static void seeking_passes_over_other_logs(void **state) {
    write_run(NULL, 900, false);
    struct blob file = scratch_contents();
    memset((uint8_t *)file.bytes + 2000, 0, 2000); /* never read, thanks to the index */
    set_scratch(file);
    struct outcome outcome =
        read_run((struct memtick_options){.from_tsc = time_of(600) + 5, .to_tsc = time_of(603)}, false);
    assert_int_equal(outcome.first, 600);
    assert_int_equal(outcome.pieces, 4);
    assert_true(outcome.summary.complete);
    free((void *)file.bytes);
}

static void shares_divide_the_logs(void **state) {
    write_run(NULL, 10, false);
    for (uint32_t share = 0; share < 4; share++) {
        struct outcome outcome = read_run((struct memtick_options){.share = share, .share_count = 4}, false);
        assert_int_equal(outcome.first, share);
        assert_int_equal(outcome.pieces, share < 2 ? 3 : 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_workers_keep_the_order),
        cmocka_unit_test(a_cut_at_any_offset_reads_up_to_it),
        cmocka_unit_test(a_flipped_bit_at_any_offset_is_announced),
        cmocka_unit_test(a_missing_chunk_or_a_second_trace_is_announced),
        cmocka_unit_test(a_write_that_fails_anywhere_leaves_a_readable_prefix),
        cmocka_unit_test(a_full_disk_fails_the_sink),
        cmocka_unit_test(a_size_limit_keeps_the_start),
        cmocka_unit_test(keeping_the_last_keeps_the_end),
        cmocka_unit_test(late_code_does_not_crowd_out_the_last_logs),
        cmocka_unit_test(seeking_passes_over_other_logs),
        cmocka_unit_test(shares_divide_the_logs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
