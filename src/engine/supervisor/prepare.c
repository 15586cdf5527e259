#include "engine/supervisor/prepare.h"

#include "base/memory.h"
#include "base/sort.h"
#include "base/threads.h"
#include "elf/libraries.h"
#include "engine/supervisor/modules.h"
#include "engine/supervisor/program.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stb_ds.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { BATCH = 64 };

struct preparation {
    struct modules modules;
    uint32_t mode;
    void (*progress)(const char *module, uint64_t done, uint64_t total);
    uint64_t done, total; /* bytes of code */
    bool leaves_room;     /* it stops before the image is full, for the code that runs meet */
};

/* One pass over a module: its workers share out the addresses, and gather those that the new units lead to.
 */
struct round {
    const struct preparation *preparation;
    const struct module *module;
    struct image *image;
    const uint64_t *addresses;
    size_t count;
    bool shows_progress;
    atomic_size_t next;
    atomic_bool failed;
};

struct worker {
    pthread_t thread;
    struct round *round;
    bool is_caller;
    uint64_t *targets, blocks;
    struct error error;
};

struct preparation *prepare_open(const struct run_options *options, struct error *error) {
    struct preparation *preparation = allocate(1, sizeof *preparation);
    preparation->mode = main_mode(options);
    if (modules_open(&preparation->modules, error))
        return preparation;
    free(preparation);
    return NULL;
}

void prepare_close(struct preparation *preparation) {
    preparation->modules.store_grew = true;
    modules_close(&preparation->modules);
    free(preparation);
}

