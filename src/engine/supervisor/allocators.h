/* Chooses the functions that allocation events need hooked. */
#pragma once

struct module;
struct run;

void hook_allocators(struct run *run, struct module *module);
void report_unmatched_pools(struct run *run);
