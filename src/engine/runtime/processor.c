#include "engine/runtime/processor.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/log.h"

#include <asm/prctl.h>
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };

#define BIT(number) (1U << (number))

/* Extensions that the translator cannot decode or describe. A program that asks is told that they are absent.
 */
static const struct {
    uint32_t leaf, subleaf, bits[4];
} hidden_features[] = {
    /* HLE and RTM; shadow stacks; user interrupts, indirect-branch tracking and AMX */
    {7,
     0,
     {[EBX] = BIT(4) | BIT(11), [ECX] = BIT(7), [EDX] = BIT(5) | BIT(20) | BIT(22) | BIT(24) | BIT(25)}},
    /* SHA512, SM3, SM4, RAO-INT, CMPccXADD, AMX-FP16, AVX-IFMA and MOVRS; AVX-VNNI-INT8, AVX-NE-CONVERT,
     * AMX-COMPLEX, AVX-VNNI-INT16, AVX10 and APX */
    {7,
     1,
     {[EAX] = BIT(0) | BIT(1) | BIT(2) | BIT(3) | BIT(7) | BIT(21) | BIT(23) | BIT(31),
      [EDX] = BIT(4) | BIT(5) | BIT(8) | BIT(10) | BIT(19) | BIT(21)}},
};

void run_cpuid(struct thread *thread) {
    uint64_t *registers = thread->registers;
    uint32_t leaf = (uint32_t)registers[RAX], subleaf = (uint32_t)registers[RCX], result[4];
    __cpuid_count(leaf, subleaf, result[EAX], result[EBX], result[ECX], result[EDX]);
    for (size_t i = 0; i < COUNT_OF(hidden_features); i++)
        for (size_t j = 0; j < 4 && hidden_features[i].leaf == leaf && hidden_features[i].subleaf == subleaf;
             j++)
            result[j] &= ~hidden_features[i].bits[j];
    registers[RAX] = result[EAX];
    registers[RBX] = result[EBX];
    registers[RCX] = result[ECX];
    registers[RDX] = result[EDX];
}

void note_segment_bases(struct thread *thread) {
    SYSCALL(arch_prctl, ARCH_GET_FS, &thread->fs_base);
    if (thread->logging)
        log_sync(thread);
}

enum {
    LEGACY_SIZE = 512,
    HEADER_SIZE = 64,
    MXCSR_OFFSET = 24,
    XMM_OFFSET = 160,
    SOFTWARE_OFFSET = 464,
    AVX_COMPONENT = 2,
    OPMASK_COMPONENT = 5,
    KEYS_COMPONENT = 9,
    INITIAL_KEY_RIGHTS = 0x55555554, /* only key 0 */
    LARGEST_FRAME = 4096,
    FIRST_MAGIC = 0x46505853,
    LAST_MAGIC = 0x46505845,
};

/* The kernel's description of the state, in bytes that xsave leaves alone. */
struct software_bytes {
    uint32_t magic, frame_size;
    uint64_t components;
    uint32_t state_size, padding[7];
};

static struct { uint32_t size, components, offsets[KEYS_COMPONENT + 1]; } layout;

/* Not at start-up, since cpuid is slow in a virtual machine. */
static void learn_layout(void) {
    if (__atomic_load_n(&layout.size, __ATOMIC_ACQUIRE))
        return;
    uint32_t enabled, size = LEGACY_SIZE + HEADER_SIZE;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "edx");
    layout.components = enabled & (BIT(KEYS_COMPONENT + 1) - 1);
    for (uint32_t i = AVX_COMPONENT, length, unused_c, unused_d; i <= KEYS_COMPONENT; i++) {
        if (layout.components & BIT(i)) {
            __cpuid_count(0xd, i, length, layout.offsets[i], unused_c, unused_d);
            size = (uint32_t)greater(size, layout.offsets[i] + length);
        }
    }
    __atomic_store_n(&layout.size, size, __ATOMIC_RELEASE);
}

uint32_t vector_frame_size(void) {
    learn_layout();
    return layout.size + (uint32_t)sizeof(uint32_t);
}

bool save_vector_frame(uint64_t address) {
    static const uint8_t empty_header[HEADER_SIZE];
    uint32_t frame_size = vector_frame_size();
    struct software_bytes software = {FIRST_MAGIC, frame_size, layout.components, layout.size, {0}};
    uint64_t present;
    if (!write_program(address + LEGACY_SIZE, empty_header, sizeof empty_header) ||
        !save_vector_state((void *)address, layout.components) || !read_word(address + LEGACY_SIZE, &present))
        return false;
    present |= 3; /* so that a handler's edits to the x87 and SSE registers take effect */
    return write_program(address + LEGACY_SIZE, &present, sizeof present) &&
           write_program(address + SOFTWARE_OFFSET, &software, sizeof software) &&
           write_program(address + layout.size, &(uint32_t){LAST_MAGIC}, sizeof(uint32_t));
}

void reset_vector_state(void) {
    static const _Alignas(64) uint8_t initial[LARGEST_FRAME] = {[MXCSR_OFFSET] = 0x80, 0x1f};
    learn_layout();
    restore_vector_state(initial, layout.components & ~BIT(KEYS_COMPONENT));
    if (layout.components & BIT(KEYS_COMPONENT))
        __asm__ volatile("wrpkru" : : "a"(INITIAL_KEY_RIGHTS), "c"(0), "d"(0) : "memory");
}

bool restore_vector_frame(uint64_t address) {
    struct software_bytes software = {0};
    learn_layout();
    if (address && !read_program(&software, address + SOFTWARE_OFFSET, sizeof software))
        return false;
    if (software.magic == FIRST_MAGIC)
        return restore_vector_state((const void *)address, layout.components & software.components);
    reset_vector_state();
    return !address || restore_legacy_state((const void *)address);
}

void read_mask_register(unsigned number, bool is_opmask, uint8_t *bytes, size_t size) {
    _Alignas(64) uint8_t state[LARGEST_FRAME] = {0};
    learn_layout();
    save_vector_state(state, layout.components);
    if (is_opmask) {
        memcpy(bytes, state + layout.offsets[OPMASK_COMPONENT] + (size_t)8 * number, size);
        return;
    }
    memcpy(bytes, state + XMM_OFFSET + (size_t)16 * number, lesser(size, 16));
    if (size > 16)
        memcpy(bytes + 16, state + layout.offsets[AVX_COMPONENT] + (size_t)16 * number, size - 16);
}
