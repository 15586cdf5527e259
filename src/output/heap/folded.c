#include "output/heap/exports.h"

#include <inttypes.h>
#include <stb_ds.h>

/* The format has no escapes, so what would end a frame or a line is replaced. */
static void put_frame(const char *function, FILE *out) {
    for (const unsigned char *at = (const unsigned char *)function; *at; at++)
        putc_unlocked(*at == ';' ? ':' : *at < ' ' || *at == 0x7f ? '?' : *at, out);
}

static void put_stack(struct names *names, stack_handle stack, FILE *out) {
    stack_handle callers = names_stack_callers(names, stack);
    if (callers) {
        put_stack(names, callers, out);
        putc(';', out);
    }
    const struct code_name *code = names_describe_code(names, names_stack_top(names, stack));
    for (uint32_t i = code->frame_count; i--;) {
        put_frame(code->frames[i].function, out);
        if (i)
            putc(';', out);
    }
}

void heap_write_folded(struct heap_model *model, enum heap_count weight, FILE *out) {
    for (size_t i = 0; i < arrlenu(model->origins); i++) {
        const struct origin *origin = &model->origins[i];
        if (origin->kind == BLOCK_MAPPING || !origin->counts[weight])
            continue;
        put_stack(model->names, origin->stack, out);
        fprintf(out, " %" PRIu64 "\n", origin->counts[weight]);
    }
}
