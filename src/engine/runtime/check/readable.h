/* Lets a scan of this process's memory neither fault nor touch unused pages. */
#pragma once

#include "engine/runtime/check/leaks.h"

void readable_open(void);
void readable_close(void);

void visit_readable(uint64_t start, uint64_t end, memory_scanner *scan);
