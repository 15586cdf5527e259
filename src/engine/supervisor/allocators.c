#include "engine/supervisor/allocators.h"

#include "base/memory.h"
#include "engine/supervisor/allocator_table.h"
#include "engine/supervisor/supervisor.h"
#include "format/heap_events.h"

#include <stdlib.h>
#include <string.h>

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

static bool changes_blocks(union allocator_signature signature) {
    return signature.action != ACTION_MEASURE && signature.action != ACTION_RECOGNISE &&
           signature.action != ACTION_SUMMARISE;
}

/* Where several names share an address, the first decides. */
static void hook_allocator(const struct allocator_function *function, void *context) {
    struct module *module = context;
    union allocator_signature signature = function->signature;
    /* libstdc++'s only jump to free, and are spared the cost. */
    bool only_forwards =
        signature.block && signature.family != FAMILY_MALLOC && strstr(module->path, "/libstdc++.so");
    enum hook_kind kind = signature.action == ACTION_CHOOSE_HEAP ? HOOK_HEAP_CHOICE : HOOK_ALLOCATOR;
    if (changes_blocks(signature) && !only_forwards)
        add_module_hook(module, (struct hook){function->address, signature.packed, kind});
}

void hook_allocators(struct run *run, struct module *module) {
    hook_pools(run, module);
    visit_allocator_functions(module->elf, hook_allocator, module);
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
