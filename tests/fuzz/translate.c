/* Any bytes, in any mode, are refused or become a unit with an entry for the pc, whose descriptor the
 * reader of traces accepts. */
#include "engine/translate/translate.h"
#include "abi/session.h"
#include "format/container.h"
#include "format/descriptor.h"

#include <stdlib.h>

static void require(bool holds) {
    if (!holds)
        abort();
}

static void check_descriptor(const struct unit_header *unit) {
    struct descriptor_scanner scanner = {
        scanner_over(unit_part(unit, unit->descriptor), unit->descriptor_size), .version = TRACE_VERSION};
    struct descriptor_edge edge;
    scanner.block_count = (uint32_t)scan_uleb(&scanner.in);
    require(scan_uleb(&scanner.in) == unit->entry_count);
    for (uint32_t i = 0; i < unit->entry_count; i++) {
        scan_edge(&scanner, &edge);
        require(edge.target != 0);
    }
    for (uint64_t i = 0; i < scanner.block_count; i++) {
        struct operation operation = {0};
        scan_sleb(&scanner.in);
        while (!scanner.in.has_failed && operation.code != OP_LAST_EXIT) {
            scan_operation(&scanner, &operation);
            if (operation.code == OP_EXIT || operation.code == OP_LAST_EXIT)
                scan_edge(&scanner, &edge);
        }
    }
    require(!scanner.in.has_failed && !scan_remaining(&scanner.in));
}

static void check_unit(const struct unit_header *unit, uint64_t pc) {
    const struct unit_entry *entries = unit_part(unit, unit->entries);
    const struct unit_site *sites = unit_part(unit, unit->sites);
    bool has_entry = false;
    for (uint32_t i = 0; i < unit->entry_count; i++) {
        require(unit_of_entry(&entries[i]) == unit && entries[i].block < unit->resolvers);
        has_entry |= (uint64_t)(unit->origin + entries[i].pc) == pc;
    }
    for (uint32_t i = 1; i < unit->site_count; i++)
        require(sites[i - 1].code <= sites[i].code);
    require(has_entry && unit->size <= MAILBOX_BYTES && unit->source_size <= ANONYMOUS_WINDOW);
    if (unit->mode & MODE_LOGGING)
        check_descriptor(unit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint32_t modes[] = {
        0,
        MODE_QUIET,
        MODE_QUIET | MODE_COUNTED,
        MODE_SHADOW,
        MODE_SHADOW | MODE_DEFINEDNESS,
        MODE_LOGGING,
        MODE_LOGGING | MODE_EXACT_TIME,
        MODE_LOGGING | MODE_REFERENCE,
        MODE_LOGGING | MODE_EXACT_TIME | MODE_COUNTED | MODE_SYNC_STACK,
    };
    const uint64_t pc = 0x7f0000001000;
    if (size < 2 || size > ANONYMOUS_WINDOW)
        return 0;
    uint32_t mode =
        modes[data[0] % (sizeof modes / sizeof *modes)] | MODE_ANONYMOUS | (data[0] & 8 ? MODE_CHECKED : 0);
    struct source source = {pc, mode, {pc, pc + size - 1}, .bytes = data + 1, .available = size - 1};
    struct translation translation;
    if (translate(&source, &translation) == TRANSLATED)
        check_unit(translation.unit, pc);
    translation_free(&translation);
    return 0;
}
