/* libdw inflates a file's compressed DWARF with zlib, all of it, which takes most of a short run's time. */
#pragma once

#include <stddef.h>

#include <libelf.h>

/* An ELF file that holds just the DWARF that names need, inflated. The caller frees it. NULL if `elf` has
 * nothing to inflate, or is damaged. */
void *inflate_dwarf(Elf *elf, size_t *size);
