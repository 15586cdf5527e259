/*
 * A file describes a tree of named caches. The model takes those in which every core has the same split
 * first level and, optionally, the same second level of its own, under one shared last level.
 */
#pragma once

#include "analysis/cache/model/config.h"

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

struct node *find_node(const struct parser *parser, const char *name);

/* Sets the geometry's caches from the nodes. */
bool adopt_caches(struct parser *parser);
