/* Divides the code into functions and the ranges between them. */
#include "elf/internal.h"

#include "base/numbers.h"
#include "base/sort.h"

#include <stb_ds.h>

struct listing {
    struct elf_module *module;
    uint64_t *keys; /* stb_ds array: the offset into the code above, the size below */
};

static void note_code(uint64_t address, uint64_t size, void *context) {
    struct listing *listing = context;
    struct elf_module *module = listing->module;
    const struct address_range *text = module_text_at(module, address);
    if (!text)
        return;
    if (size > text->end - address)
        size = text->end - address;
    if (size)
        arrput(listing->keys, (address - module->code.start) << 32 | size);
    else
        arrput(module->entries, address);
}

/* Functions that overlap, as aliases and second entry points do, become one. */
static void build_functions(struct elf_module *module) {
    struct listing listing = {module, NULL};
    module_visit_frames(module, note_code, &listing);
    module_visit_symbols(module, note_code, &listing);
    size_t count = sort_distinct(listing.keys, arrlenu(listing.keys));
    arrsetcap(module->functions, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t start = module->code.start + (listing.keys[i] >> 32);
        struct address_range function = {start, start + (uint32_t)listing.keys[i]};
        struct address_range *last = i ? &arrlast(module->functions) : NULL;
        if (last && start < last->end) {
            last->end = function.end > last->end ? function.end : last->end;
            arrput(module->entries, start);
        } else {
            arrput(module->functions, function);
        }
    }
    arrfree(listing.keys);
}

void module_need_functions(struct elf_module *module) {
    module_need(module, TABLE_FUNCTIONS, build_functions);
}

static struct address_range executable_segment_at(const struct elf_module *module, uint64_t address) {
    for (size_t i = 0; i < module->header.e_phnum; i++) {
        const Elf64_Phdr *load = &module->segments[i];
        struct address_range range = {load->p_vaddr, load->p_vaddr + load->p_memsz};
        if (load->p_type == PT_LOAD && (load->p_flags & PF_X) && range_holds(range, address))
            return range;
    }
    return (struct address_range){address, address};
}

/* The index of the first function that ends after `address`. */
static size_t first_ending_after(const struct elf_module *module, uint64_t address) {
    return PARTITION_POINT(i, arrlenu(module->functions), module->functions[i].end <= address);
}

bool elf_module_function(struct elf_module *module, uint64_t address, struct address_range *function) {
    module_need_functions(module);
    size_t next = first_ending_after(module, address);
    bool has_next = next < arrlenu(module->functions);
    if (has_next && module->functions[next].start <= address) {
        *function = module->functions[next];
        return true;
    }
    *function = executable_segment_at(module, address);
    if (next > 0 && module->functions[next - 1].end > function->start)
        function->start = module->functions[next - 1].end;
    if (has_next && module->functions[next].start < function->end)
        function->end = module->functions[next].start;
    return false;
}
