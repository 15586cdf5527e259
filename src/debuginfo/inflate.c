#include "debuginfo/inflate.h"

#include "base/memory.h"
#include "base/text.h"

#include <gelf.h>
#include <libdeflate.h>
#include <lzma.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum { ALIGNMENT = 16, RATIO_LIMIT = 1032, COMPRESSED_BY_ZSTD = 2, MINI_DEBUG_LIMIT = 1 << 30 };

struct part {
    Elf64_Shdr header; /* in the result */
    const uint8_t *bytes;
    size_t stored_size;
    uint32_t compression; /* as in Elf64_Chdr; or 0 */
};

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
        (compression.ch_type == ELFCOMPRESS_ZLIB || compression.ch_type == COMPRESSED_BY_ZSTD) &&
        compression.ch_size / RATIO_LIMIT <= data->d_size) {
        part.compression = compression.ch_type;
        part.bytes += sizeof compression;
        part.stored_size -= sizeof compression;
        part.header.sh_size = compression.ch_size;
        part.header.sh_flags &= ~(Elf64_Xword)SHF_COMPRESSED;
    }
    return part;
}

static bool write_parts(uint8_t *file, const struct part *parts, size_t count) {
    struct libdeflate_decompressor *inflater = allocated(libdeflate_alloc_decompressor());
    bool is_whole = true;
    for (const struct part *part = parts; is_whole && part < parts + count; part++) {
        ((Elf64_Shdr *)(file + sizeof(Elf64_Ehdr)))[part - parts] = part->header;
        uint8_t *contents = file + part->header.sh_offset;
        if (part->compression == COMPRESSED_BY_ZSTD)
            is_whole = ZSTD_decompress(contents, part->header.sh_size, part->bytes, part->stored_size) ==
                       part->header.sh_size;
        else if (part->compression)
            is_whole = libdeflate_zlib_decompress(inflater, part->bytes, part->stored_size, contents,
                                                  part->header.sh_size, NULL) == LIBDEFLATE_SUCCESS;
        else if (part->bytes)
            memcpy(contents, part->bytes, part->stored_size);
    }
    libdeflate_free_decompressor(inflater);
    return is_whole;
}

static struct unpacked_elf adopt(void *bytes, size_t size) {
    return (struct unpacked_elf){bytes ? elf_memory(bytes, size) : NULL, bytes};
}

void unpacked_elf_free(struct unpacked_elf *unpacked) {
    elf_end(unpacked->elf);
    free(unpacked->bytes);
    *unpacked = (struct unpacked_elf){0};
}

static Elf_Data *section_named(Elf *elf, const char *wanted) {
    size_t strings;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         elf_getshdrstrndx(elf, &strings) == 0 && (section = elf_nextscn(elf, section));) {
        const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, strings, header.sh_name) : NULL;
        if (name && strcmp(name, wanted) == 0)
            return elf_rawdata(section, NULL);
    }
    return NULL;
}

struct unpacked_elf inflate_mini_debug(Elf *elf) {
    const Elf_Data *packed = section_named(elf, ".gnu_debugdata");
    for (size_t room = packed && packed->d_buf ? 16 * packed->d_size : 0; room && room < MINI_DEBUG_LIMIT;
         room *= 4) {
        uint8_t *bytes = reallocate(NULL, room, 1);
        size_t read = 0, size = 0;
        lzma_ret result = lzma_stream_buffer_decode(&(uint64_t){MINI_DEBUG_LIMIT}, 0, NULL, packed->d_buf,
                                                    &read, packed->d_size, bytes, &size, room);
        if (result == LZMA_OK)
            return adopt(bytes, size);
        free(bytes);
        if (result != LZMA_BUF_ERROR)
            break;
    }
    return (struct unpacked_elf){0};
}

struct unpacked_elf inflate_dwarf(Elf *elf) {
    const Elf64_Ehdr *original = elf64_getehdr(elf);
    if (!original || original->e_ident[EI_DATA] != ELFDATA2LSB || original->e_shstrndx >= original->e_shnum)
        return (struct unpacked_elf){0};
    Elf64_Ehdr header = *original;
    header.e_phoff = header.e_phnum = 0;
    header.e_shoff = sizeof header;
    struct part *parts = allocate(header.e_shnum, sizeof *parts);
    bool is_compressed = false;
    size_t size = sizeof header + header.e_shnum * sizeof(Elf64_Shdr);
    for (size_t i = 1; i < header.e_shnum; i++) {
        parts[i] = plan_part(elf, i, header.e_shstrndx);
        parts[i].header.sh_offset = size;
        size += (parts[i].header.sh_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        is_compressed |= parts[i].compression != 0;
    }
    uint8_t *file = is_compressed ? allocated(try_allocate_aligned(size)) : NULL;
    if (file && write_parts(file, parts, header.e_shnum)) {
        memcpy(file, &header, sizeof header);
    } else {
        free(file);
        file = NULL;
    }
    free(parts);
    return adopt(file, size);
}
