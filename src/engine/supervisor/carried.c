#include "engine/supervisor/carried.h"

#include "abi/session.h"
#include "base/memory.h"
#include "engine/supervisor/prepare.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct image *open_nameless(struct elf_module *elf, uint32_t mode, uint64_t gap, struct error *error) {
    const char *parent = getenv("TMPDIR") && *getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir;
    char *folder = format_text("%s/memtick-XXXXXX", parent);
    struct image *image = NULL;
    if (mkdtemp(folder)) {
        char *path = format_text("%s/image", folder);
        image = image_open(path, elf, mode, gap, error);
        unlink(path);
        rmdir(folder);
        free(path);
    } else {
        fail(error, "cannot write in %s: %s; set TMPDIR to another folder", parent, strerror(errno));
    }
    free(folder);
    return image;
}

bool make_carried_image(struct elf_module *elf, const char *path, const struct run_options *options,
                        uint64_t gap, void (*progress)(const char *module, uint64_t done, uint64_t total),
                        struct carried_image *carried, struct error *error) {
    uint32_t mode = main_mode(options);
    *carried = (struct carried_image){open_nameless(elf, mode, gap, error), image_name(mode, gap)};
    return carried->image && prepare_image(&(struct module){.path = (char *)path, .elf = elf}, carried->image,
                                           progress, &carried->blocks, error);
}

bool read_rewritten(const struct module *module, struct rewritten *header) {
    size_t size;
    const uint8_t *stub = elf_module_stub(module->elf, &size);
    if (size < sizeof *header)
        return false;
    memcpy(header, stub, sizeof *header);
    return memcmp(header->magic, REWRITTEN_MAGIC, sizeof header->magic) == 0;
}

void write_new_file(const char *path, const uint8_t *bytes, size_t size) {
    char *temporary = format_text("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd >= 0) {
        if (write(fd, bytes, size) == (ssize_t)size)
            (void)!link(temporary, path); /* another run's is as good */
        unlink(temporary);
        close(fd);
    }
    free(temporary);
}

void unpack_carried_image(const struct module *module, const char *name, const char *path) {
    struct rewritten header;
    if (!read_rewritten(module, &header) || strncmp(header.image_name, name, sizeof header.image_name) != 0 ||
        access(path, F_OK) == 0)
        return;
    size_t size;
    const uint8_t *file = elf_module_file(module->elf, &size);
    uint64_t moved = elf_module_section_offset(module->elf, REWRITTEN_IMAGE_SECTION); /* as by `strip` */
    uint64_t offset = moved ? moved : header.image_offset;
    if (offset <= size && header.image_size <= size - offset)
        write_new_file(path, file + offset, header.image_size);
}
