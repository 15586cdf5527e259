/* ChampSim's input_instr records. An instruction is written once its thread has moved on to the next. */
#include "output/export/exporter.h"

#include "base/arrays.h"
#include "base/memory.h"
#include "output/export/instruction.h"

#include <string.h>

struct input_instr {
    uint64_t ip;
    uint8_t is_branch, branch_taken;
    uint8_t destination_registers[2], source_registers[4];
    uint64_t destination_memory[2], source_memory[4];
};
_Static_assert(sizeof(struct input_instr) == 64, "ChampSim reads it as it is");

struct pending {
    struct input_instr record;
    unsigned reads, writes, limit;
};

struct champsim {
    struct pending *by_thread; /* an stb array */
    struct int_map facts;
};

static void write_pending(struct export *export, struct pending *pending) {
    if (pending->record.ip)
        fwrite_unlocked(&pending->record, sizeof pending->record, 1, export->out);
    memset(pending->record.destination_memory, 0, sizeof pending->record.destination_memory);
    memset(pending->record.source_memory, 0, sizeof pending->record.source_memory);
    pending->reads = pending->writes = 0;
}

static void take_fetch(struct export *export, struct pending *pending, const struct memtick_access *fetch) {
    struct instruction_facts facts =
        instruction_facts(&((struct champsim *)export->state)->facts, export->summary->machine, fetch);
    write_pending(export, pending);
    pending->record.ip = fetch->pc;
    pending->record.is_branch = facts.writes[0] == CHAMPSIM_IP;
    pending->record.branch_taken = (fetch->flags & MEMTICK_TAKEN) != 0;
    memcpy(pending->record.destination_registers, facts.writes, sizeof facts.writes);
    memcpy(pending->record.source_registers, facts.reads, sizeof facts.reads);
    pending->limit = facts.accesses_per_element;
}

static void take_data(struct export *export, struct pending *pending, const struct memtick_access *access) {
    struct input_instr *record = &pending->record;
    bool is_read = access->kind == MEMTICK_READ;
    if ((is_read ? pending->reads == COUNT_OF(record->source_memory)
                 : pending->writes == COUNT_OF(record->destination_memory)) ||
        (pending->limit && pending->reads + pending->writes == pending->limit)) {
        write_pending(export, pending);
        export->extra_records++;
    }
    record->ip = access->pc; /* its fetch may have been before the chosen time */
    if (is_read)
        record->source_memory[pending->reads++] = access->address;
    else
        record->destination_memory[pending->writes++] = access->address;
}

static void take(struct export *export, const struct memtick_item *item) {
    struct champsim *state = export->state;
    if (!item->access_count)
        return;
    extend_to(state->by_thread, item->thread->number);
    for (size_t i = 0; i < item->access_count; i++)
        (item->accesses[i].kind == MEMTICK_FETCH ? take_fetch : take_data)(
            export, &state->by_thread[item->thread->number], &item->accesses[i]);
}

static void finish(struct export *export) {
    struct champsim *state = export->state;
    for (size_t i = 0; i < arrlenu(state->by_thread); i++)
        write_pending(export, &state->by_thread[i]);
    arrfree(state->by_thread);
    int_map_free(&state->facts);
}

const struct exporter champsim_exporter = {MEMTICK_DETAIL_INSTRUCTIONS, sizeof(struct champsim), take,
                                           finish};
