#include "engine/runtime/loader.h"

#include "engine/runtime/guarded.h"
#include "engine/runtime/memory.h"

#include <sys/mman.h>

static _Noreturn void refuse(const char *path, const char *reason) {
    char text[PATH_LIMIT + 128];
    append_text(append_text(append_text(append_text(text, "cannot load "), path), ": "), reason);
    give_up(EXIT_CANNOT_RUN, text);
}

static uint64_t alignment_of(const struct elf_headers *headers) {
    uint64_t alignment = PAGE;
    for (unsigned i = 0; i < headers->file.e_phnum; i++) {
        const Elf64_Phdr *segment = &headers->segments[i];
        if (segment->p_type == PT_LOAD && !(segment->p_align & (segment->p_align - 1)))
            alignment = greater(alignment, segment->p_align);
    }
    return alignment;
}

/* Returns where the span should start, or 0. The space is left free, as it is between a file's segments. */
static uint64_t choose_start(struct thread *thread, const struct elf_headers *headers,
                             uint64_t preferred_end) {
    uint64_t size = headers->span.end - headers->span.start;
    if (headers->file.e_type == ET_EXEC)
        return headers->span.start;
    uint64_t alignment = alignment_of(headers), padded = size + alignment - PAGE;
    long start = (long)reserve_with_room(thread, preferred_end ? preferred_end - padded : 0, padded, PAGE);
    if (!start)
        start = SYSCALL(mmap, 0, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is_error(start))
        return 0;
    SYSCALL(munmap, start, padded);
    return ((uint64_t)start + alignment - 1) & ~(alignment - 1);
}

static struct mapping mapping_of(const Elf64_Phdr *segment, uint64_t bias, int fd, const char *path) {
    uint64_t start = page_down(segment->p_vaddr + bias);
    return (struct mapping){
        .start = start,
        .size = segment->p_filesz ? page_up(segment->p_vaddr + bias + segment->p_filesz) - start : 0,
        .protection = (segment->p_flags & (PF_R | PF_X) ? PROT_READ : 0) |
                      (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0),
        .flags = MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE,
        .fd = fd,
        .offset = page_down(segment->p_offset),
        .path = (uint64_t)path,
    };
}

static bool map(const struct mapping *mapping) {
    return !mapping->size || !is_error(SYSCALL(mmap, mapping->start, mapping->size, mapping->protection,
                                               mapping->flags, mapping->fd, mapping->offset));
}

static struct mapping zeroed_part(const Elf64_Phdr *segment, uint64_t bias, const struct mapping *from_file) {
    uint64_t start = from_file->start + from_file->size;
    return (struct mapping){start,
                            page_up(segment->p_vaddr + bias + segment->p_memsz) - start,
                            from_file->protection,
                            MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS,
                            -1,
                            0,
                            0};
}

void load_elf(struct thread *thread, int fd, const char *path, uint64_t preferred_end,
              struct loaded *loaded) {
    struct elf_headers *headers = &loaded->headers;
    if (!read_elf_headers(fd, headers))
        refuse(path, "not an ELF program for this processor");
    uint64_t start = choose_start(thread, headers, preferred_end);
    uint64_t bias = loaded->bias = start - headers->span.start;
    /* Noting code maps memory of the runtime's own, which must not land where a segment has yet to go. */
    for (int noting = 0; noting < 2; noting++) {
        for (const Elf64_Phdr *segment = headers->segments;
             segment < headers->segments + headers->file.e_phnum; segment++) {
            if (segment->p_type != PT_LOAD)
                continue;
            struct mapping from_file = mapping_of(segment, bias, fd, path),
                           zeroed = zeroed_part(segment, bias, &from_file);
            uint64_t file_end = segment->p_vaddr + bias + segment->p_filesz;
            if (noting) {
                note_mapping(thread, &from_file);
                note_mapping(thread, &zeroed);
            } else if (!start || !map(&from_file) || !map(&zeroed)) {
                refuse(path, "no room in the address space; raise `ulimit -v`");
            } else if (from_file.size && segment->p_memsz > segment->p_filesz && (segment->p_flags & PF_W)) {
                static const uint8_t zeros[PAGE];
                if (!write_program(file_end, zeros, page_up(file_end) - file_end))
                    refuse(path, "the file is cut short; copy or build it again");
            }
        }
    }
}
