/* The host's part in TOOL_CHECK: chooses what the checker stands in for, and passes its messages on. */
#include "host/host.h"

#include "abi/stand_ins.h"
#include "base/memory.h"

#include <string.h>

struct definition {
    uint64_t address;
    bool is_ifunc;
};

static void keep_definition(const struct elf_symbol *symbol, void *context) {
    struct definition *definition = context;
    if (!definition->is_ifunc)
        *definition = (struct definition){symbol->address, symbol->is_ifunc};
}

static struct definition definition_of(const struct module *module, const char *name) {
    struct definition definition = {0};
    elf_module_find_symbol(module->elf, name, keep_definition, &definition);
    return definition;
}

static uint64_t address_of(const struct module *module, enum check_routine routine) {
    return definition_of(module, routine_symbol(routine)).address;
}

static void hook_routine(struct module *module, const char *name, enum check_routine routine,
                         bool has_extensions) {
    bool takes_block = routine == ROUTINE_FREE || routine == ROUTINE_REALLOC ||
                       routine == ROUTINE_REALLOCARRAY || routine == ROUTINE_USABLE_SIZE ||
                       routine >= ROUTINE_DELETE;
    hook_function(module, name, takes_block && has_extensions ? HOOK_CHECK_SHARED_FREE : HOOK_CHECK_ALLOCATOR,
                  routine);
}

/* jemalloc, tcmalloc and mimalloc have more ways to allocate, whose blocks stay theirs, and more ways to
 * free, which must not meet ours. Returns whether the module is one of them. */
static bool hook_extensions(struct module *module) {
    static const struct {
        const char *name;
        enum check_routine routine;
    } extensions[] = {
        {"dallocx", ROUTINE_FREE},
        {"sdallocx", ROUTINE_FREE},
        {"rallocx", ROUTINE_REALLOC},
        {"sallocx", ROUTINE_USABLE_SIZE},
        {"xallocx", ROUTINE_USABLE_SIZE},
        {"tc_free", ROUTINE_FREE},
        {"tc_free_sized", ROUTINE_FREE},
        {"tc_malloc_size", ROUTINE_USABLE_SIZE},
        {"mi_free", ROUTINE_FREE},
        {"mi_realloc", ROUTINE_REALLOC},
        {"mi_usable_size", ROUTINE_USABLE_SIZE},
    };
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        found |= hook_function(module, extensions[i].name, HOOK_CHECK_SHARED_FREE, extensions[i].routine);
    return found;
}

/* An allocator's or a C++ library's own operators are replaced. A program's are left to do what they do. */
static void hook_operators(struct module *module, bool has_malloc, bool has_extensions) {
    bool is_library = has_malloc || definition_of(module, "_ZSt15get_new_handlerv").address;
    for (enum check_routine routine = ROUTINE_NEW; routine < FIRST_STRING_ROUTINE; routine++) {
        if (is_library)
            hook_routine(module, routine_symbol(routine), routine, has_extensions);
        else if (address_of(module, routine))
            add_module_hook(module, (struct hook){.kind = HOOK_NOTE_OWN_OPERATORS});
    }
    uint64_t single = address_of(module, ROUTINE_DELETE), sized = address_of(module, ROUTINE_DELETE_SIZED);
    if (is_library && single &&
        (single == address_of(module, ROUTINE_FREE) || single == address_of(module, ROUTINE_DELETE_ARRAY) ||
         (sized && sized == address_of(module, ROUTINE_DELETE_ARRAY_SIZED)) ||
         address_of(module, ROUTINE_NEW) == address_of(module, ROUTINE_NEW_ARRAY)))
        add_module_hook(module, (struct hook){.kind = HOOK_NOTE_ALIASED_FREES});
}

#define IMPORT_SYMBOL(identifier, symbol) symbol,

void add_check_hooks(struct module *module) {
    static const char *const imports[] = {STAND_IN_IMPORTS(IMPORT_SYMBOL)};
    if (definition_of(module, "_rtld_global_ro").address) /* ld.so, whose first allocator is its own affair */
        return;
    bool has_malloc = address_of(module, ROUTINE_MALLOC),
         has_extensions = has_malloc && hook_extensions(module);
    for (enum check_routine routine = ROUTINE_MALLOC; has_malloc && routine < ROUTINE_NEW; routine++)
        hook_routine(module, routine_symbol(routine), routine, has_extensions);
    hook_operators(module, has_malloc, has_extensions);
    if (has_malloc)
        hook_function(module, "exit", HOOK_CHECK_EXIT, 0);
    for (enum check_routine routine = FIRST_STRING_ROUTINE; has_malloc && routine < ROUTINE_COUNT;
         routine++) {
        struct definition resolver = definition_of(module, routine_symbol(routine));
        if (resolver.is_ifunc)
            add_module_hook(module, (struct hook){resolver.address, HOOK_CHECK_RESOLVER, routine});
    }
    for (uint32_t i = 0; i < COUNT_OF(imports); i++)
        hook_function(module, imports[i], HOOK_NOTE_IMPORT, i);
}

/* By way of a copy, which the program cannot change after it has been checked. */
void serve_check(struct run *run, struct link *link) {
    const struct check_receiver *receiver = &run->options.check;
    struct check_message message;
    _Static_assert(sizeof message <= MAILBOX_BYTES, "a message must fit");
    memcpy(&message, link->channel->mailbox.bytes, sizeof message);
    link->channel->mailbox.check_reply =
        receiver->receive ? receiver->receive(receiver->context, link->thread, &message) : 0;
}