static bool add_file(struct preparation *preparation, const char *path, struct error *error) {
    char *real_path = realpath(path, NULL);
    int fd = real_path ? open(real_path, O_RDONLY | O_CLOEXEC) : -1;
    bool added = fd >= 0 ? module_from_file(&preparation->modules, fd, real_path, error) >= 0
                         : fail(error, "cannot read %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    free(real_path);
    return added;
}

static bool add_with_libraries(struct preparation *preparation, const char *path, struct error *error) {
    struct library_list list = {0};
    bool added = add_file(preparation, path, error) && list_libraries(path, &list, error);
    for (size_t i = 0; added && i < list.count; i++)
        added = add_file(preparation, list.paths[i], error);
    library_list_free(&list);
    return added;
}

bool prepare_add(struct preparation *preparation, const char *name, int *exit_code, struct error *error) {
    struct program program;
    struct stat status;
    bool is_found = find_program((char *[]){(char *)name, NULL}, &program, exit_code, error);
    bool is_library =
        !is_found && stat(name, &status) == 0 && S_ISREG(status.st_mode) && access(name, X_OK) != 0;
    if (is_library)
        *exit_code = EXIT_CANNOT_RUN;
    bool added =
        (is_found || is_library) && add_with_libraries(preparation, is_found ? program.path : name, error);
    free_program(&program);
    return added;
}

static void add_vdso(struct preparation *preparation) {
    const Elf64_Ehdr *file = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (file)
        module_from_vdso(&preparation->modules, file, vdso_size(file), &(struct error){""});
}

static bool translate_address(struct worker *worker, uint64_t pc) {
    struct image *image = worker->round->image;
    struct image_result result;
    if (image_has_entry(image, pc) || (worker->round->preparation->leaves_room &&
                                       image_size(image) > image_layout(image)->capacity / 4 * 3))
        return true;
    if (!image_provide(image, pc, 0, &result, &worker->error))
        return false;
    worker->blocks += result.blocks_translated;
    if (result.status == TRANSLATED) {
        const struct unit_header *unit = unit_of_entry(result.entry);
        const int32_t *targets = unit_part(unit, unit->targets);
        for (uint32_t i = 0; i < unit->target_count; i++)
            arrput(worker->targets, image_layout(image)->code_start + (uint64_t)(int64_t)targets[i]);
    }
    return true;
}

static uint64_t code_size(const struct module *module) {
    return elf_module_code(module->elf).end - elf_module_code(module->elf).start;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct round *round = worker->round;
    const struct preparation *preparation = round->preparation;
    for (size_t first; !round->failed && (first = atomic_fetch_add(&round->next, BATCH)) < round->count;) {
        for (size_t i = first; i < first + BATCH && i < round->count && !round->failed; i++)
            if (!translate_address(worker, round->addresses[i]))
                round->failed = true;
        if (worker->is_caller && round->shows_progress)
            preparation->progress(round->module->path,
                                  preparation->done + code_size(round->module) * first / round->count,
                                  preparation->total);
    }
    return NULL;
}

/* Appends the new units' targets to `targets`. */
static bool run_round(struct round *round, uint64_t **targets, uint64_t *blocks, struct error *error) {
    size_t wanted = usable_cores(), started = 1;
    struct worker *workers = allocate(wanted, sizeof *workers);
    for (size_t i = 0; i < wanted; i++)
        workers[i] = (struct worker){.round = round, .is_caller = i == 0};
    while (started < wanted && started * BATCH < round->count &&
           pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
        started++;
    work(&workers[0]);
    for (struct worker *worker = workers; worker < workers + started; worker++) {
        if (!worker->is_caller)
            pthread_join(worker->thread, NULL);
        for (size_t i = 0; i < arrlenu(worker->targets); i++)
            arrput(*targets, worker->targets[i]);
        arrfree(worker->targets);
        *blocks += worker->blocks;
        if (worker->error.text[0])
            *error = worker->error;
    }
    free(workers);
    return !round->failed;
}

/* One address for each function, so that no two workers take the same one. The rest wait in `later`. */
static uint64_t *first_addresses(const struct module *module, uint64_t **later) {
    size_t count;
    const uint64_t *seeds = elf_module_seeds(module->elf, elf_module_code(module->elf), &count);
    struct address_range function = {0};
    uint64_t *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (seeds[i] < function.end) {
            arrput(*later, seeds[i]);
        } else {
            arrput(first, seeds[i]);
            elf_module_function(module->elf, seeds[i], &function);
        }
    }
    return first;
}

/* Wrong guesses lead anywhere, so only targets in executable bytes of the file are kept. */
static uint64_t *still_missing(const struct module *module, const struct image *image, uint64_t *targets) {
    size_t count = sort_distinct(targets, arrlenu(targets));
    uint64_t *missing = NULL;
    for (size_t i = 0; i < count; i++) {
        struct address_range range = {0};
        if (image_has_entry(image, targets[i]))
            continue;
        elf_module_function(module->elf, targets[i], &range);
        if (targets[i] >= range.start && targets[i] < range.end)
            arrput(missing, targets[i]);
    }
    return missing;
}

static bool fill_image(const struct preparation *preparation, const struct module *module,
                       struct image *image, uint64_t *blocks, struct error *error) {
    uint64_t *targets = NULL, *addresses = first_addresses(module, &targets);
    bool succeeded = true;
    for (bool is_first = true; succeeded && addresses; is_first = false) {
        struct round round = {
            preparation, module, image, addresses, arrlenu(addresses), .shows_progress = is_first};
        succeeded = run_round(&round, &targets, blocks, error);
        arrfree(addresses);
        addresses = still_missing(module, image, targets);
        arrfree(targets);
    }
    arrfree(addresses);
    return succeeded;
}

bool prepare_image(const struct module *module, struct image *image,
                   void (*progress)(const char *module, uint64_t done, uint64_t total), uint64_t *blocks,
                   struct error *error) {
    return fill_image(
        &(struct preparation){.progress = progress, .total = code_size(module), .leaves_room = true}, module,
        image, blocks, error);
}

static bool prepare_module(struct preparation *preparation, int32_t number, struct prepare_totals *totals,
                           struct error *error) {
    const struct module *module = &preparation->modules.all[number];
    int32_t image_number = module_image(&preparation->modules, number, preparation->mode, 0, error);
    if (image_number < 0)
        return false;
    struct image *image = preparation->modules.images[image_number].image;
    bool succeeded = fill_image(preparation, module, image, &totals->blocks_translated, error);
    totals->modules++;
    totals->image_bytes += image_size(image);
    preparation->done += code_size(module);
    return succeeded;
}

bool prepare_all(struct preparation *preparation,
                 void (*progress)(const char *module, uint64_t done, uint64_t total),
                 struct prepare_totals *totals, struct error *error) {
    const struct modules *modules = &preparation->modules;
    add_vdso(preparation);
    preparation->progress = progress;
    for (size_t i = 0; i < arrlenu(modules->all); i++)
        preparation->total += code_size(&modules->all[i]);
    *totals = (struct prepare_totals){0};
    for (int32_t i = 0; i < arrlen(modules->all); i++)
        if (code_size(&modules->all[i]) && !prepare_module(preparation, i, totals, error))
            return false;
    return true;
}
