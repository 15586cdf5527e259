/* Finds a module's file and its separate debug file, and makes sure that they are the right ones. */
#include "names/binary.h"

#include "base/memory.h"
#include "elf/module.h"
#include "names/inflate.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define DEBUG_ROOT "/usr/lib/debug"

/* A trace may name a FIFO, which must not block. */
static int open_file(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

struct binary *binary_create(const struct memtick_record *module, const char *path, bool hold) {
    struct binary *binary = allocate(1, sizeof *binary);
    binary->path = path;
    memcpy(binary->content_hash, module->content_hash, sizeof binary->content_hash);
    binary->held_fd = hold && !module->data_size ? open_file(path) : -1;
    if (module->data_size) {
        binary->contents = memcpy(allocate(module->data_size, 1), module->data, module->data_size);
        binary->contents_size = module->data_size;
    }
    return binary;
}

static void close_dwarf(struct binary *binary) {
    dwarf_end(binary->dwarf);
    elf_end(binary->inflated_elf);
    free(binary->inflated);
}

void binary_destroy(struct binary *binary) {
    binary_await(binary);
    for (size_t i = 0; i < arrlenu(binary->units); i++)
        arrfree(binary->units[i].functions);
    arrfree(binary->units);
    int_map_free(&binary->indexed_units);
    for (size_t i = 0; i < COUNT_OF(binary->variables); i++)
        arrfree(binary->variables[i]);
    for (size_t i = 0; i < COUNT_OF(binary->symbols); i++)
        arrfree(binary->symbols[i]);
    if (binary->layout)
        elf_module_close(binary->layout);
    if (binary->held_fd >= 0)
        close(binary->held_fd);
    close_dwarf(binary);
    elf_end(binary->debug_elf);
    elf_end(binary->elf);
    free(binary->contents);
    free(binary->problem);
    free(binary);
}

/* The result no longer needs the descriptor. */
static Elf *map_elf(int fd) {
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (elf && elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDREAD) == 0)
        return elf;
    elf_end(elf);
    return NULL;
}

static bool has_hash(Elf *elf, const uint8_t *hash) {
    size_t size;
    const char *bytes = elf_rawfile(elf, &size);
    if (!bytes)
        return false;
    XXH128_canonical_t found;
    XXH128_canonicalFromHash(&found, XXH3_128bits(bytes, size));
    return memcmp(found.digest, hash, sizeof found.digest) == 0;
}

static bool open_module(struct binary *binary) {
    struct error ignored;
    if (binary->contents) {
        binary->elf = elf_memory(binary->contents, binary->contents_size);
        if (binary->path[0] != '/' || has_hash(binary->elf, binary->content_hash)) {
            binary->layout = elf_module_from_memory(binary->contents, binary->contents_size, "", &ignored);
            return binary->elf;
        }
        elf_end(binary->elf);
        binary->elf = NULL;
        binary->problem = format_text("was replaced as it was loaded");
        return false;
    }
    int fd = binary->held_fd >= 0 ? binary->held_fd : open_file(binary->path);
    binary->held_fd = -1;
    if (fd < 0) {
        binary->problem = format_text("cannot be read (%s)", strerror(errno));
        return false;
    }
    Elf *elf = map_elf(fd);
    if (elf && has_hash(elf, binary->content_hash)) {
        binary->elf = elf;
        binary->layout = elf_module_open(fd, "", &ignored);
    } else {
        binary->problem = format_text("has been rebuilt or replaced since it ran");
        elf_end(elf);
    }
    close(fd);
    return binary->elf;
}

static bool belongs_to(Elf *debug, Elf *module) {
    const void *wanted, *found;
    ssize_t length = dwelf_elf_gnu_build_id(module, &wanted);
    if (length > 0)
        return dwelf_elf_gnu_build_id(debug, &found) == length && memcmp(wanted, found, (size_t)length) == 0;
    GElf_Word checksum;
    size_t size;
    const char *bytes = elf_rawfile(debug, &size);
    return bytes && dwelf_elf_gnu_debuglink(module, &checksum) &&
           libdeflate_crc32(0, bytes, size) == checksum;
}

static void try_debug_fd(struct binary *binary, int fd) {
    Elf *debug = map_elf(fd);
    if (debug && belongs_to(debug, binary->elf))
        binary->debug_elf = debug;
    else
        elf_end(debug);
    if (fd >= 0)
        close(fd);
}

static void try_debug_path(struct binary *binary, char *path) {
    if (!binary->debug_elf && strcmp(path, binary->path) != 0)
        try_debug_fd(binary, open_file(path));
    free(path);
}

/* The places that gdb searches. libdwfl's own search cannot be kept off the network. */
static void find_debug_file(struct binary *binary) {
    const void *id;
    ssize_t length = dwelf_elf_gnu_build_id(binary->elf, &id);
    char hex[129];
    if (length > 1 && (size_t)length * 2 < sizeof hex) {
        for (ssize_t i = 0; i < length; i++)
            snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
        try_debug_path(binary, format_text(DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex, hex + 2));
    }
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(binary->elf, &checksum), *path = binary->path;
    int folder = (int)(basename(path) - path);
    if (link) {
        try_debug_path(binary, format_text("%.*s%s", folder, path, link));
        try_debug_path(binary, format_text("%.*s.debug/%s", folder, path, link));
        try_debug_path(binary, format_text(DEBUG_ROOT "%.*s%s", folder, path, link));
    }
}

static void download_debug_file(struct binary *binary) {
    static const Dwfl_Callbacks callbacks = {.section_address = dwfl_offline_section_address};
    Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = session ? dwfl_report_offline(session, "", binary->path, -1) : NULL;
    char *name = NULL;
    if (module)
        try_debug_fd(binary, dwfl_standard_find_debuginfo(module, NULL, "", 0, binary->path, NULL, 0, &name));
    free(name);
    dwfl_end(session);
}

static uint64_t tls_size_of(Elf *elf) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        uint64_t slack = segment.p_align ? segment.p_align - 1 : 0;
        if (segment.p_type == PT_TLS)
            return segment.p_memsz + (-(segment.p_vaddr + segment.p_memsz) & slack);
    }
    return 0;
}

bool binary_open(struct binary *binary) {
    if (binary->is_opened)
        return binary->elf;
    binary->is_opened = true;
    elf_version(EV_CURRENT);
    if (!open_module(binary))
        return false;
    binary->tls_size = tls_size_of(binary->elf);
    find_debug_file(binary);
    if (!binary->debug_elf && binary->may_download)
        download_debug_file(binary);
    return true;
}

static void open_dwarf(struct binary *binary, Elf *elf) {
    size_t size;
    close_dwarf(binary);
    binary->inflated = inflate_dwarf(elf, &size);
    binary->inflated_elf = binary->inflated ? elf_memory(binary->inflated, size) : NULL;
    binary->dwarf = dwarf_begin_elf(binary->inflated_elf ? binary->inflated_elf : elf, DWARF_C_READ, NULL);
}

Dwarf *binary_dwarf(struct binary *binary) {
    if (!binary->has_dwarf && binary_open(binary)) {
        binary->has_dwarf = true;
        if (binary->debug_elf)
            open_dwarf(binary, binary->debug_elf);
        if (!binary->dwarf)
            open_dwarf(binary, binary->elf);
    }
    return binary->dwarf;
}

uint64_t binary_tls_size(struct binary *binary) {
    binary_open(binary);
    return binary->tls_size;
}
