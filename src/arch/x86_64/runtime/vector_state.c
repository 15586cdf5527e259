/* The program's x87, vector and mask registers, which the runtime itself never uses. */
#include "abi/shadow_rule.h"
#include "arch/x86_64/runtime/state.h"
#include "engine/runtime/guarded.h"

#include <cpuid.h>

#define BIT(number) (1U << (number))

enum {
    LEGACY_SIZE = 512,
    HEADER_SIZE = 64,
    MXCSR_OFFSET = 24,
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

static struct { uint32_t size, components; } layout;

/* Not at start-up, since cpuid is slow in a virtual machine. */
static void learn_layout(void) {
    if (__atomic_load_n(&layout.size, __ATOMIC_ACQUIRE))
        return;
    uint32_t enabled, size = LEGACY_SIZE + HEADER_SIZE;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "edx");
    layout.components = enabled & (BIT(KEYS_COMPONENT + 1) - 1);
    for (uint32_t i = AVX_COMPONENT, length, offset, unused_c, unused_d; i <= KEYS_COMPONENT; i++) {
        if (layout.components & BIT(i)) {
            __cpuid_count(0xd, i, length, offset, unused_c, unused_d);
            size = (uint32_t)greater(size, offset + length);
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

bool restore_vector_frame(const struct kernel_context *context) {
    uint64_t address = (uint64_t)context->machine.fpregs;
    struct software_bytes software = {0};
    learn_layout();
    if (address && !read_program(&software, address + SOFTWARE_OFFSET, sizeof software))
        return false;
    if (software.magic == FIRST_MAGIC)
        return restore_vector_state((const void *)address, layout.components & software.components);
    reset_vector_state();
    return !address || restore_legacy_state((const void *)address);
}

/* Each store needs no more than the instruction that has such an operand. */
void read_register_value(unsigned reg, unsigned size, void *bytes) {
    enum { XMM = 0, YMM = 16, ZMM = 32, SHORT_MASK = 64, MASK = 72, MMX = 80 };
    unsigned number = reg - FIRST_VECTOR_REGISTER;
    unsigned store = reg >= FIRST_REAL_REGISTER ? MMX + reg - FIRST_REAL_REGISTER
                     : reg >= FIRST_MASK_REGISTER
                         ? (size <= 2 ? SHORT_MASK : MASK) + reg - FIRST_MASK_REGISTER
                     : size > 32 || number >= 16 ? ZMM + number
                                                 : (size > 16 ? YMM : XMM) + number;
    ((void (*)(void *))(vector_stores + (size_t)8 * store))(bytes);
}

unsigned top_of_real_stack(void) {
    uint16_t status;
    __asm__ volatile("fnstsw %0" : "=a"(status));
    return status >> 11 & 7;
}

/* With VEX, the copy clears its result up to the widest that this processor has. */
void replay(const void *code, struct replay_frame *frame, bool is_narrow) {
    static uint32_t components;
    _Static_assert(offsetof(struct replay_frame, general) == 384 &&
                       offsetof(struct replay_frame, masks) == 424,
                   "known to assembly");
    if (!components)
        components = saved_state_components();
    (is_narrow ? replay_16 : components & BIT(OPMASK_COMPONENT) ? replay_64 : replay_32)(frame, code);
}
