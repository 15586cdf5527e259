#include "engine/supervisor/allocator_table.h"

#include "base/memory.h"
#include "format/heap_events.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Functions with one signature; their names are separated by spaces. */
struct entry {
    union allocator_signature signature;
    const char *names;
};

static const struct entry c_functions[] = {
    {{.size = 1}, "malloc"},
    {{.size = 1, .alignment = PAGE_ALIGNED}, "valloc pvalloc"},
    {{.size = 2, .alignment = 1}, "memalign aligned_alloc"},
    {{.size = 2, .count = 1, .zeroes = 1}, "calloc"},
    {{.size = 3, .alignment = 2, .stores_result = 1}, "posix_memalign"},
    {{.block = 1, .size = 2}, "realloc"},
    {{.block = 1, .size = 3, .count = 2}, "reallocarray"},
    {{.block = 1}, "free cfree"},
    {{.block = 1, .known_size = 2}, "free_sized"},
    {{.block = 1, .known_size = 3}, "free_aligned_sized"},
    {{.block = 1, .action = ACTION_MEASURE}, "malloc_usable_size malloc_size"},
    {{.action = ACTION_SUMMARISE, .fixed_size = sizeof(int)}, "mallinfo"},
    {{.action = ACTION_SUMMARISE, .fixed_size = sizeof(size_t)}, "mallinfo2"},
    {.names = NULL},
};

#define OPERATORS(family_, new, delete)                                                                 \
    {{.size = 1, .family = (family_)}, new "m " new "mRKSt9nothrow_t"},                                 \
        {{.size = 1, .alignment = 2, .family = (family_)},                                              \
         new "mSt11align_val_t " new "mSt11align_val_tRKSt9nothrow_t"},                                 \
        {{.block = 1, .family = (family_)}, delete "Pv " delete "PvRKSt9nothrow_t"},                    \
        {{.block = 1, .known_size = 2, .family = (family_)}, delete "Pvm"},                             \
        {{.block = 1, .alignment = 2, .family = (family_)},                                             \
         delete "PvSt11align_val_t " delete "PvSt11align_val_tRKSt9nothrow_t"},                         \
    {                                                                                                   \
        {.block = 1, .known_size = 2, .alignment = 3, .family = (family_)}, delete "PvmSt11align_val_t" \
    }

static const struct entry operators[] = {
    OPERATORS(FAMILY_NEW, "_Znw", "_Zdl"),
    OPERATORS(FAMILY_NEW_ARRAY, "_Zna", "_Zda"),
    {.names = NULL},
};

static const struct entry jemalloc_functions[] = {
    {{.size = 1, .flags = 2}, "mallocx"},
    {{.block = 1, .size = 2, .flags = 3}, "rallocx"},
    {{.block = 1, .size = 2, .action = ACTION_FIT}, "xallocx"},
    {{.block = 1, .action = ACTION_MEASURE}, "sallocx"},
    {{.block = 1}, "dallocx sdallocx"},
    {.names = NULL},
};

static const struct entry tcmalloc_functions[] = {
    {{.size = 1}, "malloc_skip_new_handler"},
    {{.size = 1, .family = FAMILY_NEW}, "new new_nothrow"},
    {{.size = 1, .family = FAMILY_NEW_ARRAY}, "newarray newarray_nothrow"},
    {{.block = 1, .family = FAMILY_NEW},
     "delete delete_sized delete_nothrow delete_aligned delete_sized_aligned delete_aligned_nothrow"},
    {{.block = 1, .family = FAMILY_NEW_ARRAY},
     "deletearray deletearray_sized deletearray_nothrow deletearray_aligned deletearray_sized_aligned "
     "deletearray_aligned_nothrow"},
    {.names = NULL},
};

static const struct entry tcmalloc_methods[] = {
    {{.block = 2, .action = ACTION_MEASURE}, "_ZN22TCMallocImplementation16GetAllocatedSizeEPKv"},
    {{.block = 2, .action = ACTION_RECOGNISE}, "_ZN22TCMallocImplementation12GetOwnershipEPKv"},
    {.names = NULL},
};

