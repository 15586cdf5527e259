/* Unpacks compressed debug information. */
#pragma once

#include <stddef.h>

#include <libelf.h>

/* All NULL if there was nothing to unpack, or it is damaged. */
struct unpacked_elf {
    Elf *elf;
    void *bytes;
};

/* Just the DWARF that names need. libdw would inflate all of it with zlib, which takes most of a short run's
 * time, and cannot read zstd. */
struct unpacked_elf inflate_dwarf(Elf *elf);

/* The symbols that some distributions leave in a stripped file, as .gnu_debugdata. */
struct unpacked_elf inflate_mini_debug(Elf *elf);

void unpacked_elf_free(struct unpacked_elf *unpacked);
