/* Decides, once for each module, whether it is logged and which of its functions the runtime steps in at. */
#include "engine/supervisor/allocators.h"
#include "engine/supervisor/carried.h"
#include "engine/supervisor/supervisor.h"

#include <fnmatch.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

struct search {
    struct module *module;
    struct hook hook;
    bool found;
};

struct hook *add_module_hook(struct module *module, struct hook hook) {
    size_t place = 0;
    for (; place < arrlenu(module->hooks) && module->hooks[place].address <= hook.address; place++)
        if (module->hooks[place].address == hook.address && module->hooks[place].kind == hook.kind)
            return &module->hooks[place]; /* another name for the same function */
    arrput(module->hooks, hook);
    memmove(&module->hooks[place + 1], &module->hooks[place],
            (arrlenu(module->hooks) - 1 - place) * sizeof *module->hooks);
    module->hooks[place] = hook;
    return &module->hooks[place];
}

static void add_hook(const struct elf_symbol *symbol, void *context) {
    struct search *search = context;
    if (!symbol->is_function || symbol->is_ifunc)
        return;
    search->found = true;
    search->hook.address = symbol->address;
    add_module_hook(search->module, search->hook);
}

bool hook_function(struct module *module, const char *name, enum hook_kind kind, uint64_t argument) {
    struct search search = {module, {.kind = kind, .argument = argument}, false};
    elf_module_find_symbol(module->elf, name, add_hook, &search);
    return search.found;
}

static bool hook_window(struct module *module, const char *name) {
    struct search search = {module, {.kind = HOOK_WINDOW}, false};
    elf_module_find_source_name(module->elf, name, add_hook, &search);
    return search.found;
}

static bool matches(const char *pattern, const char *path) {
    const char *slash = strrchr(path, '/');
    const char *name = slash && !strchr(pattern, '/') ? slash + 1 : path;
    /* A library's name, as programs know it, lacks the version of the file that it leads to. */
    size_t length = strlen(pattern);
    return fnmatch(pattern, name, 0) == 0 || (strncmp(pattern, name, length) == 0 && name[length] == '.');
}

void inspect_module(struct run *run, struct module *module) {
    const struct window_options *window = &run->options.window;
    if (module->is_inspected)
        return;
    module->is_inspected = true;
    if (window->only_in || run->options.pools || elf_module_is_static(module->elf))
        use_debug_symbols(module);
    module->is_chosen =
        !window->modules || (run->attachment && read_rewritten(module, &(struct rewritten){0}));
    for (size_t i = 0; window->modules && window->modules[i]; i++)
        if (matches(window->modules[i], module->path))
            module->is_chosen = run->pattern_seen[i] = true;
    for (size_t i = 0; window->only_in && window->only_in[i]; i++)
        run->function_seen[i] |= hook_window(module, window->only_in[i]);
    supervisor_tools[run->options.tool].add_hooks(run, module);
    if (arrlenu(module->hooks) > MODULE_HOOK_LIMIT) {
        notify(run, "%s has over %d functions to step in at, and the rest are passed over; name fewer",
               module->path, MODULE_HOOK_LIMIT);
        arrsetlen(module->hooks, MODULE_HOOK_LIMIT);
    }
}

void report_unmatched(struct run *run) {
    const struct window_options *window = &run->options.window;
    report_unmatched_pools(run);
    for (size_t i = 0; window->modules && window->modules[i]; i++)
        if (!run->pattern_seen[i])
            notify(run, "no module matched %s; `memtick info` lists those that were loaded",
                   window->modules[i]);
    for (size_t i = 0; window->only_in && window->only_in[i]; i++)
        if (!run->function_seen[i])
            notify(
                run,
                "no module has a function %s; name it without its parameters, and do not strip or inline it",
                window->only_in[i]);
}
