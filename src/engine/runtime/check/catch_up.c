/* Lets the checker start in a process whose libraries are already loaded and relocated. */
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/memory.h"

#include <fcntl.h>
#include <sys/mman.h>

extern const char __executable_start[], _end[]; /* NOLINT: the linker's names for the runtime's own memory */

static uint64_t resolved[STRING_ROUTINE_COUNT]; /* the C library's own choice for each routine */

bool check_has_room(void) {
    return reserve_pages(RESERVATION_START, SHADOW_END - RESERVATION_START, MAP_FIXED_NOREPLACE) &&
           !SYSCALL(munmap, RESERVATION_START, SHADOW_END - RESERVATION_START);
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

/* memcpy and memmove may be one function, so only the one that allows overlaps can stand in for it. */
static uint64_t replacement_for(uint64_t address) {
    unsigned found = ROUTINE_memmove - FIRST_STRING_ROUTINE;
    if (resolved[ROUTINE___memmove_chk - FIRST_STRING_ROUTINE] == address)
        found = ROUTINE___memmove_chk - FIRST_STRING_ROUTINE;
    for (unsigned i = 0; i < STRING_ROUTINE_COUNT && resolved[found] != address; i++)
        found = i;
    return address && resolved[found] == address ? replacement_address(checker.replacements->routines[found])
                                                 : 0;
}

/* Through /proc, since most slots have been made read-only. */
static void redirect_slots(const struct module *module, uint64_t table, uint64_t size, long memory) {
    table += table < module->span.start ? module->bias : 0; /* unless the loader has added it */
    Elf64_Rela entry;
    for (uint64_t at = 0; at < size && read_program(&entry, table + at, sizeof entry); at += sizeof entry) {
        uint64_t slot = module->bias + entry.r_offset, value = 0;
        if (ELF64_R_TYPE(entry.r_info) != R_X86_64_RELATIVE && read_word(slot, &value) &&
            (value = replacement_for(value)))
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
    redirect_slots(module, values[DT_RELA], values[DT_RELASZ], memory);
    redirect_slots(module, values[DT_JMPREL], values[DT_PLTRELSZ], memory);
}

void check_catch_up(void) {
    long memory = SYSCALL(openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
    for (const struct module *module = modules; module; module = module->next)
        ask_resolvers(module);
    for (const struct module *module = modules; module; module = module->next)
        redirect_module(module, memory);
    SYSCALL(close, memory);
}
