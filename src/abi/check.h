/* What the heap checker in the traced process and its reporter in the supervisor tell each other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

enum { CHECK_DEPTH_LIMIT = 500, CHECK_TEXT_LIMIT = 4096 };

enum leak_kind { LEAK_DEFINITE, LEAK_INDIRECT, LEAK_POSSIBLE, LEAK_REACHABLE, LEAK_KINDS };

/* Interior pointers that count as pointers to the start. */
enum leak_heuristic {
    HEURISTIC_STD_STRING = 1,
    HEURISTIC_LENGTH_64 = 2,
    HEURISTIC_NEW_ARRAY = 4,
    HEURISTIC_BASE_CLASS = 8,
};

struct check_settings {
    uint64_t quarantine_bytes;
    uint32_t red_zone, alignment, callers;
    int16_t allocation_fill, free_fill; /* a byte, or -1 */
    uint8_t listed_leaks;               /* a bit for each enum leak_kind that is sent in detail */
    uint8_t heuristics;
    bool finds_leaks, allows_partial_loads, finds_mismatches;
    uint32_t ignored_depths[2]; /* accesses that far below the stack pointer, from and to, are allowed */
    bool ignores_undefined, tracks_origins;
    char debugger_folder[64]; /* where a process that stops for gdb makes its socket */
    bool skips_some_programs;
    bool suppresses_indirect; /* what a suppressed leak alone keeps lost */
    bool zero_resize_frees, reports_zero_resize;
    bool frees_libc, frees_cxx; /* their caches, before the search for leaks */
};

/* With these, the kernel would map a new program where the shadow goes. So they are put aside during an
 * exec, and the runtime takes them up again. */
struct layout_choices {
    bool has_unlimited_stack, is_legacy;
};

#define STACK_LIMIT_DURING_EXEC ((UINT64_C(1) << 40) + 4096)

/* What the checker adds to a program's limits on address space and data: its reservation, and some images. */
#define CHECKERS_ALLOWANCE ((UINT64_C(76) << 40) + (UINT64_C(256) << 20))

static inline uint64_t with_allowance(uint64_t limit) {
    return limit < RLIM_INFINITY - CHECKERS_ALLOWANCE ? limit + CHECKERS_ALLOWANCE : RLIM_INFINITY;
}

/* Functions that the checker stands in for: X(identifier, symbol). */
#define CHECK_ALLOCATORS(X)                                            \
    X(MALLOC, "malloc")                                                \
    X(CALLOC, "calloc")                                                \
    X(REALLOC, "realloc")                                              \
    X(REALLOCARRAY, "reallocarray")                                    \
    X(MEMALIGN, "memalign")                                            \
    X(ALIGNED_ALLOC, "aligned_alloc")                                  \
    X(POSIX_MEMALIGN, "posix_memalign")                                \
    X(VALLOC, "valloc")                                                \
    X(PVALLOC, "pvalloc")                                              \
    X(USABLE_SIZE, "malloc_usable_size")                               \
    X(FREE, "free")                                                    \
    X(FREE_SIZED, "free_sized")                                        \
    X(FREE_ALIGNED_SIZED, "free_aligned_sized")                        \
    X(NEW, "_Znwm")                                                    \
    X(NEW_NOTHROW, "_ZnwmRKSt9nothrow_t")                              \
    X(NEW_ALIGNED, "_ZnwmSt11align_val_t")                             \
    X(NEW_ALIGNED_NOTHROW, "_ZnwmSt11align_val_tRKSt9nothrow_t")       \
    X(NEW_ARRAY, "_Znam")                                              \
    X(NEW_ARRAY_NOTHROW, "_ZnamRKSt9nothrow_t")                        \
    X(NEW_ARRAY_ALIGNED, "_ZnamSt11align_val_t")                       \
    X(NEW_ARRAY_ALIGNED_NOTHROW, "_ZnamSt11align_val_tRKSt9nothrow_t") \
    X(DELETE, "_ZdlPv")                                                \
    X(DELETE_SIZED, "_ZdlPvm")                                         \
    X(DELETE_NOTHROW, "_ZdlPvRKSt9nothrow_t")                          \
    X(DELETE_ALIGNED, "_ZdlPvSt11align_val_t")                         \
    X(DELETE_SIZED_ALIGNED, "_ZdlPvmSt11align_val_t")                  \
    X(DELETE_ALIGNED_NOTHROW, "_ZdlPvSt11align_val_tRKSt9nothrow_t")   \
    X(DELETE_ARRAY, "_ZdaPv")                                          \
    X(DELETE_ARRAY_SIZED, "_ZdaPvm")                                   \
    X(DELETE_ARRAY_NOTHROW, "_ZdaPvRKSt9nothrow_t")                    \
    X(DELETE_ARRAY_ALIGNED, "_ZdaPvSt11align_val_t")                   \
    X(DELETE_ARRAY_SIZED_ALIGNED, "_ZdaPvmSt11align_val_t")            \
    X(DELETE_ARRAY_ALIGNED_NOTHROW, "_ZdaPvSt11align_val_tRKSt9nothrow_t")

