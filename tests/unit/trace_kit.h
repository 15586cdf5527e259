/* Builds runs by hand, and reads them back as text. */
#pragma once

#include "arch/x86_64/native/registers.h"
#include "format/log.h"
#include "format/sink.h"
#include "memtick/batches.h"
#include "trace/write/writer.h"

struct blob {
    const uint8_t *bytes;
    size_t size;
};

#define BLOB(...) ((struct blob){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})
#define U8(value, index) (uint8_t)((uint64_t)(value) >> 8 * (index))
#define U32(value) U8(value, 0), U8(value, 1), U8(value, 2), U8(value, 3)
#define U64(value) U32(value), U32((uint64_t)(value) >> 32)

enum { ZERO = REGISTER_ZERO, WHOLE_SUM = 0xc0 };
enum { UNIT_BIAS = 0x1000, STACK = 0x7000, FS_BASE = 0x9000, CPU = 3 };

/* digest_piece binds its unit here too. */
enum { FAR_ENTRY = 1000 };
#define FAR_BIAS 0x7f0000000000

/* Descriptors. Constants are from -64 to 63. */
#define SMALL(constant) ((constant)&0x7f)
#define SUM(a, b, shift, constant) a, (shift) | WHOLE_SUM, b, SMALL(constant)
#define AT(base, constant) SUM(base, ZERO, 0, constant)
#define VALUE(register_, log2_bytes) register_, 1 << (log2_bytes)
#define INSTRUCTION(branch) OP_INSTRUCTION, 2 | (branch) << 4, 0x66, 0x90
#define PLAIN INSTRUCTION(BRANCH_NONE)
#define READ(size, ...) OP_ACCESS, ACCESS_READ, size, __VA_ARGS__
#define WRITE(size, ...) OP_ACCESS, ACCESS_WRITE, size, __VA_ARGS__
#define LEAVE OP_LAST_EXIT, 0, 0
/* One block at 0x10, with one entry that logs all of RAX. */
#define UNIT(...) BLOB(1, 1, 1, 1, VALUE(RAX, 3), 0x10, __VA_ARGS__)

/* Logs. */
#define SYNC(tsc) LOG_SYNC, U64(tsc), U64(STACK), U64(FS_BASE), U64(0), U32(CPU)
#define STAMP(tsc) LOG_STAMP, U64(tsc)
#define ENTER(id) U32(2 * (id))
#define EXIT(number) (2 * (number))
#define CUT(count) (2 * (count) + 1)
#define EVENT(kind, value) LOG_EVENT, kind, 8, 0, U64(value)

#define SEND(sink, kind_, tsc_, ...) \
    (sink)->record(sink, &(struct record){.kind = kind_, .tsc = tsc_, __VA_ARGS__})

/* Starts space 1 with `unit` bound from entry 0 at UNIT_BIAS, and threads from 1 on, whose tids are 100 more.
 */
void send_start(struct sink *sink, struct blob unit, uint32_t threads);
void send_end(struct sink *sink, uint32_t threads, uint64_t tsc);

/* Sends a copy, which counts in `pieces_held` until it is released. */
enum sink_state send_piece(struct sink *sink, uint32_t thread, uint64_t first_tsc, uint64_t last_tsc,
                           struct blob log);
extern _Atomic int pieces_held;

/* A file in memory. Each call empties it. */
const char *scratch_path(void);
struct trace_writer *open_scratch(const struct trace_writer_options *options);
void close_scratch(struct trace_writer *writer);

/* The last scratch file's contents, which the caller frees, and a way to replace them. */
struct blob scratch_contents(void);
void set_scratch(struct blob contents);
struct memtick_reader *read_scratch(struct memtick_options options); /* NULL if it is refused */

void compile_after(struct memtick_reader *reader, uint32_t hot_uses);
bool has_compiled_for_plugin(const struct memtick_reader *reader);

struct digest {
    uint64_t hash, steps, lost_logs;
    bool used_compiler;
};

/* Sums up all that one piece decodes to, with fragments compiled after `hot_uses`, or never for 0. */
struct digest digest_piece(struct blob unit, struct blob log, uint32_t hot_uses);

/* Reads and closes, and aborts if time goes back. It stops early, as a short log can mean many accesses. */
void read_in_order(struct memtick_reader *reader);

enum spelling { SPELL_TIMES = 1, SPELL_PCS = 2, SPELL_THREADS = 4, SPELL_RECORDS = 8 };

/* The rest of the stream, as words like "r8:7000". The text is valid until the next call. */
const char *spell(struct memtick_reader *reader, unsigned spelling);
