/* The calls that only libmemtick's clients need: opening with a public error, and names. */
#include "api/open.h"

#include "base/memory.h"
#include "names/names.h"
#include "trace/read/observer.h"
#include "trace/read/source.h"

#include <stdlib.h>
#include <string.h>

struct naming {
    struct observer observer;
    struct names *names;
    struct memtick_location location;
    struct memtick_object object;
};

static struct names *names_of(struct observer *observer) {
    return ((struct naming *)observer)->names;
}

static void see_record(struct observer *observer, const struct memtick_record *record) {
    names_record(names_of(observer), record);
}

static void see_event(struct observer *observer, const struct memtick_thread *thread,
                      const struct memtick_event *event) {
    names_event(names_of(observer), thread->number, event);
}

static const char *tell_warning(struct observer *observer, size_t index) {
    return names_warning(names_of(observer), index);
}

static void close_naming(struct observer *observer) {
    names_destroy(names_of(observer));
    free(observer);
}

static struct memtick_reader *hand_over(struct memtick_reader *reader, const struct memtick_options *options,
                                        const struct error *reason, struct memtick_error *error) {
    _Static_assert(sizeof error->text == sizeof reason->text, "one is copied to the other");
    if (!reader && error)
        memcpy(error->text, reason->text, sizeof error->text);
    if (reader && options->flags & MEMTICK_WITH_NAMES) {
        struct naming *naming = allocate(1, sizeof *naming);
        naming->observer = (struct observer){see_record, see_event, tell_warning, close_naming};
        naming->names = names_create(NULL);
        reader_set_observer(reader, &naming->observer);
    }
    return reader;
}

struct memtick_reader *memtick_open(const char *path, const struct memtick_options *options,
                                    struct memtick_error *error) {
    struct error reason = {""};
    struct memtick_options filled;
    bool is_understood = reader_options(options, &filled, &reason);
    return hand_over(is_understood ? reader_open(path, &filled, &reason) : NULL, &filled, &reason, error);
}

struct memtick_reader *memtick_run(char *const *arguments, const struct memtick_options *options,
                                   struct memtick_error *error) {
    struct error reason = {""};
    struct memtick_options filled;
    int exit_code;
    bool is_understood =
        reader_options(options, &filled, &reason) &&
        ((arguments && *arguments) || fail(&reason, "no program is named; give at least one argument"));
    struct run_options run = {
        .arguments = arguments, .is_embedded = true, .exact_time = filled.flags & MEMTICK_WITH_EXACT_TIME};
    return hand_over(is_understood ? reader_run(&run, &filled, &exit_code, &reason) : NULL, &filled, &reason,
                     error);
}

const struct memtick_location *memtick_locate(struct memtick_reader *reader, uint32_t space, uint64_t pc) {
    struct naming *naming = (struct naming *)reader_observer(reader);
    if (!naming)
        return NULL;
    const struct code_name *code =
        names_describe_code(naming->names, names_code_at(naming->names, space, pc));
    naming->location = (struct memtick_location){code->module, code->frames->function, code->frames->file,
                                                 code->frames->line};
    return &naming->location;
}

const struct memtick_object *memtick_identify(struct memtick_reader *reader, uint32_t space,
                                              uint64_t address) {
    struct naming *naming = (struct naming *)reader_observer(reader);
    if (!naming)
        return NULL;
    struct data_place place = names_data_at(naming->names, space, address);
    const char *name = names_describe_object(naming->names, place.object)->name;
    naming->object = (struct memtick_object){place.object, name, place.start, place.size};
    return &naming->object;
}
