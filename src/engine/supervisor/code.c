/* Serves the requests that concern code: modules, their images and translations. */
#include "base/arrays.h"
#include "engine/supervisor/carried.h"
#include "engine/supervisor/supervisor.h"

#include <fcntl.h>
#include <limits.h>
#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_if_same(const char *path, const struct module_request *request) {
    struct stat status;
    if (stat(path, &status) != 0 || status.st_dev != request->device || status.st_ino != request->inode)
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void cut_deletion_mark(char *path) {
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    if (length > strlen(mark) && strcmp(path + length - strlen(mark), mark) == 0 && access(path, F_OK) != 0)
        path[length - strlen(mark)] = '\0';
}

static void add_to_space(struct run *run, struct space *space, int32_t number) {
    for (size_t i = 0; i < arrlenu(space->modules); i++)
        if (space->modules[i] == number)
            return;
    arrput(space->modules, number);
    module_add_user(&run->modules, number);
}

/* Through the process's own descriptor, which works for deleted files and in a chroot; else by name. */
static int32_t read_module(struct run *run, struct connection *connection,
                           const struct module_request *request, struct error *error) {
    char descriptor[64], path[PATH_MAX] = {0};
    const char *name = mailbox_text(connection);
    snprintf(descriptor, sizeof descriptor, "/proc/%u/task/%u/fd/%d", connection->process->pid,
             connection->tid, request->fd);
    int fd = open_if_same(descriptor, request);
    if (fd >= 0 && readlink(descriptor, path, sizeof path - 1) > 0)
        name = path;
    cut_deletion_mark(path);
    if (fd < 0 && (fd = open_if_same(name, request)) >= 0 && realpath(name, path))
        name = path;
    if (fd < 0) {
        fail(error, "cannot open %s", name);
        return -1;
    }
    int32_t number = module_from_file(&run->modules, fd, name, error);
    close(fd);
    return number;
}

void load_module(struct run *run, struct connection *connection) {
    struct mailbox *mailbox = &connection->channel->mailbox;
    struct module_request request = mailbox->module;
    struct error error;
    size_t size = request.fd < 0 && request.size <= MAILBOX_BYTES ? request.size : 0;
    int32_t number = size ? module_from_vdso(&run->modules, mailbox->bytes, size, &error)
                          : read_module(run, connection, &request, &error);
    mailbox->module.module = number;
    if (number < 0) {
        notify(run, "%s; its code is traced without names, and translated again in each run", error.text);
        return;
    }
    struct module *module = &run->modules.all[number];
    add_to_space(run, connection->space, number);
    arrput(connection->space->loaded, number);
    run->session->module_inodes[request.inode % INODE_FILTER_BITS / 64] |= UINT64_C(1) << request.inode % 64;
    module_keep_if_gone(&run->modules, module);
    struct record record = {RECORD_MODULE_LOAD, read_clock_in_order(),
                            .module = {connection->space->number, request.start, request.end, request.bias,
                                       .path = module->path, .contents = size ? mailbox->bytes : NULL,
                                       .contents_size = size}};
    memcpy(record.module.content_hash, module->hash.bytes, sizeof module->hash.bytes);
    send_record(run, record);
    inspect_module(run, module);
    struct rewritten rewritten;
    mailbox->module.carried_gap = read_rewritten(module, &rewritten) ? rewritten.image_gap : 0;
    mailbox->module.is_chosen = module->is_chosen;
    mailbox->module.frames = elf_module_section(module->elf, ".eh_frame");
    mailbox->module.hook_count = (uint32_t)arrlenu(module->hooks);
    if (module->hooks)
        memcpy(mailbox->bytes, module->hooks, arrlenu(module->hooks) * sizeof *module->hooks);
}

static bool has_file_loaded(const struct run *run, const struct space *space, struct patch_target file) {
    bool has = false;
    for (size_t i = 0; i < arrlenu(space->loaded); i++) {
        struct module *module = &run->modules.all[space->loaded[i]];
        if (module->status.st_ino == file.inode && module->status.st_dev == file.device)
            has = module->is_change_known = true;
    }
    return has;
}

void expect_patch(struct run *run, struct connection *connection) {
    struct patch_target target = connection->channel->mailbox.patch;
    for (size_t i = 0; i < arrlenu(run->connections); i++) {
        const struct connection *each = run->connections[i];
        if (each->state == CONNECTION_ACTIVE &&
            (target.tid ? each->tid == target.tid || each->process->pid == target.tid
                        : has_file_loaded(run, each->space, target)))
            __atomic_store_n(&each->channel->expects_patch, 1, __ATOMIC_RELAXED);
    }
}

void report_if_rewritten(struct run *run, uint32_t pid, int32_t number) {
    struct module *module = module_numbered(&run->modules, number);
    if (module && !module->is_change_known && module_is_rewritten(&run->modules, module)) {
        module->is_change_known = true;
        report_gap(run, pid, pid, GAP_REWRITTEN_FILE, module->path);
    }
}

