/* Turns the operations of a checked descriptor into fragments. */
#pragma once

#include "trace/read/code.h"

/* The most actions that a skippable operation becomes. */
enum { ACTIONS_TO_SKIP = 10 };

struct fragment *exit_path_from_entry(struct code *code, const struct entry *entry);

/* Up to exit `number`, or for a cut, through the first `number` instructions. */
struct fragment *exit_path_through_block(struct code *code, const struct block *block, unsigned number,
                                         bool is_cut);
