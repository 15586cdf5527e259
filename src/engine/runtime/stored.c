/* Finds entries in a module's image, and readies each unit for its first run in this process. */
#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"

#include <sys/mman.h>

enum { FILL_SIZE = 16 * PAGE };

_Static_assert(sizeof(struct unit_data) * IMAGE_DATA_RATIO == UNIT_ALIGNMENT,
               "data is scanned in these steps");

/* By position, since the header cannot be trusted until it has been checked. */
static struct unit_data *data_at(const struct arena *arena, uint64_t offset) {
    return (struct unit_data *)((uint64_t)arena->file - (arena->layout.capacity - offset) / IMAGE_DATA_RATIO);
}

void reset_links(const struct unit_header *unit) {
    uint64_t *links = data_of(unit)->links;
    for (uint32_t i = 0; i < unit->target_count; i++)
        __atomic_store_n(&links[i], (uint64_t)unit_part(unit, unit->resolvers + i * RESOLVER_SIZE),
                         __ATOMIC_RELAXED);
}

void number_entries(struct thread *thread, const struct unit_header *unit, struct binding binding) {
    if (!(unit->mode & MODE_LOGGING))
        return;
    binding.first_entry = process.bound_entries;
    process.bound_entries += unit->entry_count;
    data_of(unit)->first_entry_twice = 2 * binding.first_entry;
    send_binding(thread, binding);
}

/* Units lie in the order in which some run first needed them. While this one keeps to that order, their data
 * gets its pages in batches. */
static void fill_ahead(struct arena *arena, uint64_t data) {
    if (arena->filled && data - arena->filled >= FILL_SIZE / 2)
        return;
    uint64_t start = arena->filled ? arena->filled : page_down(data);
    arena->filled = lesser(start + FILL_SIZE, page_up((uint64_t)data_at(arena, arena->size)));
    if (arena->filled > start + PAGE)
        SYSCALL(madvise, start, arena->filled - start, MADV_POPULATE_WRITE);
}

static bool bind(struct thread *thread, const struct module *module, struct arena *arena,
                 const struct unit_header *unit) {
    uint32_t offset = (uint32_t)((const uint8_t *)unit - arena->file);
    struct unit_data *data = data_at(arena, offset);
    fill_ahead(arena, (uint64_t)data);
    /* Read by a write, or a fresh page would fault once for each. */
    touch_for_writing(&data->state);
    if (data->state == UNIT_BOUND)
        return true;
    if (!unit_is_usable(unit) || data != data_of(unit))
        return false;
    reset_links(unit);
    number_entries(thread, unit,
                   (struct binding){.image = arena->image, .unit = offset, .bias = module->bias});
    data->state = UNIT_BOUND;
    return true;
}

enum translate_reply find_stored_entry(struct thread *thread, struct module *module,
                                       const struct unit_entry **entry) {
    struct arena *arena = &module->arenas[thread->logging ? 0 : 1];
    uint64_t address = thread->pc - module->bias;
    if (!arena->is_open || module->is_altered)
        return REPLY_NOT_STORED;
    *entry = image_find(arena->file, arena->size, &arena->layout, address, thread->stepwise);
    if (*entry && bind(thread, module, arena, unit_of_entry(*entry)))
        return REPLY_TRANSLATED;
    struct translate_request *request = &thread->channel->mailbox.translate;
    *request = (struct translate_request){.image = arena->image, .stepwise = thread->stepwise, .pc = address};
    if (!ask_supervisor(thread, REQUEST_TRANSLATE))
        return REPLY_NOT_STORED;
    if (request->reply != REPLY_TRANSLATED)
        return request->reply;
    arena->size = request->image_size;
    *entry = (const struct unit_entry *)(arena->file + request->entry);
    return bind(thread, module, arena, unit_of_entry(*entry)) ? REPLY_TRANSLATED : REPLY_NOT_STORED;
}

const struct unit_header *stored_unit_at(uint64_t address) {
    for (const struct module *module = modules; module; module = module->next) {
        for (const struct arena *arena = module->arenas; arena < module->arenas + IMAGE_ARENAS; arena++) {
            uint64_t offset = address - (uint64_t)arena->file;
            if (!arena->is_open || offset >= arena->size)
                continue;
            for (offset -= offset % UNIT_ALIGNMENT; offset; offset -= UNIT_ALIGNMENT)
                if (data_at(arena, offset)->state == UNIT_BOUND)
                    return (const struct unit_header *)(arena->file + offset);
        }
    }
    return NULL;
}
