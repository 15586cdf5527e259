/* Places the new segments above the file's own, and lists them in a new table of program headers. */
#include "engine/rewrite/draft.h"

#include "abi/image.h"

#include <stb_ds.h>

#define PADDING_LIMIT (UINT64_C(64) << 20)
#define SPAN_LIMIT (UINT64_C(1900) << 20)

static size_t added_segments(const struct draft *draft) {
    return draft->header.e_type == ET_EXEC ? 3 : 2;
}

/* Linux before 5.18, and programs that read their own header, look for the program headers at e_phoff from
 * the first segment. That holds if the file or the address space is padded, within reason. */
static void choose_place(struct draft *draft) {
    const Elf64_Phdr *first = module_segment(draft->input, PT_LOAD);
    uint64_t shift = first->p_vaddr - first->p_offset;
    uint64_t offset = align_up(arrlenu(draft->bytes), DRAFT_PAGE), address = draft->input->span.end;
    bool can_agree = shift % DRAFT_PAGE == 0 && shift <= address;
    if (can_agree && offset + shift >= address && offset + shift - address <= PADDING_LIMIT)
        address = offset + shift;
    else if (can_agree && offset + shift < address && address - shift - offset <= PADDING_LIMIT)
        offset = address - shift;
    append(draft, NULL, offset - arrlenu(draft->bytes), 1);
    draft->address_shift = address - offset;
}

bool begin_segments(struct draft *draft, const uint8_t *stub, size_t size) {
    if (draft->input->span.end - draft->input->span.start > SPAN_LIMIT)
        return fail(draft->error,
                    "%s spans too much address space for an image; use `memtick record` instead",
                    draft->name);
    choose_place(draft);
    draft->stub = append(draft, stub, size, DRAFT_PAGE);
    /* Whole pages, since `strip` moves the program headers up to the end of the segment before. */
    draft->stub.size += append(draft, NULL, align_up(size, DRAFT_PAGE) - size, 1).size;
    draft->program_headers =
        append(draft, NULL, (draft->header.e_phnum + added_segments(draft)) * sizeof(Elf64_Phdr), DRAFT_PAGE);
    return true;
}

/* GNU ld and gold leave spare entries. The table moves only if it must, as code may refer to _DYNAMIC. */
static void write_dynamic(struct draft *draft) {
    if (!draft->dynamic)
        return;
    arrput(draft->dynamic, (Elf64_Dyn){DT_NULL});
    size_t size = arrlenu(draft->dynamic) * sizeof *draft->dynamic;
    if (arrlenu(draft->dynamic) > draft->dynamic_room)
        draft->moved_dynamic = append(draft, draft->dynamic, size, sizeof *draft->dynamic);
    else
        overwrite(draft,
                  module_bytes_at(draft->input, module_segment(draft->input, PT_DYNAMIC)->p_vaddr).data,
                  draft->dynamic, size);
}

static Elf64_Phdr segment_for(struct part part, uint32_t type, uint32_t flags, uint64_t alignment) {
    return (Elf64_Phdr){type,         flags,     part.offset, part.address,
                        part.address, part.size, part.size,   alignment};
}

/* A fixed program's images lie above it, and the kernel starts the heap above the last segment. */
static Elf64_Phdr room_segment(const struct draft *draft, uint64_t end) {
    const struct elf_module *input = draft->input;
    uint64_t capacity = image_capacity(input->code.end - input->code.start, end - input->span.start);
    Elf64_Phdr segment =
        segment_for((struct part){.address = end + IMAGE_ARENAS * image_arena_size(capacity)}, PT_LOAD,
                    PF_R | PF_W | PF_ROOM, DRAFT_PAGE);
    segment.p_memsz = DRAFT_PAGE;
    return segment;
}

static void add_loads(const struct draft *draft, Elf64_Phdr **segments) {
    struct part tables = draft->program_headers;
    tables.size = arrlenu(draft->bytes) - tables.offset;
    arrput(*segments, segment_for(draft->stub, PT_LOAD, PF_R | PF_X | PF_STUB, DRAFT_PAGE));
    arrput(*segments, segment_for(tables, PT_LOAD, PF_R | PF_W, DRAFT_PAGE));
    if (draft->header.e_type == ET_EXEC)
        arrput(*segments, room_segment(draft, align_up(tables.address + tables.size, DRAFT_PAGE)));
}

void finish_segments(struct draft *draft) {
    const Elf64_Phdr *old = draft->input->segments;
    Elf64_Phdr *segments = NULL;
    size_t last_load = draft->header.e_phnum - 1U;
    while (old[last_load].p_type != PT_LOAD)
        last_load--;
    write_dynamic(draft);
    for (size_t i = 0; i < draft->header.e_phnum; i++) {
        if (old[i].p_type == PT_PHDR)
            arrput(segments, segment_for(draft->program_headers, PT_PHDR, old[i].p_flags, old[i].p_align));
        else if (old[i].p_type == PT_DYNAMIC && draft->moved_dynamic.size)
            arrput(segments, segment_for(draft->moved_dynamic, PT_DYNAMIC, old[i].p_flags, old[i].p_align));
        else
            arrput(segments, old[i]);
        if (i == last_load)
            add_loads(draft, &segments);
    }
    memcpy(draft->bytes + draft->program_headers.offset, segments, draft->program_headers.size);
    draft->header.e_phoff = draft->program_headers.offset;
    draft->header.e_phnum = (uint16_t)arrlenu(segments);
    arrfree(segments);
}
