#include "names/inflate.h"

#include "base/memory.h"

#include <gelf.h>
#include <libdeflate.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, DEFLATE_RATIO_LIMIT = 1032 };

struct part {
    Elf64_Shdr header; /* in the result */
    const uint8_t *bytes;
    size_t stored_size;
    bool is_deflated;
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_needed(const char *name) {
    return (starts_with(name, ".debug_") && !starts_with(name, ".debug_loc") &&
            !starts_with(name, ".debug_mac")) ||
           strcmp(name, ".gnu_debugaltlink") == 0;
}

/* A section that is not needed keeps its number, and loses its contents. */
static struct part plan_part(Elf *elf, size_t index, size_t strings) {
    struct part part = {0};
    Elf_Scn *section = elf_getscn(elf, index);
    const char *name =
        gelf_getshdr(section, &part.header) ? elf_strptr(elf, strings, part.header.sh_name) : NULL;
    Elf_Data *data = name && (index == strings || is_needed(name)) ? elf_rawdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return (struct part){0};
    part.bytes = data->d_buf;
    part.header.sh_size = part.stored_size = data->d_size;
    Elf64_Chdr compression;
    if ((part.header.sh_flags & SHF_COMPRESSED) && gelf_getchdr(section, &compression) &&
        compression.ch_type == ELFCOMPRESS_ZLIB &&
        compression.ch_size / DEFLATE_RATIO_LIMIT <= data->d_size) {
        part.is_deflated = true;
        part.bytes += sizeof compression;
        part.stored_size -= sizeof compression;
        part.header.sh_size = compression.ch_size;
        part.header.sh_flags &= ~(Elf64_Xword)SHF_COMPRESSED;
    }
    return part;
}

static bool write_parts(uint8_t *file, const struct part *parts, size_t count) {
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole = inflater;
    for (const struct part *part = parts; is_whole && part < parts + count; part++) {
        ((Elf64_Shdr *)(file + sizeof(Elf64_Ehdr)))[part - parts] = part->header;
        uint8_t *contents = file + part->header.sh_offset;
        if (part->is_deflated)
            is_whole = libdeflate_zlib_decompress(inflater, part->bytes, part->stored_size, contents,
                                                  part->header.sh_size, NULL) == LIBDEFLATE_SUCCESS;
        else if (part->bytes)
            memcpy(contents, part->bytes, part->stored_size);
    }
    libdeflate_free_decompressor(inflater);
    return is_whole;
}

void *inflate_dwarf(Elf *elf, size_t *size) {
    const Elf64_Ehdr *original = elf64_getehdr(elf);
    if (!original || original->e_ident[EI_DATA] != ELFDATA2LSB || original->e_shstrndx >= original->e_shnum)
        return NULL;
    Elf64_Ehdr header = *original;
    header.e_phoff = header.e_phnum = 0;
    header.e_shoff = sizeof header;
    struct part *parts = allocate(header.e_shnum, sizeof *parts);
    bool has_deflated = false;
    *size = sizeof header + header.e_shnum * sizeof(Elf64_Shdr);
    for (size_t i = 1; i < header.e_shnum; i++) {
        parts[i] = plan_part(elf, i, header.e_shstrndx);
        parts[i].header.sh_offset = *size;
        *size += (parts[i].header.sh_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        has_deflated |= parts[i].is_deflated;
    }
    uint8_t *file = has_deflated ? try_allocate_aligned(*size) : NULL;
    if (file && write_parts(file, parts, header.e_shnum)) {
        memcpy(file, &header, sizeof header);
    } else {
        free(file);
        file = NULL;
    }
    free(parts);
    return file;
}
