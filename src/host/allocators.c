#include "host/allocators.h"

#include "abi/heap_events.h"
#include "base/memory.h"
#include "host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Functions with one signature; their names are separated by spaces. */
struct kin {
    union allocator_signature signature;
    const char *names;
};

static const struct kin c_functions[] = {
    {{.size = 1}, "malloc valloc pvalloc mallocx"},
    {{.size = 2}, "memalign aligned_alloc"},
    {{.size = 1, .count = 2}, "calloc"},
    {{.size = 3, .stores_result = 1}, "posix_memalign"},
    {{.block = 1, .size = 2}, "realloc rallocx"},
    {{.block = 1, .size = 2, .count = 3}, "reallocarray"},
    {{.block = 1}, "free cfree free_sized free_aligned_sized dallocx sdallocx"},
    {.names = NULL},
};

static const struct kin new_operators[] = {
    {{.size = 1, .family = FAMILY_NEW},
     "_Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t"},
    {{.size = 1, .family = FAMILY_NEW_ARRAY},
     "_Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t"},
    {.names = NULL},
};

static const struct kin delete_operators[] = {
    {{.block = 1, .family = FAMILY_NEW},
     "_ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t "
     "_ZdlPvSt11align_val_tRKSt9nothrow_t"},
    {{.block = 1, .family = FAMILY_NEW_ARRAY},
     "_ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t _ZdaPvSt11align_val_t _ZdaPvmSt11align_val_t "
     "_ZdaPvSt11align_val_tRKSt9nothrow_t"},
    {.names = NULL},
};

/* What tcmalloc and mimalloc have besides the C functions, without their prefixes. */
static const struct kin own_functions[] = {
    {{.size = 1},
     "malloc_skip_new_handler malloc_small zalloc zalloc_small malloc_aligned malloc_aligned_at "
     "zalloc_aligned zalloc_aligned_at new new_nothrow new_aligned new_aligned_nothrow"},
    {{.size = 1, .count = 2}, "mallocn calloc_aligned calloc_aligned_at new_n"},
    {{.size = SIZE_OF_TEXT}, "strdup strndup heap_strdup heap_strndup"},
    {{.block = 1, .size = 2},
     "reallocf rezalloc expand realloc_aligned realloc_aligned_at rezalloc_aligned rezalloc_aligned_at "
     "new_realloc"},
    {{.block = 1, .size = 2, .count = 3},
     "reallocn recalloc recalloc_aligned recalloc_aligned_at new_reallocn"},
    {{.block = 1}, "free_size free_aligned free_size_aligned"},
    {{.size = 2},
     "heap_malloc heap_malloc_small heap_zalloc heap_malloc_aligned heap_malloc_aligned_at "
     "heap_zalloc_aligned heap_zalloc_aligned_at heap_alloc_new"},
    {{.size = 2, .count = 3},
     "heap_calloc heap_mallocn heap_calloc_aligned heap_calloc_aligned_at heap_alloc_new_n"},
    {{.block = 2, .size = 3},
     "heap_realloc heap_reallocf heap_rezalloc heap_realloc_aligned heap_realloc_aligned_at "
     "heap_rezalloc_aligned heap_rezalloc_aligned_at"},
    {{.block = 2, .size = 3, .count = 4},
     "heap_reallocn heap_recalloc heap_recalloc_aligned heap_recalloc_aligned_at"},
    {.names = NULL},
};

static void hook_kin(struct module *module, const char *prefix, const struct kin *kin) {
    for (; kin->names; kin++) {
        for (const char *next = kin->names; *next; next += strspn(next, " ")) {
            char name[128];
            int length = (int)strcspn(next, " ");
            snprintf(name, sizeof name, "%s%.*s", prefix, length, next);
            hook_function(module, name, HOOK_ALLOCATOR, kin->signature.packed);
            next += length;
        }
    }
}

static void note_presence(const struct elf_symbol *symbol, void *is_present) {
    *(bool *)is_present |= symbol->is_function;
}

static bool defines(struct elf_module *module, const char *name) {
    bool is_present = false;
    elf_module_find_symbol(module, name, note_presence, &is_present);
    return is_present;
}

static void hook_pools(struct run *run, struct module *module) {
    const char **pools = run->options.pools;
    for (size_t i = 0; pools && pools[i]; i++) {
        union allocator_signature signature;
        struct error error;
        char *name = format_text("%.*s", (int)strcspn(pools[i], ":"), pools[i]);
        if (parse_pool(pools[i], &signature, &error))
            run->pool_seen[i] |= hook_function(module, name, HOOK_ALLOCATOR, signature.packed);
        free(name);
    }
}

void report_unmatched_pools(struct run *run) {
    const char **pools = run->options.pools;
    for (size_t i = 0; pools && pools[i]; i++)
        if (!run->pool_seen[i])
            notify(run,
                   "no module has the function of --pool=%s; give its name as `nm` shows it, and do not "
                   "strip or inline it",
                   pools[i]);
}

/* Where several names share an address, the first decides. */
void hook_allocators(struct run *run, struct module *module) {
    /* A second name tells the allocator from a program's own function that happens to have the prefix. */
    static const struct {
        const char *prefix, *witness;
    } libraries[] = {
        {"je_", "je_mallocx"}, {"_rjem_", "_rjem_malloc"}, {"tc_", "tc_malloc_size"}, {"mi_", "mi_free"}};
    hook_pools(run, module);
    hook_kin(module, "", c_functions);
    hook_kin(module, "", new_operators);
    if (!strstr(module->path,
                "/libstdc++.so")) /* whose operators only jump to free, and are spared the cost */
        hook_kin(module, "", delete_operators);
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (defines(module->elf, libraries[i].witness)) {
            hook_kin(module, libraries[i].prefix, c_functions);
            hook_kin(module, libraries[i].prefix, own_functions);
        }
    }
    if (hook_function(module, "_IO_fwrite", HOOK_STDIO, 0)) /* glibc's */
        hook_function(module, "fwrite_unlocked", HOOK_STDIO, 0);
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
