/* The ELF files that a run or `prepare` has met, and their images. Arrays are stb_ds arrays. */
#pragma once

#include "abi/hooks.h"
#include "base/int_map.h"
#include "engine/supervisor/run.h"
#include "engine/translate/image.h"
#include "store/store.h"

#include <sys/stat.h>

struct module {
    struct stat status; /* all zero for the vDSO */
    char *path;
    struct elf_module *elf; /* NULL in a free slot */
    struct content_hash hash;
    bool is_chosen, is_inspected, was_warned_of;
    bool is_copied;       /* into the store */
    bool is_rewritten;    /* its file no longer holds what was hashed */
    bool is_change_known; /* its users were told that it would change, or the user that it has */
    struct hook *hooks;
    struct binary *binary; /* NULL until its debug information is needed */
    uint32_t users;        /* address spaces that have loaded it */
};

struct module_image {
    struct image *image; /* NULL in a free slot */
    int32_t module;
    uint32_t mode;
    uint64_t gap;
    struct int_map trace_units; /* from a unit's offset to its number in the trace + 1 */
};

struct modules {
    struct store *store;
    struct module *all;
    struct module_image *images;
    int32_t *idle; /* modules without users, oldest first */
    bool store_grew;
};

/* These check a number that comes from the program, and give NULL for a wrong one. */
struct module *module_numbered(const struct modules *modules, int32_t number);
struct module_image *image_numbered(const struct modules *modules, int32_t number);

/* A few idle modules are kept, since a run's programs share libraries. The rest are closed. */
void module_add_user(struct modules *modules, int32_t number);
void module_drop_user(struct modules *modules, int32_t number);

/* If its file has been deleted or replaced, puts a copy in the store, where names are then sought. */
void module_keep_if_gone(struct modules *modules, struct module *module);

/* Whether its file has been changed in place since it was hashed. */
bool module_is_rewritten(struct modules *modules, struct module *module);

/* These return a number, or -1. */
int32_t module_from_file(struct modules *modules, int fd, const char *path, struct error *error);
int32_t module_from_vdso(struct modules *modules, const void *bytes, size_t size, struct error *error);
int32_t module_image(struct modules *modules, int32_t module, uint32_t mode, uint64_t gap,
                     struct error *error);

/* Tells a module's images apart. The caller frees it. */
char *image_name(uint32_t mode, uint64_t gap);

bool modules_open(struct modules *modules, struct error *error);
void modules_close(struct modules *modules);

/* The modes that these options call for, by enum run_mode. */
void choose_modes(const struct run_options *options, uint32_t *modes);
uint32_t main_mode(const struct run_options *options); /* that of a chosen module, in a window */
bool has_windows(const struct window_options *window);
