/* The modules of this process, and the mapping of their images. */
#include "engine/runtime/attach.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/tool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct module *modules;

/* A thread may be just arriving at an entry, by mistake, as its module is unloaded. */
static struct range retired_arenas[IMAGE_ARENAS];

static uint32_t mode_in_arena(const struct module *module, unsigned arena) {
    const uint32_t *modes = process.session->modes;
    if (arena == 1)
        return modes[OUTSIDE_WINDOWS];
    return modes[module->is_chosen ? FOR_CHOSEN_MODULES : FOR_OTHER_MODULES];
}

static bool uses_arena(unsigned arena) {
    const struct session *session = process.session;
    return arena == 0 ? session->modes[FOR_CHOSEN_MODULES] != 0 : session->uses_outside_mode;
}

uint64_t room_for_arenas(uint64_t span) {
    /* The module's own span may be a little smaller than what is mapped for it, which can allow more. */
    uint64_t capacity =
        greater(image_capacity(span, span), image_capacity(span, span - lesser(span, 4 << 20)));
    return image_arena_size(capacity) * (uses_arena(1) ? 2 : 1);
}

static struct range extent(const struct arena *arena) {
    uint64_t file = (uint64_t)arena->file, capacity = arena->layout.capacity;
    return (struct range){file - capacity / IMAGE_DATA_RATIO, file + capacity};
}