/* String routines that the C library chooses at load time, and whose vector forms read past the end. */
// clang-format off
#define CHECK_STRING_ROUTINES(X)                                                                         \
    X(memcpy) X(memmove) X(mempcpy) X(memset) X(memcmp) X(__memcmpeq) X(wmemcmp) X(wmemset)              \
    X(__memcpy_chk) X(__memmove_chk) X(__mempcpy_chk) X(__memset_chk) X(memchr) X(memrchr) X(rawmemchr)  \
    X(wmemchr) X(strlen) X(strnlen) X(strchr) X(strchrnul) X(strrchr) X(strstr) X(strspn) X(strcspn)     \
    X(strpbrk) X(strcmp) X(strncmp) X(strcasecmp) X(strncasecmp) X(strcasecmp_l) X(strncasecmp_l)        \
    X(strcpy) X(stpcpy) X(strncpy) X(stpncpy) X(strcat) X(strncat) X(wcslen) X(wcsnlen) X(wcschr)        \
    X(wcsrchr) X(wcscmp) X(wcsncmp) X(wcscpy) X(wcpcpy) X(wcsncpy) X(wcpncpy) X(wcscat) X(wcsncat)
// clang-format on

#define ALLOCATOR_NUMBER(identifier, symbol) ROUTINE_##identifier,
#define STRING_ROUTINE_NUMBER(name) ROUTINE_##name,
enum check_routine {
    ROUTINE_NONE,
    CHECK_ALLOCATORS(ALLOCATOR_NUMBER) CHECK_STRING_ROUTINES(STRING_ROUTINE_NUMBER) ROUTINE_COUNT,
    FIRST_STRING_ROUTINE = ROUTINE_memcpy,
    STRING_ROUTINE_COUNT = ROUTINE_COUNT - FIRST_STRING_ROUTINE,
};

#define ALLOCATOR_SYMBOL(identifier, symbol) symbol,
#define STRING_ROUTINE_SYMBOL(name) #name,
static inline const char *routine_symbol(enum check_routine routine) {
    static const char symbols[][40] = {"", CHECK_ALLOCATORS(ALLOCATOR_SYMBOL)
                                               CHECK_STRING_ROUTINES(STRING_ROUTINE_SYMBOL)};
    return symbols[routine];
}

struct check_stack {
    uint64_t tsc;     /* a moment at which its modules were loaded */
    uint32_t routine; /* enum check_routine: what the first pc stands for, if not ROUTINE_NONE */
    uint32_t depth;
    uint64_t pcs[CHECK_DEPTH_LIMIT]; /* each within its instruction */
};

enum check_message_kind {
    /* Errors. Each context is sent once, and its repeats are counted in the process. */
    CHECK_READ,                 /* address, size; after a fault, the instruction in place of the size */
    CHECK_WRITE,                /* address, size */
    CHECK_BAD_FREE,             /* address */
    CHECK_MISMATCHED_FREE,      /* address; `other` is 1 if the program has operators of its own */
    CHECK_MISMATCHED_SIZE,      /* address; size is the one given, and `other` the enum allocator_family */
    CHECK_MISMATCHED_ALIGNMENT, /* address; size is the one given, and `other` the block's; 0 for the default
                                 */
    CHECK_NEGATIVE_SIZE,        /* size; text names the argument */
    CHECK_ZERO_RESIZE,          /* address */
    CHECK_JUMP,                 /* address */
    CHECK_OVERLAP,  /* address is the target and `other` the source; size, if the routine takes one */
    CHECK_SYSCALL,  /* address; text names the parameter; `other` is 1 if the kernel writes there */
    CHECK_CLIENT,   /* address: a range that the program asked about is not addressable */
    CHECK_BAD_POOL, /* address */
    /* These have an origin. */
    CHECK_UNDEFINED_BRANCH,
    CHECK_UNDEFINED_ADDRESS,  /* size is the pointer's */
    CHECK_UNDEFINED_ARGUMENT, /* text names a system call's parameter */
    CHECK_UNDEFINED_BUFFER,   /* likewise; address */
    CHECK_UNDEFINED_CLIENT,   /* address */

