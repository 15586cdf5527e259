/* Opens and checks a file, and reads it as the loader would: through its program headers. */
#include "elf/internal.h"

#include "abi/rewritten.h"
#include "base/memory.h"

#include <errno.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PAGE_BYTES UINT64_C(4096)
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

static bool fail_truncated(const char *name, struct error *error) {
    return fail(error, "%s is a truncated ELF file; copy or build it again", name);
}

static bool fail_damaged(const char *name, struct error *error) {
    return fail(error, "%s has damaged ELF program headers; copy or build it again", name);
}

static bool read_header(struct elf_module *module, const char *name, struct error *error) {
    const uint8_t *ident = module->file.data;
    Elf64_Ehdr *header = &module->header;
    if (module->file.size < SELFMAG || memcmp(ident, ELFMAG, SELFMAG) != 0)
        return fail(error, "%s is not an ELF file; name an x86-64 program or library", name);
    if (module->file.size > EI_CLASS && ident[EI_CLASS] == ELFCLASS32)
        return fail(error, "%s is a 32-bit ELF file; build it for x86-64", name);
    if (!bytes_element(module->file, 0, header, sizeof *header))
        return fail_truncated(name, error);
    module->architecture = architecture_of(header->e_machine);
    if (ident[EI_CLASS] != ELFCLASS64 || ident[EI_DATA] != ELFDATA2LSB || !module->architecture->elf_machine)
        return fail(error, "%s is for another CPU; build it for x86-64", name);
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return fail(error, "%s is an object file or a core dump; name a linked program or library", name);
    return true;
}

static void widen(struct address_range *hull, uint64_t start, uint64_t end) {
    if (hull->end == 0 || start < hull->start)
        hull->start = start;
    if (end > hull->end)
        hull->end = end;
}

static bool add_load(struct elf_module *module, const Elf64_Phdr *load, const char *name,
                     struct error *error) {
    if (load->p_filesz > load->p_memsz || load->p_vaddr >= ADDRESS_LIMIT || load->p_memsz >= ADDRESS_LIMIT)
        return fail_damaged(name, error);
    if (load->p_filesz && !bytes_slice(module->file, load->p_offset, load->p_filesz).data)
        return fail_truncated(name, error);
    uint64_t end = load->p_vaddr + load->p_memsz;
    widen(&module->span, load->p_vaddr & -PAGE_BYTES, (end + PAGE_BYTES - 1) & -PAGE_BYTES);
    if (load->p_flags & PF_X)
        widen(&module->code, load->p_vaddr, end);
    return true;
}

static void set_additions_aside(struct elf_module *module, Elf64_Phdr *segment) {
    if (is_room_segment(segment))
        segment->p_type = PT_NULL;
    if (is_stub_segment(segment)) {
        module->stub = bytes_slice(module->file, segment->p_offset, segment->p_filesz);
        segment->p_flags &= ~(uint32_t)PF_X;
    }
}

static bool read_segments(struct elf_module *module, const char *name, struct error *error) {
    const Elf64_Ehdr *header = &module->header;
    size_t size = header->e_phnum * sizeof(Elf64_Phdr);
    /* The kernel's own limit. */
    if (header->e_phentsize != sizeof(Elf64_Phdr) || size == 0 || size > 65536)
        return fail_damaged(name, error);
    struct bytes table = bytes_slice(module->file, header->e_phoff, size);
    if (!table.data)
        return fail_truncated(name, error);
    module->segments = memcpy(allocate(1, size), table.data, size);
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr *segment = &module->segments[i];
        set_additions_aside(module, segment);
        if (segment->p_type == PT_LOAD && segment->p_memsz && !add_load(module, segment, name, error))
            return false;
    }
    if (module->span.end == 0)
        return fail_damaged(name, error);
    if (module->code.end - module->code.start > UINT32_MAX)
        return fail(error, "%s spreads its code over more than 4 GiB; split it into libraries", name);
    return true;
}

static struct elf_module *adopt(struct bytes file, enum file_owner owner, const char *name,
                                struct error *error) {
    struct elf_module *module = allocate(1, sizeof *module);
    module->file = file;
    module->owner = owner;
    module->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if (read_header(module, name, error) && read_segments(module, name, error))
        return module;
    elf_module_close(module);
    return NULL;
}

struct elf_module *elf_module_open(int fd, const char *name, struct error *error) {
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        fail(error, "%s is not a regular file; name an x86-64 program or library", name);
        return NULL;
    }
    size_t size = (size_t)status.st_size;
    if (size == 0)
        return adopt((struct bytes){0}, FILE_BORROWED, name, error);
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED) {
        fail(error, "cannot read %s: %s", name, strerror(errno));
        return NULL;
    }
    return adopt((struct bytes){data, size}, FILE_MAPPED, name, error);
}

