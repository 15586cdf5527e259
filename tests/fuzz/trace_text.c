/* Any text is refused, or reads safely and in time order. */
#include "trace/import/import.h"
#include "unit/trace_kit.h"

#include <fcntl.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = scratch_path();
    set_scratch((struct blob){data, size});
    struct memtick_options options = {.size = sizeof options, .detail = MEMTICK_DETAIL_INSTRUCTIONS};
    struct error error;
    read_in_order(import_open(open(path, O_RDONLY), "text", &options, &error));
    return 0;
}
