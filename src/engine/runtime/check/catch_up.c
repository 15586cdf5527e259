/* Lets the checker start in a process whose libraries are already loaded and relocated. */
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/memory.h"

#include <fcntl.h>
#include <sys/mman.h>

extern const char __executable_start[], _end[]; /* NOLINT: the linker's names for the runtime's own memory */

static uint64_t resolved[STRING_ROUTINE_COUNT]; /* the C library's own choice for each routine */

const char *check_refuse_attaching(void) {
    if (process.has_native_threads)
        return "the heap cannot be checked once other threads are running; rewrite the program instead";
    if (!reserve_pages(RESERVATION_START, SHADOW_END - RESERVATION_START, MAP_FIXED_NOREPLACE) ||
        SYSCALL(munmap, RESERVATION_START, SHADOW_END - RESERVATION_START))
        return "`check` cannot reserve its address space; it needs `ulimit -v unlimited` and a limited stack";
    return NULL;
}

/* Earlier blocks stay the C library's, and what they point to is reachable. */
void check_adopt_mapping(const struct mapping *mapping) {
    const char *name = (const char *)mapping->path;
    if (texts_equal(name, "[stack]"))
        checker.first_stack = mapping->start + mapping->size - PAGE;
    else if (mapping->protection & PROT_WRITE)
        note_program_mapping(mapping->start, mapping->size, MAPPING_PLAIN);
    note_program_mapping((uint64_t)__executable_start, (uint64_t)(_end - __executable_start), 0);
    checker.has_earlier_blocks |= texts_equal(name, "[heap]");
}

static void ask_resolvers(const struct module *module) {
    for (const struct hook *hook = module->hooks; hook < module->hooks + module->hook_count; hook++)
        if (hook->kind == HOOK_CHECK_RESOLVER)
            resolved[hook->argument - FIRST_STRING_ROUTINE] =
                ((uint64_t(*)(void))(module->bias + hook->address))();
}

/* Several routines may be one function, so the slot's symbol decides. Without one, only a routine that allows
 * overlaps can stand in for memcpy and memmove. */
static uint64_t replacement_for(uint64_t address, const char *symbol) {
    enum check_routine found = ROUTINE_NONE;
    for (enum check_routine each = FIRST_STRING_ROUTINE; address && each < ROUTINE_COUNT; each++) {
        if (resolved[each - FIRST_STRING_ROUTINE] != address ||
            (found && texts_equal(symbol, routine_symbol(found))))
            continue;
        if (!found || each == ROUTINE_memmove || each == ROUTINE___memmove_chk ||
            texts_equal(symbol, routine_symbol(each)))
            found = each;
    }
    return found ? replacement_address(checker.replacements->routines[found - FIRST_STRING_ROUTINE]) : 0;
}

/* The loader may or may not have added the bias to a dynamic entry. */
static uint64_t dynamic_address(const struct module *module, uint64_t value) {
    return value < module->span.start ? value + module->bias : value;
}

/* Through /proc, since most slots have been made read-only. */
static void redirect_slots(const struct module *module, const uint64_t *dynamic, uint64_t table,
                           uint64_t size, long memory) {
    Elf64_Rela entry;
    table = dynamic_address(module, table);
    for (uint64_t at = 0; at < size && read_program(&entry, table + at, sizeof entry); at += sizeof entry) {
        uint64_t slot = module->bias + entry.r_offset, value = 0;
        Elf64_Sym symbol = {0};
        char name[32];
        if (ELF64_R_TYPE(entry.r_info) == RELATIVE_RELOCATION || !read_word(slot, &value) ||
            !replacement_for(value, ""))
            continue;
        read_program(&symbol,
                     dynamic_address(module, dynamic[DT_SYMTAB]) + ELF64_R_SYM(entry.r_info) * sizeof symbol,
                     sizeof symbol);
        bool is_named =
            read_text(name, dynamic_address(module, dynamic[DT_STRTAB]) + symbol.st_name, sizeof name);
        value = replacement_for(value, is_named ? name : "");
        SYSCALL(pwrite64, memory, &value, sizeof value, slot);
    }
}

static void redirect_module(const struct module *module, long memory) {
    uint64_t values[DT_JMPREL + 1] = {0};
    Elf64_Dyn entry;
    for (uint64_t at = module->dynamic;
         at && read_program(&entry, at, sizeof entry) && entry.d_tag != DT_NULL; at += sizeof entry)
        if ((uint64_t)entry.d_tag < COUNT_OF(values))
            values[entry.d_tag] = entry.d_un.d_val;
    redirect_slots(module, values, values[DT_RELA], values[DT_RELASZ], memory);
    redirect_slots(module, values, values[DT_JMPREL], values[DT_PLTRELSZ], memory);
}

void check_catch_up(void) {
    long memory = SYSCALL(openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
    for (const struct module *module = modules; module; module = module->next)
        ask_resolvers(module);
    for (const struct module *module = modules; module; module = module->next)
        redirect_module(module, memory);
    SYSCALL(close, memory);
}
