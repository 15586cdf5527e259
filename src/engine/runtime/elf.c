/* Reads as much of an ELF file as loading it takes. */
#include "abi/rewritten.h"
#include "engine/runtime/code.h"

static void widen(struct range *range, uint64_t start, uint64_t end) {
    range->start = lesser(range->start, start);
    range->end = greater(range->end, end);
}

static bool is_loadable(const Elf64_Ehdr *file) {
    return memcmp(file->e_ident, ELFMAG, SELFMAG) == 0 && file->e_ident[EI_CLASS] == ELFCLASS64 &&
           file->e_machine == ELF_MACHINE && (file->e_type == ET_EXEC || file->e_type == ET_DYN) &&
           file->e_phentsize == sizeof(Elf64_Phdr) && file->e_phnum <= SEGMENT_LIMIT;
}

static bool measure(struct elf_headers *headers) {
    headers->span = headers->code = (struct range){UINT64_MAX, 0};
    for (unsigned i = 0; i < headers->file.e_phnum; i++) {
        Elf64_Phdr *segment = &headers->segments[i];
        if (is_room_segment(segment))
            segment->p_type = PT_NULL;
        if (segment->p_type != PT_LOAD)
            continue;
        widen(&headers->span, page_down(segment->p_vaddr), page_up(segment->p_vaddr + segment->p_memsz));
        if (is_code_segment(segment))
            widen(&headers->code, segment->p_vaddr, segment->p_vaddr + segment->p_filesz);
    }
    return headers->span.start < headers->span.end;
}

bool read_elf_headers(int fd, struct elf_headers *headers) {
    if (SYSCALL(pread64, fd, &headers->file, sizeof headers->file, 0) != sizeof headers->file ||
        !is_loadable(&headers->file))
        return false;
    size_t size = headers->file.e_phnum * sizeof(Elf64_Phdr);
    return SYSCALL(pread64, fd, headers->segments, size, headers->file.e_phoff) == (long)size &&
           measure(headers);
}

bool parse_elf_headers(const void *bytes, size_t size, struct elf_headers *headers) {
    memcpy(&headers->file, bytes, sizeof headers->file);
    size_t table_size = headers->file.e_phnum * sizeof(Elf64_Phdr);
    if (!is_loadable(&headers->file) || headers->file.e_phoff + table_size > size)
        return false;
    memcpy(headers->segments, (const uint8_t *)bytes + headers->file.e_phoff, table_size);
    return measure(headers);
}

const Elf64_Phdr *find_segment(const struct elf_headers *headers, uint32_t type) {
    for (unsigned i = 0; i < headers->file.e_phnum; i++)
        if (headers->segments[i].p_type == type)
            return &headers->segments[i];
    return NULL;
}
