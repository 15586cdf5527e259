/* The library of string routines that the heap checker puts in place of the C library's. */
#pragma once

#include "abi/check.h"

/* Functions of the program that the library calls. The runtime fills in those that exist. */
#define REPLACEMENT_IMPORTS(X)              \
    X(TOLOWER_TABLE, "__ctype_tolower_loc") \
    X(OVERFLOW, "__chk_fail")               \
    X(FREE_LIBC, "__libc_freeres")          \
    X(FREE_CXX, "_ZN9__gnu_cxx9__freeresEv")

#define IMPORT_NUMBER(identifier, symbol) IMPORT_##identifier,
enum replacement_import { REPLACEMENT_IMPORTS(IMPORT_NUMBER) IMPORT_COUNT };

/* At the library's entry point. Each member is a distance from this struct. */
struct replacement_directory {
    int32_t imports;     /* uint64_t[IMPORT_COUNT] */
    int32_t free_caches; /* takes an exit status, calls the two IMPORT_FREEs, and exits */
    int32_t only_return; /* where a hook goes once it has done a function's work */
    int32_t routines[STRING_ROUTINE_COUNT];
};

/* The library's own client request: target, source, size. */
enum { REQUEST_OVERLAP = 'M' << 24 | 'T' << 16 };
