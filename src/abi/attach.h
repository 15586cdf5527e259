/* How a rewritten file's stub enters the runtime. As with abi/rewritten.h, nothing here may change. */
#pragma once

#include "abi/rewritten.h"
#include "native/cpu.h"

struct attach_request {
    uint64_t registers[REGISTERS], flags, pc; /* where the calling thread goes on, translated */
    uint64_t interpreter_base;                /* AT_BASE */
    uint64_t is_at_entry;
    int32_t session;
};

/* The kernel passes 0 in `is_call`. It returns only on failure, with the reason, having changed nothing. */
typedef const char *runtime_entry(const struct attach_request *request, uint64_t unused, uint64_t is_call);
