/* The runtime's reading of .eh_frame against libdw's, all over the libraries that this program has loaded. */
#include "unit.h"

#include "engine/runtime/frame_rules.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tally {
    size_t compared, unfollowed, signals, outermost;
};

static void check_slot(Dwarf_Frame *frame, int reg, int8_t slot) {
    Dwarf_Op room[3], *ops;
    size_t count;
    assert_int_equal(dwarf_frame_register(frame, reg, room, &ops, &count), 0);
    if (count == 0)
        assert_true(slot == SLOT_UNSAVED || slot == SLOT_LOST);
    else if (count == 2 && ops[1].atom == DW_OP_plus_uconst)
        assert_int_equal(slot * 8, ops[1].number);
}

static struct frame_bookmark bookmark;

static void check_pc(struct frame_index *index, Dwarf_CFI *cfi, uint64_t bias, uint64_t address,
                     struct tally *tally) {
    struct frame_rule rule = frame_rule_at(index, &bookmark, bias + address);
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0) {
        assert_int_equal(rule.kind, RULE_NONE);
        return;
    }
    bool is_signal;
    Dwarf_Op *ops;
    size_t count;
    dwarf_frame_info(frame, NULL, NULL, &is_signal);
    assert_int_equal(rule.kind == RULE_SIGNAL, is_signal);
    tally->signals += is_signal;
    tally->unfollowed += rule.kind == RULE_NONE;
    tally->outermost += rule.kind == RULE_OUTERMOST;
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    if ((rule.kind == RULE_PLAIN || rule.kind == RULE_GENERAL) && count == 1) {
        assert_int_equal(rule.base, ops[0].number);
        assert_int_equal(rule.offset, ops[0].number2);
        check_slot(frame, DWARF_FP, rule.fp_slot);
        check_slot(frame, DWARF_BP, rule.bp_slot);
        tally->compared++;
    }
    free(frame);
}

static const Elf64_Phdr *segment_of(const struct dl_phdr_info *module, unsigned type, unsigned flags,
                                    uint64_t address) {
    for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
         segment++)
        if (segment->p_type == type && (segment->p_flags & flags) == flags &&
            (!address || address - segment->p_vaddr < segment->p_memsz))
            return segment;
    abort();
}

static int check_module(struct dl_phdr_info *module, size_t size, void *tally) {
    if (!strstr(module->dlpi_name, "/libc.so") && !strstr(module->dlpi_name, "/ld-linux"))
        return 0;
    const uint8_t *base = (const uint8_t *)module->dlpi_addr;
    const uint8_t *header = base + segment_of(module, PT_GNU_EH_FRAME, 0, 0)->p_vaddr;
    const Elf64_Phdr *data = segment_of(module, PT_LOAD, 0, header - base),
                     *code = segment_of(module, PT_LOAD, PF_X, 0);
    struct frame_index given = {.start = base + data->p_vaddr, .end = base + data->p_vaddr + data->p_memsz},
                       built = given;
    assert_true(frame_index_from_header(&given, header));
    const uint8_t *frames = header + 4 + *(const int32_t *)(header + 4);
    struct frame_index_entry *room = calloc(frame_index_build(&built, frames, NULL), sizeof *room);
    assert_int_equal(frame_index_build(&built, frames, room), given.count);

    int fd = open(module->dlpi_name, O_RDONLY);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    for (uint64_t address = code->p_vaddr; address < code->p_vaddr + code->p_memsz; address += 9)
        check_pc(address % 2 ? &given : &built, cfi, module->dlpi_addr, address, tally);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    close(fd);
    free(room);
    return 0;
}

static void rules_agree_with_libdw(void **state) {
    struct tally tally = {0};
    elf_version(EV_CURRENT);
    dl_iterate_phdr(check_module, &tally);
    assert_true(tally.compared > 100000 && tally.signals > 0 && tally.outermost > 0);
    assert_true(tally.unfollowed < tally.compared / 2000); /* setcontext, which changes stacks */
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rules_agree_with_libdw)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
