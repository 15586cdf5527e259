#include "analysis/heap/feed.h"

#include "analysis/heap/accesses.h"
#include "base/memory.h"

#include <string.h>

static void note_run(struct heap_model *model, const struct memtick_record *record) {
    if (record->kind == MEMTICK_SPACE_START && !model->pid)
        model->pid = record->pid;
    if (record->kind == MEMTICK_MODULE_LOAD && !model->program && record->text[0] != '[')
        model->program = format_text("%s", record->text);
    if (record->kind != MEMTICK_RUN || model->command || !record->data_size)
        return;
    model->command = memcpy(allocate(record->data_size, 1), record->data, record->data_size - 1);
    for (size_t i = 0; i + 1 < record->data_size; i++)
        if (!model->command[i])
            model->command[i] = ' ';
}

void heap_feed(struct heap_model *model, const struct memtick_item *item) {
    if (item->batch && model->accesses)
        accesses_add(model, item->batch);
    if (item->event) {
        names_event(model->names, item->thread->number, item->event);
    } else if (item->record) {
        note_run(model, item->record);
        names_record(model->names, item->record);
    }
}

void heap_feed_end(struct heap_model *model) {
    names_end_spaces(model->names);
    heap_model_finish(model);
}
