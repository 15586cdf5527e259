/* Runs a strand while the code side is lent: see lent_code.h. Built for AVX2 alone. */
#include "cachesim/code_side.h"

#include "cachesim/shortcut.h"

#include <string.h>

static void spell_out(struct core *core, request what, uint32_t site) {
    struct machine *machine = core->machine;
    uint64_t address = request_address(what), end = address + request_size(what);
    for (uint64_t next; address < end && address <= REQUEST_ADDRESS_MASK; address = next) {
        next = (address | 63) + 1;
        struct spelt_fetch spelt = {request_make(REQUEST_FETCH, address, (uint32_t)((next < end ? next : end) - address)),
                                    real_line(machine, core, core->space, core->first_line + address / 64), site};
        note_user(machine, core, address);
        *machine->next_note = SPELT_OUT;
        memcpy(machine->next_note + 1, &spelt, sizeof spelt);
        machine->next_note += 1 + SPELT_NOTES;
    }
    make_room_for_notes(machine);
}

size_t step_around_fetches(struct machine *machine, struct core *core, const struct strand *strand, size_t due,
                           size_t count) {
    (void)due; /* there is no other core to wait for */
    for (size_t i = 0; i < count; i++) {
        request what = strand->requests[i];
        if (request_kind(what) == REQUEST_FETCH) {
            spell_out(core, what, request_site(what, strand->sites + i));
        } else if (!take_shortcut(core, 6, what, ++machine->clock)) {
            uint32_t site = request_site(what, strand->sites + i);
            note_position(machine);
            if (!take_express(core, what, site, machine->clock))
                visit_avx2(core, what, site);
        }
    }
    note_position(machine);
    return count;
}
