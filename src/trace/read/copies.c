#include "trace/read/copies.h"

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
    const char *text = record->text ?: "";
    size_t text_size = strlen(text) + 1;
    struct memtick_record *copy = allocate(1, sizeof *copy + record->data_size + 1 + text_size);
    char *data = (char *)(copy + 1);
    *copy = *record;
    copy->data = record->data_size ? memcpy(data, record->data, record->data_size) : NULL;
    copy->text = memcpy(data + record->data_size + 1, text, text_size);
    return copy;
}
