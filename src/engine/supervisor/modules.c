#include "engine/supervisor/modules.h"

#include "abi/session.h"
#include "base/arrays.h"
#include "base/files.h"
#include "base/memory.h"
#include "debuginfo/binary.h"
#include "debuginfo/lent_files.h"
#include "engine/supervisor/carried.h"
#include "engine/translate/backend.h"
#include "engine_version.h"

#include <errno.h>
#include <fcntl.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { IDLE_LIMIT = 64 };
enum { SMALL_FILE = 4 << 20 }; /* a live reader takes a copy of one */

bool modules_open(struct modules *modules, struct error *error) {
    char *path = store_default_path(error);
    *modules = (struct modules){.store = path ? store_open(path, error) : NULL};
    free(path);
    return modules->store;
}

struct module *module_numbered(const struct modules *modules, int32_t number) {
    return number >= 0 && number < arrlen(modules->all) && modules->all[number].elf ? &modules->all[number]
                                                                                    : NULL;
}

struct module_image *image_numbered(const struct modules *modules, int32_t number) {
    return number >= 0 && number < arrlen(modules->images) && modules->images[number].image
               ? &modules->images[number]
               : NULL;
}

static void close_module(struct modules *modules, int32_t number) {
    for (size_t i = 0; i < arrlenu(modules->images); i++) {
        struct module_image *image = &modules->images[i];
        if (image->image && image->module == number) {
            image_close(image->image);
            int_map_free(&image->trace_units);
            image->image = NULL;
        }
    }
    struct module *module = &modules->all[number];
    if (module->status.st_size > SMALL_FILE)
        withdraw_file(&module->hash);
    elf_module_close(module->elf);
    if (module->binary)
        binary_destroy(module->binary);
    free(module->path);
    arrfree(module->hooks);
    *module = (struct module){0};
}

void modules_close(struct modules *modules) {
    for (int32_t i = 0; i < arrlen(modules->all); i++)
        close_module(modules, i);
    arrfree(modules->images);
    arrfree(modules->all);
    arrfree(modules->idle);
    if (modules->store)
        store_close(modules->store, modules->store_grew);
}

void module_keep_if_gone(struct modules *modules, struct module *module) {
    struct stat status;
    if (module->is_copied || !module->status.st_ino ||
        (stat(module->path, &status) == 0 && status.st_ino == module->status.st_ino))
        return;
    module->is_copied = modules->store_grew = true;
    size_t size;
    const uint8_t *bytes = elf_module_file(module->elf, &size);
    char *path = store_image_path(modules->store, &module->hash, COPY_MODE, module->path);
    if (access(path, F_OK) != 0)
        write_new_file(path, bytes, size);
    free(path);
}

bool module_is_rewritten(struct modules *modules, struct module *module) {
    struct stat now;
    if (module->is_rewritten || stat(module->path, &now) != 0 || !is_same_inode(&now, &module->status) ||
        (now.st_size == module->status.st_size &&
         memcmp(&now.st_ctim, &module->status.st_ctim, sizeof now.st_ctim) == 0))
        return module->is_rewritten;
    struct content_hash hash;
    int fd = open(module->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    module->is_rewritten = !store_hash_file(modules->store, fd, module->path, &hash, &(struct error){""}) ||
                           memcmp(&hash, &module->hash, sizeof hash) != 0;
    module->status.st_ctim = now.st_ctim;
    close(fd);
    return module->is_rewritten;
}

void module_add_user(struct modules *modules, int32_t number) {
    if (modules->all[number].users++ == 0)
        remove_value(modules->idle, number);
}

void module_drop_user(struct modules *modules, int32_t number) {
    if (--modules->all[number].users)
        return;
    module_keep_if_gone(modules, &modules->all[number]);
    arrput(modules->idle, number);
    if (arrlenu(modules->idle) > IDLE_LIMIT) {
        module_keep_if_gone(modules, &modules->all[modules->idle[0]]);
        close_module(modules, modules->idle[0]);
        arrdel(modules->idle, 0);
    }
}

/* By content as well, since a file can be rewritten within one tick of its timestamps. */
static int32_t find_module(const struct modules *modules, const struct module *wanted) {
    for (int32_t i = 0; i < arrlen(modules->all); i++) {
        const struct module *module = &modules->all[i];
        if (module->elf && !module->is_rewritten && is_same_inode(&module->status, &wanted->status) &&
            memcmp(&module->hash, &wanted->hash, sizeof module->hash) == 0)
            return i;
    }
    return -1;
}

static int32_t add_module(struct modules *modules, struct module module, const char *path) {
    if (!module.elf)
        return -1;
    module.path = format_text("%s", path);
    size_t slot = 0;
    while (slot < arrlenu(modules->all) && modules->all[slot].elf)
        slot++;
    extend_to(modules->all, slot);
    modules->all[slot] = module;
    return (int32_t)slot;
}

int32_t module_from_file(struct modules *modules, int fd, const char *path, struct error *error) {
    struct module module = {0};
    if (fstat(fd, &module.status) != 0) {
        fail(error, "cannot read %s: %s", path, strerror(errno));
        return -1;
    }
    if (!store_hash_file(modules->store, fd, path, &module.hash, error))
        return -1;
    int32_t known = find_module(modules, &module);
    if (known >= 0)
        return known;
    module.elf = elf_module_open(fd, path, error);
    if (module.elf && module.status.st_size > SMALL_FILE)
        lend_file(&module.hash, fd);
    return add_module(modules, module, path);
}

int32_t module_from_vdso(struct modules *modules, const void *bytes, size_t size, struct error *error) {
    static const char name[] = "[vdso]";
    struct module module = {0};
    XXH128_canonicalFromHash((XXH128_canonical_t *)module.hash.bytes, XXH3_128bits(bytes, size));
    int32_t known = find_module(modules, &module);
    if (known >= 0)
        return known;
    module.elf = elf_module_from_memory(bytes, size, name, error);
    return add_module(modules, module, name);
}

char *image_name(uint32_t mode, uint64_t gap) {
    return format_text("%s-%lx-%x-%lx", ENGINE_VERSION, decoder_version() >> 32, mode, gap / IMAGE_PAGE);
}

int32_t module_image(struct modules *modules, int32_t number, uint32_t mode, uint64_t gap,
                     struct error *error) {
    for (int32_t i = (int32_t)arrlen(modules->images); i-- > 0;) {
        const struct module_image *known = &modules->images[i];
        if (known->image && known->module == number && known->mode == mode && known->gap == gap &&
            image_is_in_place(known->image))
            return i;
    }
    const struct module *module = &modules->all[number];
    char *name = image_name(mode, gap);
    char *path = store_image_path(modules->store, &module->hash, name, module->path);
    unpack_carried_image(module, name, path);
    struct image *image =
        image_open(path, module->elf, mode, module->status.st_ino || gap ? gap : VDSO_GAP, error);
    free(name);
    free(path);
    if (!image)
        return -1;
    size_t slot = 0;
    while (slot < arrlenu(modules->images) && modules->images[slot].image)
        slot++;
    extend_to(modules->images, slot);
    modules->images[slot] = (struct module_image){.image = image, .module = number, .mode = mode, .gap = gap};
    return (int32_t)slot;
}