/* `first` is the number of the argument that comes after any heap. */
#define MIMALLOC_FORMS(heap_, first, _)                                                                 \
    {{.heap = (heap_), .size = (first)}, _ "malloc " _ "malloc_small"},                                 \
        {{.heap = (heap_), .size = (first), .zeroes = 1}, _ "zalloc " _ "zalloc_small"},                \
        {{.heap = (heap_), .count = (first), .size = (first) + 1}, _ "mallocn"},                        \
        {{.heap = (heap_), .count = (first), .size = (first) + 1, .zeroes = 1}, _ "calloc"},            \
        {{.heap = (heap_), .size = SIZE_OF_TEXT}, _ "strdup"},                                          \
        {{.heap = (heap_), .size = SIZE_OF_TEXT, .count = (first) + 1}, _ "strndup"},                   \
        {{.heap = (heap_), .block = (first), .size = (first) + 1}, _ "realloc " _ "reallocf"},          \
        {{.heap = (heap_), .block = (first), .size = (first) + 1, .zeroes = 1}, _ "rezalloc"},          \
        {{.heap = (heap_), .block = (first), .count = (first) + 1, .size = (first) + 2}, _ "reallocn"}, \
        {{.heap = (heap_), .block = (first), .count = (first) + 1, .size = (first) + 2, .zeroes = 1},   \
         _ "recalloc"},                                                                                 \
        ALIGNED(_ "malloc", (first) + 1, .heap = (heap_), .size = (first)),                             \
        ALIGNED(_ "zalloc", (first) + 1, .heap = (heap_), .size = (first), .zeroes = 1),                \
        ALIGNED(_ "calloc", (first) + 2, .heap = (heap_), .count = (first), .size = (first) + 1,        \
                .zeroes = 1),                                                                           \
        ALIGNED(_ "realloc", (first) + 2, .heap = (heap_), .block = (first), .size = (first) + 1),      \
        ALIGNED(_ "rezalloc", (first) + 2, .heap = (heap_), .block = (first), .size = (first) + 1,      \
                .zeroes = 1),                                                                           \
        ALIGNED(_ "recalloc", (first) + 3, .heap = (heap_), .block = (first), .count = (first) + 1,     \
                .size = (first) + 2, .zeroes = 1)
#define ALIGNED(name, number, ...)                                                       \
    {{__VA_ARGS__, .alignment = (number)}, name "_aligned"}, {                           \
        {__VA_ARGS__, .alignment = (number), .offset = (number) + 1}, name "_aligned_at" \
    }

static const struct entry mimalloc_functions[] = {
    MIMALLOC_FORMS(0, 1, ""),
    MIMALLOC_FORMS(1, 2, "heap_"),
    {{.size = 1}, "new new_nothrow"},
    {{.size = 1, .alignment = 2}, "new_aligned new_aligned_nothrow"},
    {{.count = 1, .size = 2}, "new_n"},
    {{.heap = 1, .size = 2}, "heap_alloc_new"},
    {{.heap = 1, .count = 2, .size = 3}, "heap_alloc_new_n"},
    {{.block = 1, .size = 2}, "new_realloc"},
    {{.block = 1, .count = 2, .size = 3}, "new_reallocn"},
    {{.block = 1, .size = 2, .action = ACTION_EXPAND}, "expand _expand"},
    {{.block = 1}, "free_size free_aligned free_size_aligned"},
    {{.block = 1, .action = ACTION_MEASURE}, "usable_size"},
    {{.block = 1, .action = ACTION_RECOGNISE}, "is_in_heap_region check_owned"},
    {{.heap = 1, .action = ACTION_DESTROY_HEAP}, "heap_destroy"},
    {{.heap = 1, .action = ACTION_MERGE_HEAP}, "heap_delete"},
    {{.heap = 1, .action = ACTION_CHOOSE_HEAP}, "heap_set_default"},
    {.names = NULL},
};

/* mimalloc has these under the C library's names too. */
static const struct entry string_copiers[] = {
    {{.size = SIZE_OF_TEXT}, "strdup"},
    {{.size = SIZE_OF_TEXT, .count = 2}, "strndup"},
    {{.block = 1, .size = 2}, "reallocf"},
    {.names = NULL},
};

static const struct entry tbb_functions[] = {
    {{.size = 1, .alignment = 2}, "aligned_malloc"},
    {{.block = 1, .size = 2, .alignment = 3}, "aligned_realloc"},
    {{.block = 1}, "aligned_free"},
    {.names = NULL},
};

