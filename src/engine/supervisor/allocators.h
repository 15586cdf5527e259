/* Chooses the functions that allocation events need hooked. */
#pragma once

#include "abi/allocators.h"
#include "base/error.h"

struct module;
struct run;

/* Reads the text of --pool, such as "grow:_,block,size". The function's name is what precedes the colon. */
bool parse_pool(const char *text, union allocator_signature *signature, struct error *error);

void hook_allocators(struct run *run, struct module *module);
void report_unmatched_pools(struct run *run);
