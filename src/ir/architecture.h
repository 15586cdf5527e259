/* What every build knows of each instruction set, so that it can read that machine's traces. */
#pragma once

#include "ir/instruction.h"
#include "ir/system_calls.h"
#include "memtick/batches.h"

enum { PLT_PREFIX_SIZE = 12 };

struct architecture {
    const char *name;
    uint16_t elf_machine;
    uint8_t general_registers, stack_pointer, frame_pointer;
    uint8_t dwarf_stack_pointer, dwarf_frame_pointer; /* as DWARF numbers them */
    uint8_t results[3];                               /* the registers in which a function returns values */

    uint32_t relative_relocation, resolver_relocation, plt_relocation; /* their types in ELF */
    const char *loader;                                                /* the path that the ABI gives ld.so */
    /* By number, each followed by a space. An unused number has "-". */
    const char *system_calls;
    /* The thread pointer that a system call sets, given its number and arguments; or 0. */
    uint64_t (*thread_pointer_from)(const uint64_t *call);

    /* Its `special` says if the bytes are no instruction. */
    void (*decode)(const uint8_t *bytes, size_t available, uint64_t pc, struct instruction *instruction);

    /* If a PLT entry starts here, the address of the slot that it jumps through; else 0. */
    uint64_t (*plt_slot)(const uint8_t bytes[PLT_PREFIX_SIZE], uint64_t pc);
    /* These two are asked of every instruction in a run, and so do without decoding. The first is about a
     * hint that the thread is spinning. The second is about an access that is a push, a pop, a return address
     * or a jump through a table of the dynamic linker. */
    bool (*is_pause)(const struct memtick_instruction *instruction);
    bool (*is_linkage)(const struct memtick_instruction *instruction, const struct memtick_site *site);
};

/* For a machine that this release does not know, one whose instructions and system calls are all unknown. */
const struct architecture *architecture_of(unsigned elf_machine);

enum system_call system_call_of(const struct architecture *architecture, uint64_t number);
const char *system_call_name(const struct architecture *architecture, uint64_t number); /* or NULL */
