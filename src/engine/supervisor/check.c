/* The supervisor's part in TOOL_CHECK: chooses what the checker stands in for, and passes its messages on. */
#include "engine/supervisor/supervisor.h"

#include "abi/replacements.h"
#include "base/memory.h"
#include "engine/supervisor/allocator_table.h"
#include "format/heap_events.h"

#include <fnmatch.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>

struct inspection {
    struct module *module;
    bool has_malloc, is_cxx_library;
    bool has_extensions; /* with which it hands out blocks that stay its own */
};

static enum check_routine routine_named(const char *name) {
    for (enum check_routine routine = ROUTINE_MALLOC; routine < FIRST_STRING_ROUTINE; routine++)
        if (strcmp(name, routine_symbol(routine)) == 0)
            return routine;
    return ROUTINE_NONE;
}

static bool pairs_alike(union allocator_signature one, union allocator_signature other) {
    return one.family == other.family && one.known_size == other.known_size &&
           one.alignment == other.alignment;
}

/* Where several names share an address, the first decides. */
static void replace(struct module *module, uint64_t address, union allocator_signature signature) {
    struct hook *hook =
        add_module_hook(module, (struct hook){address, signature.packed, HOOK_CHECK_ALLOCATOR});
    union allocator_signature first = {hook->argument};
    first.is_ambiguous |= !pairs_alike(first, signature);
    hook->argument = first.packed;
}

/* Forks of jemalloc under a prefix have functions of their own that would meet the checker's blocks. */
static bool is_followed(const struct inspection *inspection, const char *prefix) {
    return inspection->has_malloc && (!*prefix || strcmp(prefix, "tc_") == 0 || strcmp(prefix, "mi_") == 0);
}

static void take_function(const struct allocator_function *function, void *context) {
    const struct inspection *inspection = context;
    union allocator_signature signature = function->signature;
    bool is_operator = !*function->prefix && signature.family != FAMILY_MALLOC;
    signature.routine = *function->prefix ? ROUTINE_NONE : routine_named(function->name) & 0x7f;
    signature.shares_library = inspection->has_extensions;
    signature.is_own = is_operator && !inspection->has_malloc && !inspection->is_cxx_library;
    if (signature.is_own)
        add_module_hook(inspection->module, (struct hook){.kind = HOOK_NOTE_OWN_OPERATORS});
    if (signature.action == ACTION_CHOOSE_HEAP)
        add_module_hook(inspection->module,
                        (struct hook){function->address, signature.packed, HOOK_HEAP_CHOICE});
    else if (is_operator || is_followed(inspection, function->prefix))
        replace(inspection->module, function->address, signature);
    else if (*function->prefix && signature.size && !signature.block)
        add_module_hook(inspection->module, (struct hook){function->address, .kind = HOOK_CHECK_UNFOLLOWED});
}

static void keep_resolver(const struct elf_symbol *symbol, void *context) {
    *(struct elf_symbol *)context =
        ((struct elf_symbol *)context)->is_ifunc ? *(struct elf_symbol *)context : *symbol;
}

static void hook_string_routines(struct module *module) {
    for (enum check_routine routine = FIRST_STRING_ROUTINE; routine < ROUTINE_COUNT; routine++) {
        struct elf_symbol symbol = {0};
        elf_module_find_symbol(module->elf, routine_symbol(routine), keep_resolver, &symbol);
        uint64_t resolver =
            symbol.is_ifunc ? symbol.address : elf_module_resolver_behind(module->elf, symbol.address);
        if (resolver)
            add_module_hook(module, (struct hook){resolver, routine, HOOK_CHECK_RESOLVER});
    }
}

static bool is_chosen_allocator(const struct run *run, const struct module *module) {
    static const char *const always[] = {"libc.so*", "libc.musl*", "libstdc++.so*", "libc++.so*",
                                         "libc++abi.so*"};
    const char *pattern = run->options.check.allocator_soname,
               *soname = elf_module_soname(module->elf) ?: "NONE";
    for (size_t i = 0; pattern && i < COUNT_OF(always); i++)
        if (fnmatch(always[i], soname, 0) == 0)
            return true;
    return !pattern || fnmatch(pattern, soname, 0) == 0;
}

static void note_definition(const struct elf_symbol *symbol, void *is_defined) {
    *(bool *)is_defined |= symbol->address != 0;
}

#define IMPORT_SYMBOL(identifier, symbol) symbol,

void add_check_hooks(struct run *run, struct module *module) {
    static const char *const imports[] = {REPLACEMENT_IMPORTS(IMPORT_SYMBOL)};
    struct elf_module *elf = module->elf;
    bool is_loader = false; /* whose first allocator is its own affair */
    elf_module_find_symbol(elf, "_rtld_global_ro", note_definition, &is_loader);
    if (is_loader || !is_chosen_allocator(run, module))
        return;
    struct inspection inspection = {
        module, public_function(elf, "malloc"), public_function(elf, "_ZSt15get_new_handlerv"),
        public_function(elf, "mallocx") || public_function(elf, "tc_malloc_size") ||
            public_function(elf, "mi_free")};
    visit_allocator_functions(elf, take_function, &inspection);
    if (inspection.has_malloc || public_function(elf, "__libc_start_main"))
        add_module_hook(module, (struct hook){.kind = HOOK_NOTE_C_LIBRARY});
    if (inspection.has_malloc) {
        hook_function(module, "exit", HOOK_CHECK_EXIT, 0);
        hook_string_routines(module);
    }
    for (uint32_t i = 0; i < COUNT_OF(imports); i++)
        hook_function(module, imports[i], HOOK_NOTE_IMPORT, i);
}

/* By way of a copy, which the program cannot change after it has been checked. */
void serve_check(struct run *run, struct connection *connection) {
    const struct check_receiver *receiver = &run->options.check;
    struct check_message message;
    _Static_assert(sizeof message <= MAILBOX_BYTES, "a message must fit");
    memcpy(&message, connection->channel->mailbox.bytes, sizeof message);
    connection->channel->mailbox.check_reply =
        receiver->receive ? receiver->receive(receiver->context, connection->thread, &message) : 0;
}

/* The counterpart of engine/runtime/check/limits.c, for the first process. It inherits these. */
struct layout_choices make_room_for_checker(void) {
    static const __rlimit_resource_t resources[] = {RLIMIT_AS, RLIMIT_DATA};
    struct rlimit limit;
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i],
                      &(struct rlimit){with_allowance(limit.rlim_cur), with_allowance(limit.rlim_max)});
    unsigned persona = (unsigned)personality(UINT32_MAX);
    return (struct layout_choices){
        getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY &&
            setrlimit(RLIMIT_STACK, &(struct rlimit){STACK_LIMIT_DURING_EXEC, limit.rlim_max}) == 0,
        persona != UINT32_MAX && (persona & ADDR_COMPAT_LAYOUT) &&
            personality(persona & ~(unsigned)ADDR_COMPAT_LAYOUT) >= 0};
}