struct elf_module *elf_module_from_memory(const void *bytes, size_t size, const char *name,
                                          struct error *error) {
    return adopt((struct bytes){memcpy(allocate(size, 1), bytes, size), size}, FILE_ALLOCATED, name, error);
}

struct elf_module *elf_module_over_memory(const void *bytes, size_t size) {
    return adopt((struct bytes){bytes, size}, FILE_BORROWED, "", &(struct error){""});
}

void elf_module_close(struct elf_module *module) {
    if (!module)
        return;
    if (module->owner == FILE_MAPPED)
        munmap((void *)module->file.data, module->file.size);
    else if (module->owner == FILE_ALLOCATED)
        free((void *)module->file.data);
    free(module->segments);
    free(module->buckets);
    free(module->chains);
    arrfree(module->sections);
    arrfree(module->text);
    arrfree(module->functions);
    arrfree(module->entries);
    arrfree(module->seeds);
    free(module);
}

bool elf_module_is_fixed(const struct elf_module *module) {
    return module->header.e_type == ET_EXEC;
}

struct address_range elf_module_span(const struct elf_module *module) {
    return module->span;
}

struct address_range elf_module_code(const struct elf_module *module) {
    return module->code;
}

struct bytes module_bytes_at(const struct elf_module *module, uint64_t address) {
    for (size_t i = 0; i < module->header.e_phnum; i++) {
        const Elf64_Phdr *load = &module->segments[i];
        uint64_t offset = address - load->p_vaddr;
        if (load->p_type == PT_LOAD && load->p_memsz && offset < load->p_filesz)
            return bytes_slice(module->file, load->p_offset + offset, load->p_filesz - offset);
    }
    return (struct bytes){0};
}

const uint8_t *elf_module_bytes(const struct elf_module *module, uint64_t address, size_t *available) {
    struct bytes rest = module_bytes_at(module, address);
    *available = rest.size;
    return rest.data;
}

const uint8_t *elf_module_file(const struct elf_module *module, size_t *size) {
    *size = module->file.size;
    return module->file.data;
}

const uint8_t *elf_module_stub(const struct elf_module *module, size_t *size) {
    *size = module->stub.size;
    return module->stub.data;
}

const Elf64_Phdr *module_segment(const struct elf_module *module, uint32_t type) {
    for (size_t i = 0; i < module->header.e_phnum; i++)
        if (module->segments[i].p_type == type)
            return &module->segments[i];
    return NULL;
}

const char *elf_module_interpreter(const struct elf_module *module) {
    const Elf64_Phdr *segment = module_segment(module, PT_INTERP);
    if (!segment)
        return NULL;
    struct bytes path = bytes_slice(module->file, segment->p_offset, segment->p_filesz);
    return path.size > 1 && path.data[path.size - 1] == 0 ? (const char *)path.data : NULL;
}

const char *elf_module_soname(const struct elf_module *module) {
    struct bytes strings = module_dynamic_table(module, DT_STRTAB, DT_STRSZ);
    uint64_t offset = module_dynamic(module, DT_SONAME);
    bool is_whole =
        offset && offset < strings.size && memchr(strings.data + offset, '\0', strings.size - offset);
    return is_whole ? (const char *)strings.data + offset : NULL;
}

bool elf_module_is_static(const struct elf_module *module) {
    return !module_dynamic(module, DT_NEEDED) && !module_dynamic(module, DT_SONAME);
}

uint64_t module_dynamic(const struct elf_module *module, int64_t tag) {
    const Elf64_Phdr *segment = module_segment(module, PT_DYNAMIC);
    struct bytes table = segment ? module_bytes_at(module, segment->p_vaddr) : (struct bytes){0};
    Elf64_Dyn entry;
    for (size_t i = 0; bytes_element(table, i, &entry, sizeof entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

struct bytes module_dynamic_table(const struct elf_module *module, int64_t address_tag, int64_t size_tag) {
    uint64_t address = module_dynamic(module, address_tag);
    struct bytes rest = address ? module_bytes_at(module, address) : (struct bytes){0};
    return size_tag == DT_NULL ? rest : bytes_slice(rest, 0, module_dynamic(module, size_tag));
}

void module_need(struct elf_module *module, enum table table, void (*build)(struct elf_module *module)) {
    if (atomic_load_explicit(&module->built[table], memory_order_acquire))
        return;
    pthread_mutex_lock(&module->lock);
    if (!module->built[table]) {
        build(module);
        module->built[table] = true;
    }
    pthread_mutex_unlock(&module->lock);
}
