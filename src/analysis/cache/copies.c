#include "analysis/cache/copies.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <string.h>

struct kept_event keep_event(const struct memtick_event *event, uint64_t **values) {
    enum { READABLE_VALUES = 8 };
    size_t first = arrlenu(*values),
           count = event->value_count > READABLE_VALUES ? event->value_count : READABLE_VALUES;
    memcpy(arraddnptr(*values, count), event->values, count * sizeof **values);
    return (struct kept_event){event->tsc, event->kind, (uint32_t)first, event->value_count};
}

struct memtick_record *record_copy(const struct memtick_record *record) {
    size_t text_size = strlen(record->text) + 1;
    struct memtick_record *copy = allocate(1, sizeof *copy + record->data_size + text_size);
    char *data = (char *)(copy + 1);
    *copy = *record;
    if (record->data)
        copy->data = memcpy(data, record->data, record->data_size);
    copy->text = memcpy(data + record->data_size, record->text, text_size);
    return copy;
}
