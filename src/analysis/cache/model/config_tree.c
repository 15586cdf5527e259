#include "analysis/cache/model/config_tree.h"

#include "base/arrays.h"

#include <stb_ds.h>
#include <strings.h>

struct node *find_node(const struct parser *parser, const char *name) {
    for (size_t i = 0; i < arrlenu(parser->nodes); i++)
        if (strcasecmp(parser->nodes[i].name.text, name) == 0)
            return &parser->nodes[i];
    return NULL;
}

/* Fills `chain` with the first-level cache and those behind it. Returns their number, or 0 on failure. */
static size_t follow(struct parser *parser, struct node *first, struct node *chain[3]) {
    size_t length = 0;
    for (struct node *node = first;;) {
        parser->line = node->name.line;
        if (length == 3)
            return fail(parser->error, "%s has more than three levels, or a loop of parents",
                        first->name.text);
        if (length && node->type != LEVEL_LL)
            return fail(parser->error, "%s is a parent, so its type must be unified", node->name.text);
        chain[length++] = node;
        node->users++;
        if (!node->parent)
            return length > 1 ? length : fail(parser->error, "%s needs a parent cache", node->name.text);
        const char *parent = node->parent;
        if (!(node = find_node(parser, parent)))
            return fail(parser->error, "the parent %s is not defined", parent);
    }
}

static bool is_same_shape(const struct node *one, const struct node *other) {
    if (!one || !other)
        return one == other;
    return one->shape.size == other->shape.size && one->shape.ways == other->shape.ways &&
           one->shape.policy == other->shape.policy && one->shape.inclusive == other->shape.inclusive &&
           one->prefetcher == other->prefetcher;
}

/* Finds a core's cache at each level. */
static bool find_caches(struct parser *parser, uint32_t core, struct node *caches[4]) {
    for (enum level level = LEVEL_L1I; level <= LEVEL_L1D; level++) {
        struct node *chain[3] = {0};
        for (size_t i = 0; i < arrlenu(parser->nodes) && !caches[level]; i++)
            if (parser->nodes[i].core == core && parser->nodes[i].type == level)
                caches[level] = &parser->nodes[i];
        parser->line = 0;
        if (!caches[level])
            return fail(parser->error,
                        "core %u has no cache of type %s; a unified first level is not modelled", core,
                        level == LEVEL_L1I ? "instruction" : "data");
        size_t length = follow(parser, caches[level], chain);
        if (!length)
            return false;
        struct node *second = length == 3 ? chain[1] : NULL, *last = chain[length - 1];
        if (level == LEVEL_L1D && (second != caches[LEVEL_L2] || last != caches[LEVEL_LL]))
            return fail(parser->error, "core %u's two first-level caches need the same parent", core);
        if (second && second->users > 2)
            return fail(parser->error, "cores share %s, but only the last level can be shared",
                        second->name.text);
        caches[LEVEL_L2] = second;
        caches[LEVEL_LL] = last;
    }
    return true;
}

bool adopt_caches(struct parser *parser) {
    struct geometry *geometry = parser->geometry;
    struct node *first[4] = {0};
    parser->line = 0;
    if (!geometry->cores)
        return fail(parser->error, "num_cores is missing");
    if (!find_caches(parser, 0, first))
        return false;
    for (uint32_t core = 1; core < geometry->cores; core++) {
        struct node *caches[4] = {0};
        if (!find_caches(parser, core, caches))
            return false;
        parser->line = caches[LEVEL_L1D]->name.line;
        for (enum level level = LEVEL_L1I; level <= LEVEL_LL; level++)
            if (level == LEVEL_LL ? caches[level] != first[level]
                                  : !is_same_shape(caches[level], first[level]))
                return fail(parser->error, "core %u's %s is not like core 0's; make all cores alike", core,
                            level_names[level]);
    }
    for (struct node *node = parser->nodes; node != array_end(parser->nodes); node++) {
        parser->line = node->name.line;
        if (!node->users)
            return fail(parser->error, "no core uses %s; check its core and num_cores", node->name.text);
        if (node->prefetcher && node->type != LEVEL_L1D)
            return fail(parser->error, "%s has a prefetcher, but only data caches can", node->name.text);
    }
    for (enum level level = LEVEL_L1I; level <= LEVEL_LL; level++)
        geometry->levels[level] = first[level] ? first[level]->shape : (struct shape){.ways = 8};
    geometry->prefetcher = first[LEVEL_L1D]->prefetcher;
    return true;
}
