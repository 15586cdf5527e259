#include "engine/translate/translate.h"

#include "engine/translate/backend.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

static void displace(struct unit_header *unit, const uint32_t *references, uint32_t distance) {
    for (size_t i = 0; i < arrlenu(references); i++) {
        uint8_t *field = (uint8_t *)unit + references[i];
        uint32_t value;
        memcpy(&value, field, sizeof value);
        value += distance;
        memcpy(field, &value, sizeof value);
    }
}

void translation_place(struct translation *translation, int64_t origin, int32_t data) {
    translation->unit->origin = origin;
    translation->unit->data = data;
    displace(translation->unit, translation->origin_references, (uint32_t)origin);
    displace(translation->unit, translation->data_references, (uint32_t)data);
}

enum translation_status translate(const struct source *source, struct translation *translation) {
    struct graph graph = {.source = source};
    *translation = (struct translation){0};
    enum translation_status status = discover_blocks(&graph);
    if (status == TRANSLATED) {
        analyse_flow(&graph);
        if (source->mode & MODE_LOGGING)
            plan_log(&graph);
        generate_unit(&graph, translation);
        translation->blocks = (uint32_t)arrlenu(graph.blocks);
        if (!source->module)
            translation_place(translation, translation->unit->origin, translation->unit->data);
    }
    arrfree(graph.nodes);
    arrfree(graph.steps);
    arrfree(graph.edges);
    arrfree(graph.blocks);
    arrfree(graph.order);
    return status;
}

void translation_free(struct translation *translation) {
    free(translation->unit);
    translation->unit = NULL;
    arrfree(translation->origin_references);
    arrfree(translation->data_references);
}
