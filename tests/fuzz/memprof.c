/* The input is a memprof stream. */
#include "analysis/heap/feed.h"
#include "analysis/heap/sites.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct heap_model *model = heap_model_create(NULL);
    struct error error;
    memprof_read(model, bytes, size, &error);
    if (model->blocks.live.bytes || model->blocks.live.blocks)
        abort();
    heap_sites_free(heap_sites(model));
    heap_model_destroy(model);
    return 0;
}
