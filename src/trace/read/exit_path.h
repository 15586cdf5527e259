/* Turns the operations of a checked descriptor into fragments. */
#pragma once

#include "trace/read/code.h"

struct fragment *exit_path_along_edge(struct code *code, struct unit *unit, struct edge edge);

/* Up to exit `number`, or for a cut, through the first `number` instructions. */
struct fragment *exit_path_through_block(struct code *code, const struct block *block, unsigned number,
                                         bool is_cut);
