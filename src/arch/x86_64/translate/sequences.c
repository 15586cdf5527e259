#include "arch/x86_64/decoded.h"
#include "engine/translate/backend.h"

#include <string.h>
#include <sys/rseq.h>

enum {
    STORE_REGISTER = 0x89,
    STORE_CONSTANT = 0xc7,
    LOAD_CONSTANT = 0xb8,
    LONGEST_SEQUENCE = 4096,
    KNOWN_FLAGS = 7
};

bool has_abort_handler(const uint8_t *bytes, size_t size) {
    const uint32_t signature = RSEQ_SIG;
    const uint8_t *end = bytes + size;
    /* The C library loads it into a register, to tell the kernel. */
    for (const uint8_t *at = bytes; (at = memmem(at, (size_t)(end - at), &signature, sizeof signature)); at++)
        if (at == bytes || (at[-1] & 0xf8) != LOAD_CONSTANT)
            return true;
    return false;
}

/* Its two addresses may be waiting for relocation, so only the other fields tell. */
static bool holds_descriptor(const struct elf_module *module, uint64_t address) {
    struct rseq_cs descriptor;
    size_t available = 0;
    const uint8_t *bytes =
        module && address % sizeof descriptor == 0 ? elf_module_bytes(module, address, &available) : NULL;
    if (!bytes || available < sizeof descriptor)
        return false;
    memcpy(&descriptor, bytes, sizeof descriptor);
    return descriptor.version == 0 && descriptor.flags <= KNOWN_FLAGS &&
           descriptor.post_commit_offset - 1 < LONGEST_SEQUENCE;
}

bool may_enter_sequence(const struct source *source, const struct instruction *previous,
                        const struct instruction *instruction, const struct operation *steps,
                        bool has_handler) {
    bool is_move =
        encoding_of(instruction)->is_legacy && (encoding_of(instruction)->opcode == STORE_REGISTER ||
                                                encoding_of(instruction)->opcode == STORE_CONSTANT);
    if (!is_move || !instruction->stores_off_stack ||
        steps[instruction->first_step + instruction->step_count - 1].size != sizeof(uint64_t))
        return false;
    if (has_handler)
        return true;
    if (encoding_of(instruction)->opcode == STORE_CONSTANT) {
        uint32_t constant;
        memcpy(&constant, instruction->bytes + instruction->length - sizeof constant, sizeof constant);
        return source->module && elf_module_is_fixed(source->module) &&
               holds_descriptor(source->module, constant);
    }
    return previous && previous->has_derivation && !step_inputs(&previous->derivation) &&
           holds_descriptor(source->module, (uint64_t)previous->derivation.sum.constant);
}
