/* One image file (abi/image.h), open for translating into. Other threads and other runs may be doing the
 * same. */
#pragma once

#include "abi/image.h"
#include "engine/translate/translate.h"

struct image;

/* Creates the file if need be, and replaces one that has been cut or whose header is damaged. `gap` is how
 * far to stay from the module. The module must outlive the image. */
struct image *image_open(const char *path, struct elf_module *module, uint32_t mode, uint64_t gap,
                         struct error *error);
void image_close(struct image *image);
void image_drop_pages(struct image *image); /* from this process; they come back when needed */

const char *image_path(const struct image *image);
const struct image_layout *image_layout(const struct image *image);
uint64_t image_inode(const struct image *image);
const uint8_t *image_bytes(const struct image *image);
uint64_t image_size(const struct image *image);
bool image_is_in_place(const struct image *image); /* it has been neither pruned nor replaced */
bool image_has_entry(const struct image *image, uint64_t pc);

/* NULL unless a unit and its descriptor lie within the file there. */
const struct unit_header *image_unit(const struct image *image, uint64_t offset);

struct image_result {
    enum translation_status status;
    const struct unit_entry *entry;
    uint64_t entry_offset;
    uint32_t blocks_translated;
};

/* Finds a usable entry for the pc, translating it if need be. Fails if the unit cannot be stored. `stepwise`
 * is 0 for an ordinary one. */
bool image_provide(struct image *image, uint64_t pc, uint8_t stepwise, struct image_result *result,
                   struct error *error);
