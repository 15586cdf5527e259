/* Which bits of memory and of registers are undefined, and where they came from. A set bit is undefined. */
#pragma once

#include "abi/check.h"
#include "abi/shadow.h"
#include "engine/runtime/syscalls.h"

union bits {
    uint64_t words[WIDEST_OPERAND / 8];
    uint8_t bytes[WIDEST_OPERAND];
};

static inline void clear_bits(union bits *bits) {
    for (size_t i = 0; i < COUNT_OF(bits->words); i++)
        ((volatile uint64_t *)bits->words)[i] = 0; /* or it becomes a slow string instruction */
}

static inline uint64_t low_bytes(unsigned size) {
    return size >= 8 ? UINT64_MAX : (UINT64_C(1) << 8 * size) - 1;
}

/* ---- origins.c. Without --track-origins, every origin is all zeros. ---- */

enum { ORIGIN_REACH = 1 << 24 };

struct origin {
    uint32_t record;
    uint32_t offset : 25; /* as in struct check_origin, plus ORIGIN_REACH */
    uint32_t size : 7;
};

struct origin origin_here(struct thread *thread, enum origin_kind kind);
struct origin fresh_origin(struct thread *thread, uint64_t address, unsigned size);
void export_origin(struct origin origin, struct check_origin *out);

/* ---- undefined_memory.c. Any range will do, and forbidden bytes stay so. ---- */

/* Of up to WIDEST_OPERAND bytes. The first returns whether any bit is undefined, and then sets the origin. */
bool load_bits(struct thread *thread, uint64_t address, unsigned size, bool doubts_forbidden, uint8_t *bits,
               struct origin *origin);
void store_bits(uint64_t address, unsigned size, const uint8_t *bits, struct origin origin);

void define_bytes(uint64_t address, uint64_t size);
void undefine_bytes(uint64_t address, uint64_t size, struct origin origin);
void copy_definedness(struct thread *thread, uint64_t to, uint64_t from, uint64_t size, bool descends);
uint64_t defined_bytes(uint64_t address, uint64_t size); /* before the first that has an undefined bit */
struct origin origin_at(struct thread *thread, uint64_t address);    /* of such a byte */
bool write_defined(uint64_t address, const void *from, size_t size); /* as write_program */

/* ---- undefined_registers.c. Registers are numbered as in the IR. ---- */

/* Conditions that can be defined although a flag that they look at is not. They follow enum condition_flag.
 */
enum { FLAG_LESS = 64, FLAG_NOT_ABOVE = 128, FLAG_NOT_GREATER = 256 };

/* A part counts only while its undefined_bit is set in the thread. */
struct register_shadows {
    uint64_t general[REGISTERS], masks[8], flags;
    uint64_t reals[REAL_REGISTERS + 1]; /* the last is REGISTER_REAL_STATUS */
    union bits vectors[32];
    struct origin origins[64];
};

uint64_t register_bits(struct thread *thread, unsigned reg); /* of any but a vector */
bool load_register(struct thread *thread, struct rule_operand operand, union bits *bits);
void store_register(struct thread *thread, struct rule_operand operand, const union bits *bits,
                    struct origin origin);
struct origin register_origin(struct thread *thread, unsigned reg);
void define_registers(struct thread *thread, uint64_t set); /* of undefined_bit */
void define_scratch_registers(struct thread *thread);       /* those that a function may overwrite */

/* A handler starts with defined registers, and returning from it brings back what they were. */
void save_for_handler(struct thread *thread, uint64_t frame);
void restore_after_handler(struct thread *thread, uint64_t frame);

/* ---- propagation.c ---- */

/* One access of the instruction that is about to run. */
struct site_access {
    const struct operation *step;
    uint64_t address;
    bool is_invalid; /* and has been reported, so that what it reads counts as defined */
    uint8_t mask[WIDEST_OPERAND], indices[WIDEST_OPERAND];
};

struct site_accesses {
    struct site_access reads[2], write;
};

void check_address_registers(struct thread *thread, const struct shadow_rule *rule);
void propagate(struct thread *thread, const struct shadow_site *site, const struct site_accesses *accesses);

/* ---- System calls: arguments.c, kernel_writes.c and rings.c ---- */

void check_arguments(struct thread *thread, const struct syscall *call);
void define_kernel_writes(struct thread *thread, const struct syscall *call, long result);

/* io_uring. The second looks at what has been submitted and completed since the last time. */
extern uint32_t ring_count;
void note_ring_call(const struct syscall *call, uint64_t result);
void catch_up_with_rings(void);
