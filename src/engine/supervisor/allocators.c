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