static bool map_arena(const struct arena *arena, int fd) {
    struct range whole = extent(arena);
    long start = SYSCALL(mmap, whole.start, whole.end - whole.start, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (is_error(start))
        return false;
    if ((uint64_t)start == whole.start &&
        !SYSCALL(mprotect, start, (uint64_t)arena->file - whole.start, PROT_READ | PROT_WRITE) &&
        !is_error(SYSCALL(mmap, arena->file, arena->layout.capacity, PROT_READ | PROT_EXEC,
                          MAP_SHARED | MAP_FIXED, fd, 0)))
        return true;
    SYSCALL(munmap, start, whole.end - whole.start);
    return false;
}

static bool open_arena(struct thread *thread, struct module *module, unsigned index) {
    struct mailbox *mailbox = &thread->channel->mailbox;
    mailbox->image = (struct image_request){
        .module = module->number, .mode = mode_in_arena(module, index), .gap = module->gap};
    if (!ask_supervisor(thread, REQUEST_OPEN_IMAGE) || mailbox->image.image < 0)
        return false;
    struct arena *arena = &module->arenas[index];
    *arena = (struct arena){
        .image = mailbox->image.image,
        .layout = mailbox->image.layout,
        .file = (const uint8_t *)(module->bias + (uint64_t)mailbox->image.layout.address),
        .size = mailbox->image.size,
    };
    int fd = (int)SYSCALL(openat, AT_FDCWD, mailbox->bytes, O_RDONLY | O_CLOEXEC);
    struct stat status = {0};
    arena->is_open = fd >= 0 && !SYSCALL(fstat, fd, &status) && status.st_ino == mailbox->image.inode &&
                     map_arena(arena, fd);
    if (fd >= 0)
        SYSCALL(close, fd);
    return arena->is_open;
}

/* The supervisor may lack the right to see the descriptor, or /proc may be missing. */
static void name_file(char *name, uint64_t path) {
    char given[PATH_LIMIT];
    name[0] = '\0';
    if (!read_text(given, path, sizeof given))
        return;
    if (given[0] != '/' && SYSCALL(getcwd, name, PATH_LIMIT) > 0)
        name = append_text(name + strlen(name), "/");
    append_text(name, given);
}

static bool announce(struct thread *thread, int fd, uint64_t path, const struct stat *status,
                     struct range span, uint64_t bias) {
    struct mailbox *mailbox = &thread->channel->mailbox;
    mailbox->module = (struct module_request){.fd = fd,
                                              .device = status->st_dev,
                                              .inode = status->st_ino,
                                              .bias = bias,
                                              .start = span.start,
                                              .end = span.end};
    if (fd >= 0) {
        name_file((char *)mailbox->bytes, path);
    } else {
        mailbox->module.size = (uint32_t)lesser(vdso_size((const Elf64_Ehdr *)span.start), MAILBOX_BYTES);
        read_program(mailbox->bytes, span.start, mailbox->module.size);
    }
    return ask_supervisor(thread, REQUEST_LOAD_MODULE) && mailbox->module.module >= 0;
}

static struct module *add_module(const struct mailbox *mailbox, const struct elf_headers *headers) {
    const struct module_request *reply = &mailbox->module;
    const Elf64_Phdr *frames = find_segment(headers, PT_GNU_EH_FRAME);
    const Elf64_Phdr *dynamic = find_segment(headers, PT_DYNAMIC);
    size_t hooks_size = reply->hook_count * sizeof(struct hook);
    struct module *module = map_pages(sizeof *module + hooks_size);
    if (!module)
        return NULL;
    *module = (struct module){
        .next = modules,
        .mapped_size = sizeof *module + hooks_size,
        .number = reply->module,
        .device = reply->device,
        .inode = reply->inode,
        .bias = reply->bias,
        .span = {reply->start, reply->end},
        .code = {headers->code.start + reply->bias, headers->code.end + reply->bias},
        .dynamic = dynamic ? dynamic->p_vaddr + reply->bias : 0,
        .frame_header = frames ? frames->p_vaddr + reply->bias : 0,
        .frames = reply->frames ? reply->frames + reply->bias : 0,
        .is_chosen = reply->is_chosen,
        .hook_count = reply->hook_count,
    };
    for (const Elf64_Phdr *load = headers->segments; load < headers->segments + headers->file.e_phnum; load++)
        if (load->p_type == PT_LOAD && (load->p_flags & PF_W))
            module->data = widened(module->data, reply->bias + load->p_vaddr,
                                   reply->bias + load->p_vaddr + load->p_memsz);
    memcpy(module->hooks, mailbox->bytes, hooks_size);
    modules = module;
    TELL_TOOL(module_loaded, module);
    return module;
}

struct module *load_module(struct thread *thread, int fd, uint64_t path, const struct elf_headers *headers,
                           uint64_t bias) {
    struct stat status = {0};
    if (fd >= 0 && SYSCALL(fstat, fd, &status))
        return NULL;
    for (struct module *module = modules; module; module = module->next)
        if (module->bias == bias && module->device == status.st_dev && module->inode == status.st_ino)
            return module;
    struct range span = {headers->span.start + bias, headers->span.end + bias};
    if (!announce(thread, fd, path, &status, span, bias)) {
        TELL_TOOL(module_unreadable, thread);
        return NULL;
    }
    struct module *module = add_module(&thread->channel->mailbox, headers);
    release_room(thread);
    if (module)
        module->gap = choose_gap(module, headers->file.e_type == ET_EXEC, &thread->channel->mailbox.module);
    bool is_stored = true;
    for (unsigned i = 0; module && i < IMAGE_ARENAS; i++)
        if (uses_arena(i))
            is_stored &= open_arena(thread, module, i);
    if (!is_stored) {
        thread->channel->mailbox.module.module = module->number;
        ask_supervisor(thread, REQUEST_REPORT_UNSTORED);
    }
    return module;
}

void alter_module(struct module *module) {
    if (module->is_altered)
        return;
    module->is_altered = true;
    for (unsigned i = 0; i < IMAGE_ARENAS; i++) {
        const struct arena *arena = &module->arenas[i];
        if (!arena->is_open)
            continue;
        withdraw_entries(module->code, extent(arena));
        const struct unit_data *data = (const struct unit_data *)extent(arena).start;
        for (uint64_t offset = 0; offset < arena->size; offset += UNIT_ALIGNMENT, data++)
            if (data->state == UNIT_BOUND)
                reset_links((const struct unit_header *)(arena->file + offset));
    }
    call_all_threads();
}

void unload_module(struct thread *thread, struct module *module) {
    for (unsigned i = 0; i < IMAGE_ARENAS; i++) {
        if (module->arenas[i].is_open) {
            struct range whole = retired_arenas[i] = extent(&module->arenas[i]);
            withdraw_entries(module->code, whole);
            SYSCALL(munmap, whole.start, whole.end - whole.start);
        }
    }
    withdraw_anonymous(module->code.start, module->code.end);
    thread->channel->mailbox.module = (struct module_request){
        .start = module->span.start, .end = module->span.end, .module = module->number};
    ask_supervisor(thread, REQUEST_UNLOAD_MODULE);
    struct module **link = &modules;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    SYSCALL(munmap, module, module->mapped_size);
    process.unloads++;
}

struct module *module_at(uint64_t address) {
    struct module *module = modules;
    while (module && (address < module->code.start || address >= module->code.end))
        module = module->next;
    return module;
}

bool was_arena(uint64_t address) {
    for (unsigned i = 0; i < IMAGE_ARENAS; i++)
        if (address >= retired_arenas[i].start && address < retired_arenas[i].end)
            return true;
    return false;
}
