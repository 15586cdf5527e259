/* Without a JIT the interpreter decodes everything, and without a fast delta codec zstd packs logs. */
#include "trace/codec/delta.h"
#include "trace/read/jit.h"

void compile_exit_path(const struct decoder *decoder, uint8_t tag) {
    (void)decoder, (void)tag;
}

void compile_entry(const struct decoder *decoder, struct entry *entry) {
    (void)decoder, (void)entry;
}

void compile_shortcut(const struct decoder *decoder, uint32_t word, const struct bound_entry *bound) {
    (void)decoder, (void)word, (void)bound;
}

bool run_compiled(struct decoder *decoder) {
    (void)decoder;
    return true;
}

void compiler_free(struct compiler *compiler) {
    (void)compiler;
}

const struct delta_codec *fast_delta_codec(void) {
    return NULL;
}
