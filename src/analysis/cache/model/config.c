
#include "analysis/cache/model/config.h"
#include "base/arrays.h"
#include "base/memory.h"
#include "base/size.h"

#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/*
 * A file describes a tree of named caches. The model takes those in which every core has the same split
 * first level and, optionally, the same second level of its own, under one shared last level.
 */

struct word {
    char *text;
    unsigned line;
};

struct node {
    struct word name;
    const char *parent;
    enum level type; /* a first level, or LEVEL_LL for any unified cache */
    uint64_t core;
    struct shape shape;
    enum prefetcher prefetcher;
    unsigned users; /* first-level caches at or above it */
};

struct parser {
    struct word *words;
    size_t next;
    unsigned line; /* where an error lies, or 0 */
    struct node *nodes;
    struct geometry *geometry;
    struct extent *extent;
    struct config_notes *notes;
    struct error *error;
};

static struct node *find_node(const struct parser *parser, const char *name) {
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

/* Sets the geometry's caches from the nodes. */
static bool adopt_caches(struct parser *parser) {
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

enum { CACHE_LIMIT = 4 * CORE_LIMIT };

static bool is_one_of(char letter, const char *letters) {
    return letter && strchr(letters, letter);
}

static bool starts_comment(const char *at, const char *end) {
    return *at == '#' || (end - at >= 2 && at[0] == '/' && at[1] == '/');
}

static void split_words(struct parser *parser, const char *at, const char *end) {
    static const char blanks[] = " \t\r\n\v\f=";
    if (end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
        at += 3;
    for (unsigned line = 1; at < end;) {
        const char *start = at++;
        if (is_one_of(*start, blanks)) {
            line += *start == '\n' || (*start == '\r' && (at == end || *at != '\n'));
        } else if (starts_comment(start, end)) {
            while (at < end && !is_one_of(*at, "\r\n"))
                at++;
        } else {
            while (!is_one_of(*start, "{}") && at < end && !is_one_of(*at, blanks) && !is_one_of(*at, "{}") &&
                   !starts_comment(at, end))
                at++;
            arrput(parser->words, ((struct word){format_text("%.*s", (int)(at - start), start), line}));
        }
    }
}

static const char *take(struct parser *parser) {
    if (parser->next == arrlenu(parser->words))
        return NULL;
    parser->line = parser->words[parser->next].line;
    return parser->words[parser->next++].text;
}

/* Joins a unit that stands apart, as in "48 KiB", to the word just taken. */
static const char *with_unit(struct parser *parser) {
    struct word *number = &parser->words[parser->next - 1], *unit = number + 1;
    if (parser->next == arrlenu(parser->words) || unit->line != number->line)
        return number->text;
    char *joined = format_text("%s %s", number->text, unit->text);
    uint64_t size;
    bool names_cache = parser->next + 1 < arrlenu(parser->words) && *unit[1].text == '{';
    if (names_cache || !parse_size(joined, &size)) {
        free(joined);
        return number->text;
    }
    free(number->text);
    parser->next++;
    return number->text = joined;
}

static const char *take_value(struct parser *parser, const char *key) {
    const char *value = take(parser);
    if (value && !is_one_of(*value, "{}"))
        return with_unit(parser);
    fail(parser->error, "%s has no value", key);
    return NULL;
}

/* True if the key is one of those that the model has no use for. */
static bool note_ignored(struct parser *parser, const char *key, const char *value) {
    static const char *const keys[] = {"warmup_fraction",     "cpu_scheduling", "use_physical",
                                       "miss_file",           "rrpv_bits",      "rrpv_period",
                                       "rrpv_long_per_period"};
    char *list = parser->notes->ignored;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!is_same_name(key, keys[i]))
            continue;
        size_t used = strlen(list);
        if (!strstr(list, keys[i]) && strcasecmp(value, "false") != 0 && strcmp(value, "0") != 0)
            snprintf(list + used, sizeof parser->notes->ignored - used, "%s%s", used ? ", " : "", keys[i]);
        return true;
    }
    return is_same_name(key, "verbose");
}

static bool set_type(struct parser *parser, struct node *node, const char *value) {
    if (strcasecmp(value, "instruction") == 0)
        node->type = LEVEL_L1I;
    else if (strcasecmp(value, "data") == 0)
        node->type = LEVEL_L1D;
    else if (strcasecmp(value, "unified") != 0)
        return fail(parser->error, "type is '%s'; give instruction, data or unified", value);
    return true;
}

static bool set_node(struct parser *parser, struct node *node, const char *key, const char *value) {
    struct error *error = parser->error;
    struct geometry scratch = {.levels[LEVEL_L1I] = node->shape};
    uint64_t ways;
    bool exclusive;
    if (is_same_name(key, "type"))
        return set_type(parser, node, value);
    if (is_same_name(key, "core"))
        return parse_quantity(key, value, &node->core, error);
    if (is_same_name(key, "size"))
        return parse_quantity(key, value, &node->shape.size, error);
    if (is_same_name(key, "inclusive"))
        return parse_switch(key, value, &node->shape.inclusive, error);
    if (is_same_name(key, "exclusive"))
        return parse_switch(key, value, &exclusive, error) &&
               (!exclusive || fail(error, "exclusive caches are not modelled; remove the setting"));
    if (is_same_name(key, "assoc")) {
        if (!parse_quantity(key, value, &ways, error))
            return false;
        node->shape.ways = (uint32_t)ways;
        return (ways && ways <= WAY_LIMIT) || fail(error, "assoc is %s; give 1 to %d", value, WAY_LIMIT);
    }
    if (is_same_name(key, "parent")) {
        node->parent = strcasecmp(value, "memory") == 0 ? NULL : value;
    } else if (is_same_name(key, "replace_policy")) {
        if (!geometry_set(&scratch, key, value, error))
            return false;
        node->shape = scratch.levels[LEVEL_L1I];
    } else if (is_same_name(key, "prefetcher")) {
        if (!geometry_set(&scratch, "data_prefetcher", value, error))
            return false;
        node->prefetcher = scratch.prefetcher;
    } else if (!note_ignored(parser, key, value)) {
        return fail(error, "a cache has no setting '%s'; is a } missing before it?", key);
    }
    return true;
}

static bool parse_node(struct parser *parser, struct word name) {
    struct node node = {.name = name, .type = LEVEL_LL, .core = UINT64_MAX, .shape.ways_chosen = true};
    if (arrlenu(parser->nodes) == CACHE_LIMIT)
        return fail(parser->error, "there are more than %d caches", CACHE_LIMIT);
    if (find_node(parser, name.text))
        return fail(parser->error, "there are two caches called %s; rename one", name.text);
    for (const char *key; !(key = take(parser)) || strcmp(key, "}") != 0;) {
        if (!key)
            return fail(parser->error, "cache %s has no closing }", name.text);
        const char *value = take_value(parser, key);
        if (!value || !set_node(parser, &node, key, value))
            return false;
    }
    if (!node.shape.size || !node.shape.ways)
        return fail(parser->error, "cache %s needs both a size and an assoc", name.text);
    arrput(parser->nodes, node);
    return true;
}

static bool set_global(struct parser *parser, const char *key, const char *value) {
    if (is_same_name(key, "skip_refs"))
        return parse_quantity(key, value, &parser->extent->skip, parser->error);
    if (is_same_name(key, "warmup_refs"))
        return parse_quantity(key, value, &parser->extent->warm_up, parser->error);
    if (is_same_name(key, "sim_refs"))
        return parse_quantity(key, value, &parser->extent->limit, parser->error);
    return note_ignored(parser, key, value) || geometry_set(parser->geometry, key, value, parser->error);
}

static bool parse_words(struct parser *parser) {
    if (!arrlenu(parser->words))
        return fail(parser->error, "it holds no settings");
    for (const char *key; (key = take(parser));) {
        if (parser->next < arrlenu(parser->words) && strcmp(parser->words[parser->next].text, "{") == 0) {
            parser->next++;
            if (!parse_node(parser, parser->words[parser->next - 2]))
                return false;
            continue;
        }
        const char *value = take_value(parser, key);
        if (!value || !set_global(parser, key, value))
            return false;
    }
    return true;
}

bool config_parse(const char *text, size_t size, struct geometry *geometry, struct extent *extent,
                  struct config_notes *notes, struct error *error) {
    struct error cause;
    struct parser parser = {.geometry = geometry, .extent = extent, .notes = notes, .error = &cause};
    if (size > CONFIG_SIZE_LIMIT)
        return fail(error, "it is larger than 1 MiB, so it is not a configuration file");
    if (memchr(text, 0, size))
        return fail(error, "it holds NUL bytes; save it as plain text, in UTF-8");
    notes->ignored[0] = 0;
    split_words(&parser, text, text + size);
    bool parsed = parse_words(&parser) && (!parser.nodes || adopt_caches(&parser));
    if (!parsed && parser.line)
        fail(error, "line %u: %s", parser.line, cause.text);
    else if (!parsed)
        *error = cause;
    for (size_t i = 0; i < arrlenu(parser.words); i++)
        free(parser.words[i].text);
    arrfree(parser.words);
    arrfree(parser.nodes);
    return parsed;
}
