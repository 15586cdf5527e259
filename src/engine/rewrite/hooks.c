/* Puts the stub's hooks in the place of the first initialiser and the last finaliser, which they then call.
 */
#include "engine/rewrite/draft.h"

struct hook_site {
    uint64_t address;
    uint32_t link;
};

/* False unless the displaced address is the file's own code. */
static bool link_to(struct draft *draft, struct hook_site hook, uint64_t displaced) {
    if (!range_holds(draft->input->code, displaced))
        return false;
    int32_t distance = (int32_t)(displaced - (draft->stub.address + hook.link));
    memcpy(draft->bytes + draft->stub.offset + hook.link - sizeof distance, &distance, sizeof distance);
    return true;
}

/* Old linkers count the PLT's relocations in DT_RELASZ as well. */
static struct bytes relocation_table(const struct draft *draft) {
    uint64_t address = dynamic_value(draft, DT_RELA), size = dynamic_value(draft, DT_RELASZ);
    uint64_t plt_address = dynamic_value(draft, DT_JMPREL), plt_size = dynamic_value(draft, DT_PLTRELSZ);
    if (address + size == plt_address + plt_size && plt_size <= size)
        size -= plt_size;
    return bytes_slice(size ? module_bytes_at(draft->input, address) : draft->input->file, 0, size);
}

static const uint8_t *find_relocation(const struct draft *draft, uint64_t address, Elf64_Rela *relocation) {
    struct bytes table = relocation_table(draft);
    for (size_t i = 0; bytes_element(table, i, relocation, sizeof *relocation); i++)
        if (relocation->r_offset == address)
            return table.data + i * sizeof *relocation;
    return NULL;
}

/* A slot's value is a relative relocation's addend, or lies in the slot: absolute, or for a packed relocation
 * to add to. One that is filled from a symbol is left alone, as another file may define that. */
static bool hook_slot(struct draft *draft, uint64_t address, struct hook_site hook) {
    struct bytes slot = module_bytes_at(draft->input, address);
    Elf64_Rela relocation = {0};
    const uint8_t *entry = find_relocation(draft, address, &relocation);
    uint64_t displaced;
    if (!bytes_element(slot, 0, &displaced, sizeof displaced) ||
        (entry && ELF64_R_TYPE(relocation.r_info) != draft->input->architecture->relative_relocation) ||
        !link_to(draft, hook, entry ? (uint64_t)relocation.r_addend : displaced))
        return false;
    overwrite(draft, slot.data, &hook.address, sizeof hook.address);
    if (entry)
        overwrite(draft, entry + offsetof(Elf64_Rela, r_addend), &hook.address, sizeof hook.address);
    return true;
}

static bool hook_array(struct draft *draft, int64_t tag, int64_t size_tag, struct hook_site hook) {
    return dynamic_value(draft, size_tag) >= sizeof(uint64_t) &&
           hook_slot(draft, dynamic_value(draft, tag), hook);
}

/* The function runs before its array at the start and after it at the end, when arrays run backwards. */
static bool hook_function_or_array(struct draft *draft, const int64_t tags[3], struct hook_site hook) {
    const Elf64_Dyn *function = find_dynamic(draft, tags[0]);
    if (function && !link_to(draft, hook, function->d_un.d_ptr))
        return refuse_damaged(draft, "dynamic entries");
    if (function || !hook_array(draft, tags[1], tags[2], hook))
        set_dynamic(draft, tags[0], hook.address);
    return true;
}

/* It goes first, where DT_RELACOUNT says that the relative ones are. */
static bool add_relocation(struct draft *draft, uint64_t address, uint64_t value) {
    struct bytes old = relocation_table(draft);
    Elf64_Rela relocation = {address, ELF64_R_INFO(0, draft->input->architecture->relative_relocation),
                             (int64_t)value};
    if (!old.data)
        return refuse_damaged(draft, "relocations");
    draft->relocations = append(draft, &relocation, sizeof relocation, sizeof(uint64_t));
    draft->relocations.size += append(draft, old.data, old.size, 1).size;
    set_dynamic(draft, DT_RELA, draft->relocations.address);
    set_dynamic(draft, DT_RELASZ, draft->relocations.size);
    set_dynamic(draft, DT_RELAENT, sizeof relocation);
    if (find_dynamic(draft, DT_RELACOUNT))
        set_dynamic(draft, DT_RELACOUNT, dynamic_value(draft, DT_RELACOUNT) + 1);
    return true;
}

static bool hook_preinit_array(struct draft *draft, struct hook_site hook) {
    if (dynamic_value(draft, DT_PREINIT_ARRAYSZ))
        return hook_array(draft, DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ, hook) ||
               fail(draft->error,
                    "%s starts its preinit array with another file's function; wrap that in one "
                    "of its own",
                    draft->name);
    draft->preinit_array = append(draft, &hook.address, sizeof hook.address, sizeof hook.address);
    set_dynamic(draft, DT_PREINIT_ARRAY, draft->preinit_array.address);
    set_dynamic(draft, DT_PREINIT_ARRAYSZ, draft->preinit_array.size);
    return draft->header.e_type == ET_EXEC ||
           add_relocation(draft, draft->preinit_array.address, hook.address);
}

bool hook_start(struct draft *draft) {
    struct hook_site hook = {draft->stub.address + draft->stub_header.start_hook,
                             draft->stub_header.start_link};
    if (draft->kind == FILE_LIBRARY)
        return hook_function_or_array(draft, (int64_t[]){DT_INIT, DT_INIT_ARRAY, DT_INIT_ARRAYSZ}, hook);
    if (draft->kind == FILE_PROGRAM)
        return hook_preinit_array(draft, hook);
    if (!link_to(draft, hook, draft->header.e_entry))
        return fail(draft->error, "%s has no entry point in its code; link it again", draft->name);
    draft->header.e_entry = hook.address;
    return true;
}

/* A static program's own start-up code runs its array, and reads no entry that could be added. */
bool hook_end(struct draft *draft) {
    struct hook_site hook = {draft->stub.address + draft->stub_header.end_hook, draft->stub_header.end_link};
    if (draft->kind != FILE_STATIC_PROGRAM)
        return hook_function_or_array(draft, (int64_t[]){DT_FINI, DT_FINI_ARRAY, DT_FINI_ARRAYSZ}, hook);
    const Elf64_Shdr *array = find_section(draft, SHT_FINI_ARRAY);
    if (!hook_array(draft, DT_FINI_ARRAY, DT_FINI_ARRAYSZ, hook) && array && array->sh_size)
        hook_slot(draft, array->sh_addr, hook);
    return true;
}