void unload_module(struct run *run, struct connection *connection) {
    const struct module_request *request = &connection->channel->mailbox.module;
    report_if_rewritten(run, connection->process->pid, request->module);
    remove_value(connection->space->loaded, request->module);
    send_record(run, (struct record){RECORD_MODULE_UNLOAD, read_clock_in_order(),
                                     .module = {connection->space->number, request->start, request->end}});
}

static void warn_unstored(struct run *run, int32_t number, const char *reason) {
    if (!module_numbered(&run->modules, number) || run->modules.all[number].was_warned_of)
        return;
    run->modules.all[number].was_warned_of = true;
    notify(run, "%s; %s is still traced, but translated again in each run", reason,
           run->modules.all[number].path);
}

void report_unstored(struct run *run, struct connection *connection) {
    /* Once, since a process that has lost the store would otherwise name each of its libraries. */
    int32_t number = connection->channel->mailbox.module.module;
    if (!module_numbered(&run->modules, number) || run->modules.all[number].was_warned_of ||
        run->has_reported_unmapped)
        return;
    run->has_reported_unmapped = true;
    notify(run,
           "the program cannot map the image of %s, as after a change of user or root, or for lack of room; "
           "such modules are "
           "still traced, but translated again in each run",
           run->modules.all[number].path);
}

void open_image(struct run *run, struct connection *connection) {
    struct mailbox *mailbox = &connection->channel->mailbox;
    struct image_request request = mailbox->image;
    struct error error = {""};
    bool is_valid = module_numbered(&run->modules, request.module);
    request.image =
        is_valid ? module_image(&run->modules, request.module, request.mode, request.gap, &error) : -1;
    if (request.image < 0) {
        warn_unstored(run, request.module, error.text);
    } else {
        const struct image *image = run->modules.images[request.image].image;
        request.inode = image_inode(image);
        request.size = image_size(image);
        request.layout = *image_layout(image);
        snprintf((char *)mailbox->bytes, sizeof mailbox->bytes, "%s", image_path(image));
    }
    mailbox->image = request;
}

static enum translate_reply reply_for(enum translation_status status) {
    static const enum translate_reply replies[] = {
        [TRANSLATED] = REPLY_TRANSLATED,
        [INSTRUCTION_UNKNOWN] = REPLY_UNKNOWN,
        [INSTRUCTION_UNSUPPORTED] = REPLY_UNSUPPORTED,
        [INSTRUCTION_TRUNCATED] = REPLY_TRUNCATED,
    };
    return replies[status];
}

void translate_stored(struct run *run, struct connection *connection) {
    struct translate_request *request = &connection->channel->mailbox.translate;
    const struct module_image *image = image_numbered(&run->modules, request->image);
    request->reply = REPLY_NOT_STORED;
    /* The supervisor's view of the file changes with it, and new code must not be stored under the old hash.
     */
    if (!image || module_is_rewritten(&run->modules, &run->modules.all[image->module]))
        return;
    struct image_result result;
    struct error error;
    if (!image_provide(image->image, request->pc, request->stepwise, &result, &error)) {
        warn_unstored(run, image->module, error.text);
        return;
    }
    run->blocks_translated += result.blocks_translated;
    run->modules.store_grew |= result.blocks_translated != 0;
    /* Memory may go on where the file's segment ends. */
    if (result.status != INSTRUCTION_TRUNCATED)
        request->reply = reply_for(result.status);
    request->entry = result.entry_offset;
    request->image_size = image_size(image->image);
}

static void send_anonymous_unit(struct run *run, struct mailbox *mailbox,
                                const struct translation *translation) {
    const struct unit_header *unit = translation->unit;
    memcpy(mailbox->bytes, unit, unit->size);
    run->blocks_translated += translation->blocks;
    if (unit->mode & MODE_LOGGING) {
        mailbox->translate.unit = run->unit_count;
        send_record(
            run, (struct record){RECORD_UNIT, .unit = {run->unit_count++, unit_part(unit, unit->descriptor),
                                                       unit->descriptor_size}});
    }
}

void translate_anonymous(struct run *run, struct connection *connection) {
    struct mailbox *mailbox = &connection->channel->mailbox;
    struct translate_request request = mailbox->translate;
    uint8_t bytes[ANONYMOUS_WINDOW];
    mailbox->translate.reply = REPLY_NOT_STORED;
    if (request.size > sizeof bytes || request.pc - request.start >= request.size || request.start >> 57)
        return;
    memcpy(bytes, mailbox->bytes, request.size);
    struct source source = {request.pc,
                            request.mode | MODE_ANONYMOUS,
                            {request.start, request.start + request.size},
                            .bytes = bytes,
                            .available = request.size};
    struct translation translation;
    enum translation_status status = translate(&source, &translation);
    if (status != TRANSLATED || translation.unit->size <= sizeof mailbox->bytes)
        mailbox->translate.reply = reply_for(status);
    if (status == TRANSLATED && translation.unit->size <= sizeof mailbox->bytes)
        send_anonymous_unit(run, mailbox, &translation);
    translation_free(&translation);
}
