/* Generated code against the interpreter, on random units and random walks through them. */
#include "trace_kit.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 6, ENTRIES = 3, EXITS = 3, LOG_SIZE = 12000 };

struct way {
    unsigned target, log_size;
};

struct sample {
    uint8_t unit[16000], log[LOG_SIZE + 2000], *at;
    size_t unit_size, log_size;
    struct way entries[ENTRIES], exits[BLOCKS][EXITS];
};

static unsigned below(unsigned limit) {
    return (unsigned)random() % limit;
}

static void put(struct sample *sample, struct blob bytes) {
    sample->at = mempcpy(sample->at, bytes.bytes, bytes.size);
}

static uint8_t any_target(void) {
    unsigned number = below(REGISTER_COUNT);
    return number == REGISTER_BIAS || number == REGISTER_ZERO ? RSP : number;
}

static uint8_t any_source(void) {
    return below(3) ? below(REGISTER_COUNT) : ZERO;
}

static unsigned put_value(struct sample *sample) {
    unsigned log2_bytes = below(4);
    put(sample, BLOB(VALUE(any_target(), log2_bytes)));
    return 1U << log2_bytes;
}

static void put_sum(struct sample *sample, bool is_shift) {
    put(sample, BLOB(any_source(), (below(4) ? below(4) : below(64)) | WHOLE_SUM, any_source()));
    for (unsigned more = is_shift || below(2) ? 0 : below(9); more > 0; more--)
        *sample->at++ = 0x80 | below(128);
    *sample->at++ = below(4) ? below(is_shift ? 64 : 128) : 0;
}

static struct way put_edge(struct sample *sample, unsigned log_size) {
    struct way way = {below(BLOCKS + 1), log_size};
    unsigned count = below(3);
    put(sample, BLOB(way.target, count));
    while (count--)
        way.log_size += put_value(sample);
    return way;
}

/* Returns how much log it takes. */
static unsigned put_operation(struct sample *sample) {
    unsigned choice = below(10), code = OP_ADD + below(5);
    if (choice < 2) {
        *sample->at++ = OP_VALUE;
        return put_value(sample);
    }
    if (!below(20)) {
        put(sample, BLOB(OP_VECTOR, ACCESS_READ, 1 << below(4), below(2) ? 32 : 1 + below(64),
                         VECTOR_CONTIGUOUS, MASK_BITS, 0, ZERO));
        put_sum(sample, false);
        return sizeof(uint64_t);
    }
    if (!below(60)) {
        put(sample,
            BLOB(OP_VECTOR, ACCESS_READ, 4, 1 + below(8), VECTOR_CONTIGUOUS, MASK_NONE, 0, any_source()));
        put_sum(sample, false);
        return 0;
    }
    if (!below(40)) {
        unsigned logged = below(20);
        put(sample, BLOB(OP_SKIPPABLE + below(128), logged, 2, below(256), below(256)));
        return logged;
    }
    if (!below(20)) {
        put(sample, BLOB(OP_SHIFT_SIGNED | (below(3) ? 0 : OP_NARROW), any_target(),
                         SUM(ZERO, below(REGISTER_COUNT), 32, 32)));
        return 0;
    }
    if (choice < 6)
        put(sample, BLOB(OP_ACCESS, ACCESS_READ, 8));
    else
        put(sample, BLOB(code | (below(3) ? 0 : OP_NARROW), any_target()));
    put_sum(sample, choice >= 6 && code >= OP_SHIFT_RIGHT);
    return 0;
}

static void make_unit(struct sample *sample) {
    sample->at = sample->unit;
    put(sample, BLOB(BLOCKS, ENTRIES));
    for (int i = 0; i < ENTRIES; i++)
        sample->entries[i] = put_edge(sample, 0);
    for (int block = 0; block < BLOCKS; block++) {
        *sample->at++ = 0x20;
        for (unsigned exit = 0, log_size = 0; exit < EXITS; exit++) {
            put(sample, BLOB(PLAIN));
            for (unsigned count = below(12); count > 0; count--)
                log_size += put_operation(sample);
            *sample->at++ = exit == EXITS - 1 ? OP_LAST_EXIT : OP_EXIT;
            sample->exits[block][exit] = put_edge(sample, log_size);
        }
    }
    sample->unit_size = (size_t)(sample->at - sample->unit);
}

static void make_walk(struct sample *sample, unsigned steps_per_stamp) {
    sample->at = sample->log;
    put(sample, BLOB(SYNC(100)));
    for (struct way way = {0}; sample->at < sample->log + LOG_SIZE;) {
        unsigned choice = below(3), id = choice + below(2) * FAR_ENTRY;
        uint64_t now = 100 + (uint64_t)(sample->at - sample->log);
        if (!below(steps_per_stamp))
            put(sample, BLOB(STAMP(now)));
        put(sample, way.target ? BLOB(EXIT(choice)) : BLOB(ENTER(id)));
        way = way.target ? sample->exits[way.target - 1][choice] : sample->entries[choice];
        for (unsigned i = 0; i < way.log_size; i++)
            *sample->at++ = below(256);
    }
    sample->log_size = (size_t)(sample->at - sample->log);
}

static void compare(unsigned seed, bool damages) {
    static struct sample sample;
    srandom(seed);
    make_unit(&sample);
    make_walk(&sample, seed % 4 ? 50 : 100000);
    if (damages)
        sample.log[LOG_SIZE / 2 + below(LOG_SIZE / 2)] = below(256);
    struct blob unit = {sample.unit, sample.unit_size},
                log = {sample.log, sample.log_size - (damages ? below(200) : 0)};
    struct digest judge = digest_piece(unit, log, 0), compiled = digest_piece(unit, log, 1 + seed % 7);
    assert_true(compiled.used_compiler && !judge.used_compiler);
    assert_true(damages || !judge.lost_logs);
    assert_int_equal(compiled.lost_logs, judge.lost_logs);
    assert_int_equal(compiled.steps, judge.steps);
    assert_int_equal(compiled.hash, judge.hash);
}

static void sound_logs_decode_alike(void **state) {
    for (unsigned seed = 1; seed <= 600; seed++)
        compare(seed, false);
}

static void damaged_logs_decode_alike(void **state) {
    for (unsigned seed = 1; seed <= 300; seed++)
        compare(seed, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_logs_decode_alike),
        cmocka_unit_test(damaged_logs_decode_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
