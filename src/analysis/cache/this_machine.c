#include "analysis/cache/this_machine.h"

#include "base/memory.h"
#include "base/size.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool read_word(unsigned index, const char *name, char word[32]) {
    char *path = format_text("/sys/devices/system/cpu/cpu0/cache/index%u/%s", index, name);
    FILE *file = fopen(path, "re");
    bool read = file && fscanf(file, "%31s", word) == 1;
    if (file)
        fclose(file);
    free(path);
    return read;
}

/* 0 if it cannot be read. */
static uint64_t read_number(unsigned index, const char *name) {
    char word[32];
    uint64_t number;
    return read_word(index, name, word) && parse_size(word, &number) ? number : 0;
}

void set_shape(struct geometry *geometry, enum level level, uint64_t size, uint64_t ways) {
    if (size && ways && ways <= WAY_LIMIT)
        geometry->levels[level] = (struct shape){.size = size, .ways = (uint32_t)ways};
}

static void read_caches(struct geometry *geometry) {
    char type[32];
    uint64_t deepest = 0;
    for (unsigned index = 0; read_word(index, "type", type); index++) {
        uint64_t depth = read_number(index, "level"), line_size = read_number(index, "coherency_line_size");
        enum level first = strcmp(type, "Instruction") == 0 ? LEVEL_L1I : LEVEL_L1D;
        if (depth < 1 || depth > 3)
            continue;
        set_shape(geometry,
                  depth == 1   ? first
                  : depth == 2 ? LEVEL_L2
                               : LEVEL_LL,
                  read_number(index, "size"), read_number(index, "ways_of_associativity"));
        if (line_size == 32 || line_size == 128)
            geometry->line_size = (uint32_t)line_size;
        deepest = depth > deepest ? depth : deepest;
    }
    if (deepest == 2) {
        geometry->levels[LEVEL_LL] = geometry->levels[LEVEL_L2];
        geometry->levels[LEVEL_L2].size = 0;
    }
}

struct geometry this_machine_geometry(void) {
    struct geometry geometry = geometry_generic();
    struct error unused;
    read_caches(&geometry);
    read_tlbs(&geometry);
    return geometry_finish(&geometry, &unused) ? geometry : geometry_generic();
}