/* A witness tells the library from a program's own function that happens to have such a name. */
static const struct {
    const char *witness, *prefix;
    const struct entry *entries[2];
} libraries[] = {
    {NULL, "", {c_functions, operators}},
    {"mallocx", "", {jemalloc_functions}},
    {"je_malloc_usable_size", "je_", {c_functions, jemalloc_functions}},
    {"_rjem_malloc", "_rjem_", {c_functions, jemalloc_functions}},
    {"tc_malloc_size", "tc_", {c_functions, tcmalloc_functions}},
    {"tc_malloc_size", "", {tcmalloc_methods}},
    {"mi_free", "mi_", {c_functions, mimalloc_functions}},
    {"mi_strndup", "", {string_copiers}},
    {"scalable_msize", "scalable_", {c_functions, tbb_functions}},
};

struct search {
    bool takes_private;
    uint64_t address;
};

static void keep_function(const struct elf_symbol *symbol, void *context) {
    struct search *search = context;
    if (!search->address && symbol->is_function && !symbol->is_ifunc &&
        (search->takes_private || !symbol->is_private))
        search->address = symbol->address;
}

static uint64_t find_function(struct elf_module *module, const char *name, bool takes_private) {
    struct search search = {takes_private, 0};
    elf_module_find_symbol(module, name, keep_function, &search);
    return search.address;
}

uint64_t public_function(struct elf_module *module, const char *name) {
    return find_function(module, name, false);
}

/* A static function of a program's own may be called malloc, but hardly je_malloc or operator new. */
static void visit_entries(struct elf_module *module, const char *prefix, const struct entry *entry,
                          void (*visit)(const struct allocator_function *function, void *context),
                          void *context) {
    for (; entry && entry->names; entry++) {
        for (const char *next = entry->names; *next; next += strspn(next, " ")) {
            char name[128];
            int length = (int)strcspn(next, " ");
            snprintf(name, sizeof name, "%s%.*s", prefix, length, next);
            uint64_t address = find_function(module, name, *prefix || *name == '_');
            if (address)
                visit(&(struct allocator_function){prefix, name + strlen(prefix), address, entry->signature},
                      context);
            next += length;
        }
    }
}

void visit_allocator_functions(struct elf_module *module,
                               void (*visit)(const struct allocator_function *function, void *context),
                               void *context) {
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (!libraries[i].witness || find_function(module, libraries[i].witness, true))
            for (size_t j = 0; j < COUNT_OF(libraries[i].entries); j++)
                visit_entries(module, libraries[i].prefix, libraries[i].entries[j], visit, context);
}

static bool add_role(union allocator_signature *signature, const char *role, unsigned number) {
    char *end;
    unsigned long fixed_size = strtoul(role, &end, 10);
    if (strcasecmp(role, "size") == 0 && !signature->size && !signature->fixed_size)
        signature->size = number & 7;
    else if (strcasecmp(role, "size") == 0 && !signature->count)
        signature->count = number & 7;
    else if (strcasecmp(role, "block") == 0 && !signature->block)
        signature->block = number & 7;
    else if (!*end && fixed_size && fixed_size < FIXED_SIZE_LIMIT && !signature->size &&
             !signature->fixed_size)
        signature->fixed_size = fixed_size & (FIXED_SIZE_LIMIT - 1);
    else
        return strcmp(role, "_") == 0;
    return true;
}

bool parse_pool(const char *text, union allocator_signature *signature, struct error *error) {
    char *name = format_text("%s%s", text, strchr(text, ':') ? "" : ":size"), *roles = strchr(name, ':');
    *roles++ = '\0';
    *signature = (union allocator_signature){.family = FAMILY_POOL};
    bool is_valid = *name;
    unsigned number = 0;
    for (const char *role; is_valid && (role = strsep(&roles, ","));)
        is_valid = ++number <= ARGUMENT_LIMIT && add_role(signature, role + strspn(role, " "), number);
    free(name);
    if (is_valid && (signature->size || signature->fixed_size || signature->block))
        return true;
    return fail(error, "--pool takes a function as `nm` shows it and what its first six arguments are, such "
                       "as get:_,size or "
                       "put:_,block; or a size under 1 MiB, such as new_node:48");
}
