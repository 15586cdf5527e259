/* Reads the tables that a rewrite changes, and refuses files that it cannot. */
#include "engine/rewrite/draft.h"

#include <stb_ds.h>

/* What the runtime reads, less those that are added. */
enum { INPUT_SEGMENT_LIMIT = 60, ADDED_SECTIONS = 8 };

bool refuse_damaged(const struct draft *draft, const char *what) {
    return fail(draft->error, "%s has damaged %s; copy or build it again", draft->name, what);
}

struct part append(struct draft *draft, const void *bytes, size_t size, size_t alignment) {
    size_t end = arrlenu(draft->bytes), start = align_up(end, alignment);
    arrsetlen(draft->bytes, start + size);
    memset(draft->bytes + end, 0, start - end + (bytes ? 0 : size));
    if (bytes)
        memcpy(draft->bytes + start, bytes, size);
    return (struct part){start, start + draft->address_shift, size};
}

void overwrite(struct draft *draft, const uint8_t *in_input, const void *bytes, size_t size) {
    memcpy(draft->bytes + (in_input - draft->input->file.data), bytes, size);
}

Elf64_Dyn *find_dynamic(const struct draft *draft, int64_t tag) {
    for (size_t i = arrlenu(draft->dynamic); i-- > 0;) /* the loader takes the last */
        if (draft->dynamic[i].d_tag == tag)
            return &draft->dynamic[i];
    return NULL;
}

uint64_t dynamic_value(const struct draft *draft, int64_t tag) {
    const Elf64_Dyn *entry = find_dynamic(draft, tag);
    return entry ? entry->d_un.d_val : 0;
}

void set_dynamic(struct draft *draft, int64_t tag, uint64_t value) {
    Elf64_Dyn *entry = find_dynamic(draft, tag);
    *(entry ? entry : arraddnptr(draft->dynamic, 1)) = (Elf64_Dyn){tag, {value}};
}

Elf64_Shdr *find_section(const struct draft *draft, uint32_t type) {
    for (size_t i = 0; i < arrlenu(draft->sections); i++)
        if (draft->sections[i].sh_type == type)
            return &draft->sections[i];
    return NULL;
}

static bool check_segments(const struct draft *draft) {
    const struct elf_module *input = draft->input;
    if (input->stub.data)
        return fail(draft->error, "%s has been rewritten already; rewrite the original instead", draft->name);
    if (input->header.e_phnum > INPUT_SEGMENT_LIMIT)
        return fail(draft->error, "%s has more than %d program headers; link it with fewer segments",
                    draft->name, INPUT_SEGMENT_LIMIT);
    if (!module_bytes_at(input, input->code.start).size || input->code.start == input->code.end)
        return fail(draft->error, "%s holds no code to trace; name a program or a library", draft->name);
    return true;
}

static bool read_dynamic(struct draft *draft) {
    const Elf64_Phdr *segment = module_segment(draft->input, PT_DYNAMIC);
    if (!segment)
        return true;
    struct bytes table = bytes_slice(module_bytes_at(draft->input, segment->p_vaddr), 0, segment->p_filesz);
    Elf64_Dyn entry;
    draft->dynamic_room = table.size / sizeof entry;
    for (size_t i = 0; bytes_element(table, i, &entry, sizeof entry); i++) {
        if (entry.d_tag == DT_NULL)
            return true;
        arrput(draft->dynamic, entry);
    }
    return refuse_damaged(draft, "dynamic entries");
}

static bool read_sections(struct draft *draft) {
    const Elf64_Ehdr *header = &draft->header;
    if (!header->e_shoff)
        return true;
    if (!header->e_shnum || header->e_shnum >= SHN_LORESERVE - ADDED_SECTIONS)
        return fail(draft->error, "%s has too many sections; link it so that they are merged", draft->name);
    struct bytes table =
        bytes_slice(draft->input->file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
    if (!table.data || header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shstrndx >= header->e_shnum)
        return refuse_damaged(draft, "section headers");
    memcpy(arraddnptr(draft->sections, header->e_shnum), table.data, table.size);
    return true;
}

static void note_definition(const struct elf_symbol *symbol, void *is_defined) {
    (void)symbol;
    *(bool *)is_defined = true;
}

/* Some libraries can be run too, and so have an interpreter. */
static bool classify(struct draft *draft) {
    bool has_interpreter = module_segment(draft->input, PT_INTERP), is_loader = false;
    bool is_program = draft->header.e_type == ET_EXEC || (dynamic_value(draft, DT_FLAGS_1) & DF_1_PIE) ||
                      !draft->dynamic || (has_interpreter && !find_dynamic(draft, DT_SONAME));
    draft->kind = !is_program                         ? FILE_LIBRARY
                  : has_interpreter && draft->dynamic ? FILE_PROGRAM
                                                      : FILE_STATIC_PROGRAM;
    if (draft->kind == FILE_LIBRARY)
        elf_module_find_symbol((struct elf_module *)draft->input, "_rtld_global", note_definition,
                               &is_loader);
    return !is_loader ||
           fail(draft->error, "%s is the dynamic loader, whose hooks never run; use `memtick record` instead",
                draft->name);
}

bool read_draft(struct draft *draft) {
    draft->header = draft->input->header;
    if (!check_segments(draft) || !read_dynamic(draft) || !read_sections(draft) || !classify(draft))
        return false;
    append(draft, draft->input->file.data, draft->input->file.size, 1);
    return true;
}