    CHECK_REPEATS,      /* context, count: so many more */
    CHECK_LEAK,         /* leak: `count` blocks of `size` bytes, which keep `other` bytes indirectly lost.
 The reply is 1 if it is suppressed */
    CHECK_LEAKS_END,    /* totals; `other` is 1 at the process's end. Follows the search's leaks */
    CHECK_FATAL_SIGNAL, /* size is the signal; `other` is 1 for a fault */
    CHECK_END,  /* the process has sent all; `other` is 1 if it stops at an error. The reply is as to an error
                 */
    CHECK_EXEC, /* text is a program's path, then `count` arguments; the reply is 1 if it is to run unchecked
                 */
    CHECK_DEPARTURE,  /* it is about to exec the program in text unchecked; `other` is 1 if that was asked for
                       */
    CHECK_RETURN,     /* that has failed */
    CHECK_NO_MALLOC,  /* so its heap is not checked */
    CHECK_UNFOLLOWED, /* the stack is a call of an allocator that is not replaced */
    CHECK_FAILURE,    /* text: why its errors may be missed */
    CHECK_NOTICE,     /* text: something that the checker cannot do */
    CHECK_DEBUGGER,   /* it waits for gdb at the socket in text, or cannot if `other` is 0 */
    CHECK_PRINT,      /* text, and perhaps a stack: from the program */
    CHECK_COUNT_ERRORS, /* the reply is the count */
};

/* The block at or beside the address. */
struct check_block {
    uint64_t start, size;
    bool is_known, is_freed;
};

enum origin_kind { ORIGIN_UNKNOWN, ORIGIN_HEAP, ORIGIN_STACK, ORIGIN_CLIENT };

/* Where an undefined value came from. A frame's stack is one pc in it, or empty if it was not found. */
struct check_origin {
    uint32_t kind;  /* enum origin_kind */
    uint32_t size;  /* of the undefined bytes that were read from there; 0 if they are not known */
    int64_t offset; /* of those, from the block's start or the frame's CFA */
    uint64_t block_size;
    int64_t sp_offset, fp_offset; /* where the frame's pointers were, from its CFA */
    struct check_stack stack;
};

static inline bool is_undefined_use(enum check_message_kind kind) {
    return kind >= CHECK_UNDEFINED_BRANCH && kind <= CHECK_UNDEFINED_CLIENT;
}

struct check_amount {
    uint64_t bytes, blocks;
};

struct check_totals {
    struct check_amount leaks[LEAK_KINDS], suppressed, allocated;
    uint64_t frees;
};

/* The reply to an error is 0, or one more than the status with which the process must exit. This may be
 * added. */
#define REPLY_STOP_FOR_DEBUGGER (UINT64_C(1) << 32)

/* The first four are numbered as in memcheck.h, and compare with the search before. */
enum search_purpose { SEARCH_FOR_ALL, SEARCH_FOR_ADDED, SEARCH_FOR_CHANGED, SEARCH_FOR_NEW, SEARCH_AT_EXIT };

struct check_message {
    uint32_t kind;    /* enum check_message_kind */
    uint32_t context; /* numbers an error, or a leak's stack, within its address space */
    uint32_t leak;    /* enum leak_kind */
    uint64_t address, size, other, count;
    uint64_t below_stack; /* how far the address is below the stack pointer, or 0 */
    bool is_on_stack;     /* the address is in one of the thread's frames */
    uint8_t instruction[15];
    struct check_block block;
    struct check_totals totals;
    char text[CHECK_TEXT_LIMIT];
    struct check_stack stack, allocated, freed;
    struct check_origin origin;
};
