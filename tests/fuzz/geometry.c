/* A configuration file is refused with a reason, or gives a machine that runs. */
#include "analysis/cache/model/config.h"
#include "analysis/cache/model/machine.h"

#include <stdlib.h>
#include <string.h>

static bool is_small(const struct geometry *geometry) {
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (geometry_capacity(geometry, level) > 1 << 16)
            return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct geometry geometry = geometry_generic();
    struct extent extent = {0};
    struct config_notes notes;
    struct error error = {0};
    if (!config_parse((const char *)data, size, &geometry, &extent, &notes, &error) ||
        !geometry_finish(&geometry, &error)) {
        if (!error.text[0])
            abort();
        return 0;
    }
    if (!is_small(&geometry))
        return 0;
    struct machine *machine = machine_create(&geometry, &(struct machine_observer){0});
    for (size_t i = 0; i + sizeof(uint64_t) <= size; i++) {
        uint64_t address;
        memcpy(&address, data + i, sizeof address);
        request what = request_make(REQUEST_READ + i % 3, address, 1 + i % REQUEST_SIZE_LIMIT);
        machine_run(machine, &(struct requester){&what, &(uint32_t){0}, i % 2, 1}, 1);
    }
    machine_destroy(machine);
    return 0;
}
