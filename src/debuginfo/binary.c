/* Finds a module's file and its separate debug file, and makes sure that they are the right ones. */
#include "debuginfo/binary.h"

#include "base/memory.h"
#include "debuginfo/lent_files.h"
#include "elf/module.h"
#include "elf/symbol_table.h"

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

/* The result no longer needs the descriptor. */
static Elf *map_elf(int fd) {
    errno = 0;
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (elf && elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDREAD) == 0)
        return elf;
    if (errno == ENOMEM)
        out_of_memory();
    elf_end(elf);
    return NULL;
}

static Elf *map_and_close(int fd) {
    Elf *elf = map_elf(fd);
    if (fd >= 0)
        close(fd);
    return elf;
}

static Elf *map_file(const char *path) {
    return map_and_close(open_file(path));
}

struct binary *binary_create(const struct memtick_record *module, const char *path, bool hold) {
    struct binary *binary = allocate(1, sizeof *binary);
    binary->path = path;
    elf_version(EV_CURRENT);
    memcpy(binary->content_hash, module->content_hash, sizeof binary->content_hash);
    binary->held = hold && !module->data_size ? map_file(path) : NULL;
    if (module->data_size) {
        binary->contents = memcpy(allocate(module->data_size, 1), module->data, module->data_size);
        binary->contents_size = module->data_size;
    }
    return binary;
}

static void close_dwarf(struct binary *binary) {
    dwarf_end(binary->dwarf);
    dwarf_end(binary->shared_dwarf);
    elf_end(binary->shared_elf);
    unpacked_elf_free(&binary->inflated);
}

void binary_destroy(struct binary *binary) {
    binary_await(binary);
    for (size_t i = 0; i < arrlenu(binary->units); i++)
        arrfree(binary->units[i].functions);
    arrfree(binary->units);
    arrfree(binary->aliases);
    int_map_free(&binary->indexed_units);
    for (size_t i = 0; i < COUNT_OF(binary->variables); i++)
        arrfree(binary->variables[i]);
    for (size_t i = 0; i < COUNT_OF(binary->symbols); i++)
        arrfree(binary->symbols[i]);
    if (binary->layout)
        elf_module_close(binary->layout);
    close_dwarf(binary);
    unpacked_elf_free(&binary->mini_debug);
    elf_end(binary->held);
    elf_end(binary->debug_elf);
    elf_end(binary->elf);
    free(binary->contents);
    free(binary->problem);
    free(binary->shortfall);
    free(binary->debug_path);
    free(binary);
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

/* Takes it over. */
static bool try_file(struct binary *binary, Elf *elf) {
    bool is_vdso = binary->contents && binary->path[0] != '/';
    if (!elf || !(is_vdso || has_hash(elf, binary->content_hash))) {
        elf_end(elf);
        return false;
    }
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    binary->elf = elf;
    binary->layout = elf_module_over_memory(bytes, size);
    return true;
}

static bool open_module(struct binary *binary) {
    Elf *held = binary->held;
    binary->held = NULL;
    if (binary->contents && try_file(binary, elf_memory(binary->contents, binary->contents_size)))
        return true;
    if (try_file(binary, held) || try_file(binary, map_file(binary->path)))
        return true;
    struct content_hash hash;
    memcpy(hash.bytes, binary->content_hash, sizeof hash.bytes);
    if (try_file(binary, map_and_close(borrow_file(&hash))))
        return true;
    char *copy = store_copy_path(&hash);
    if (!copy || !try_file(binary, map_file(copy)))
        binary->problem = access(binary->path, R_OK) == 0
                              ? format_text("has been rebuilt or replaced since it ran")
                              : format_text("cannot be read (%s)", strerror(errno));
    free(copy);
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
    if (binary->debug_elf && !binary->debug_path)
        binary->debug_path = realpath(path, NULL);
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
    if (!open_module(binary))
        return false;
    binary->tls_size = tls_size_of(binary->elf);
    find_debug_file(binary);
    if (!binary->debug_elf && binary->may_download)
        download_debug_file(binary);
    return true;
}

static bool has_symbol_table(Elf *elf) {
    return symbol_table_in(elf, SHT_SYMTAB).symbols.size;
}

Elf *binary_symbol_file(struct binary *binary) {
    if (has_symbol_table(binary->elf))
        return binary->elf;
    if (has_symbol_table(binary->debug_elf))
        return binary->debug_elf;
    if (!binary->mini_debug.bytes)
        binary->mini_debug = inflate_mini_debug(binary->elf);
    return binary->mini_debug.elf;
}

static Dwarf *begin_dwarf(Elf *elf) {
    errno = 0;
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (dwarf)
        dwarf_new_oom_handler(dwarf, out_of_memory);
    else if (errno == ENOMEM)
        out_of_memory();
    return dwarf;
}

/* libdw finds it by build ID or an absolute path, but does not know where a mapped file lies. */
static void open_shared_dwarf(struct binary *binary, const char *path) {
    const char *link;
    const void *wanted, *found;
    ssize_t length = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &link, &wanted);
    if (length <= 0)
        return;
    char *shared_path = format_text("%.*s%s", *link == '/' ? 0 : (int)(basename(path) - path), path, link);
    binary->shared_elf = map_file(shared_path);
    if (dwelf_elf_gnu_build_id(binary->shared_elf, &found) == length &&
        memcmp(wanted, found, (size_t)length) == 0)
        dwarf_setalt(binary->dwarf, binary->shared_dwarf = begin_dwarf(binary->shared_elf));
    if (!dwarf_getalt(binary->dwarf))
        binary->shortfall = format_text("has part of its debug information in %s, which is missing or from "
                                        "another build; put it back",
                                        shared_path);
    free(shared_path);
}

static void open_dwarf(struct binary *binary, Elf *elf, const char *path) {
    unpacked_elf_free(&binary->inflated);
    binary->inflated = inflate_dwarf(elf);
    binary->dwarf = begin_dwarf(binary->inflated.elf ?: elf);
    if (binary->dwarf)
        open_shared_dwarf(binary, path);
}

Dwarf *binary_dwarf(struct binary *binary) {
    if (!binary->has_dwarf && binary_open(binary)) {
        binary->has_dwarf = true;
        if (binary->debug_elf)
            open_dwarf(binary, binary->debug_elf, binary->debug_path ?: binary->path);
        if (!binary->dwarf)
            open_dwarf(binary, binary->elf, binary->path);
        if (!binary->dwarf && binary->layout && elf_module_section_offset(binary->layout, ".debug_info"))
            binary->shortfall =
                format_text("has debug information that cannot be read (%s), so it has no source "
                            "lines; build it again with plain -g",
                            dwarf_errmsg(-1));
    }
    return binary->dwarf;
}

uint64_t binary_tls_size(struct binary *binary) {
    binary_open(binary);
    return binary->tls_size;
}
