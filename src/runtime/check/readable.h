/* What the kernel says of this process's memory, for a scan that must neither fault nor touch unused pages.
 */
#pragma once

#include "runtime/check/leaks.h"

/* False without /proc. */
bool readable_open(void);
void readable_close(void);

void visit_block_memory(uint64_t start, uint64_t end, memory_scanner *scan);
void visit_mapped_memory(uint64_t start, uint64_t end, memory_scanner *scan);

enum permission { MAY_READ = 1, MAY_WRITE = 2, MAY_RUN = 4 };
unsigned permissions_at(uint64_t address);
