#include "engine/runtime/memory.h"

#include "abi/rewritten.h"
#include "engine/runtime/code.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/syscalls.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>

struct range_map code_map;

/* Memory that can change without a store to it or a system call on it: through another view, or its file. */
static struct range_map aliased;
static bool all_is_aliased;
static struct range lost_at_fork; /* holds all that a child does not inherit as it is */
static uint64_t highest_break;

void release_room(struct thread *thread) {
    if (thread->room.end)
        SYSCALL(munmap, thread->room.start, thread->room.end - thread->room.start);
    thread->room = (struct range){0};
}

uint64_t reserve_with_room(struct thread *thread, uint64_t hint, uint64_t size, uint64_t alignment) {
    release_room(thread);
    uint64_t room = room_for_arenas(size) + alignment - PAGE;
    long start = SYSCALL(mmap, hint > room ? hint - room : 0, room + size, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (is_error(start))
        return 0;
    uint64_t excess = ((uint64_t)start + room) % alignment;
    if (excess)
        SYSCALL(munmap, (uint64_t)start + room + size - excess, excess);
    thread->room = (struct range){(uint64_t)start, (uint64_t)start + room - excess};
    return thread->room.end;
}

static bool overlaps(struct range range, uint64_t start, uint64_t end) {
    return start < range.end && end > range.start;
}

static void drop_module(struct thread *thread, struct module *module) {
    assign_range(&code_map, module->span.start, module->span.end, 0);
    withdraw_anonymous(module->span.start, module->span.end);
    unload_module(thread, module);
}

/* A module goes with its last page, not with its code: a program may put a copy of that on huge pages. */
static void forget_code(struct thread *thread, uint64_t start, uint64_t end, bool is_unmapped) {
    bool held_code = first_overlap(&code_map, start, end);
    assign_range(&code_map, start, end, 0);
    for (struct module *module = modules, *next; module; module = next) {
        next = module->next;
        if (!overlaps(module->span, start, end))
            continue;
        if (is_unmapped && end >= module->span.end &&
            !first_overlap(&code_map, module->code.start, module->code.end))
            drop_module(thread, module);
        else if (held_code && overlaps(module->code, start, end))
            alter_module(module);
    }
    if (held_code)
        withdraw_anonymous(start, end);
}

static uint64_t anonymous_kind(uint64_t start, uint64_t end, int protection) {
    return (protection & PROT_WRITE) || all_is_aliased || first_overlap(&aliased, start, end)
               ? CODE_CHANGEABLE
               : CODE_ANONYMOUS;
}

static struct module *mapped_module(struct thread *thread, const struct mapping *mapping) {
    struct elf_headers headers;
    if ((mapping->flags & MAP_ANONYMOUS) || !read_elf_headers(mapping->fd, &headers))
        return NULL;
    for (unsigned i = 0; i < headers.file.e_phnum; i++) {
        const Elf64_Phdr *segment = &headers.segments[i];
        if (is_code_segment(segment) && page_down(segment->p_offset) == mapping->offset) {
            uint64_t bias = mapping->start - page_down(segment->p_vaddr);
            struct module *old = module_at(mapping->start + segment->p_vaddr % PAGE);
            if (old && !first_overlap(&code_map, old->code.start, old->code.end) && old->is_altered)
                drop_module(thread, old);
            return load_module(thread, mapping->fd, mapping->path, &headers, bias);
        }
    }
    return NULL;
}

void note_mapping(struct thread *thread, const struct mapping *mapping) {
    uint64_t start = mapping->start, end = start + page_up(mapping->size);
    bool is_shared = mapping->flags & MAP_SHARED;
    acquire(&process.lock);
    process.shares_memory |= is_shared;
    forget_code(thread, start, end, true);
    assign_range(&aliased, start, end, is_shared || !(mapping->flags & (MAP_ANONYMOUS | MAP_DENYWRITE)));
    if (mapping->protection & PROT_EXEC) {
        struct module *module = is_shared ? NULL : mapped_module(thread, mapping);
        if (module && (all_is_aliased || (mapping->protection & PROT_WRITE)))
            alter_module(module);
        assign_range(&code_map, start, end,
                     module && !module->is_altered ? (uint64_t)module
                                                   : anonymous_kind(start, end, mapping->protection));
    }
    release(&process.lock);
}

void expect_code_to_change(void) {
    if (all_is_aliased)
        return;
    acquire(&process.lock);
    all_is_aliased = true;
    for (struct module *module = modules; module; module = module->next)
        alter_module(module);
    uint64_t end = 0;
    for (const struct range_value *range; (range = first_overlap(&code_map, end, UINT64_MAX));) {
        end = range->end;
        assign_range(&code_map, range->start, end, CODE_CHANGEABLE);
    }
    withdraw_anonymous(0, end);
    release(&process.lock);
}

void note_vdso(struct thread *thread, uint64_t address) {
    struct elf_headers headers;
    if (!parse_elf_headers((const void *)address, PAGE, &headers))
        return;
    acquire(&process.lock);
    struct module *module = load_module(thread, -1, 0, &headers, address - headers.span.start);
    assign_range(&code_map, address, address + headers.span.end - headers.span.start,
                 module ? (uint64_t)module : CODE_ANONYMOUS);
    release(&process.lock);
}

/* A loader's first mapping of a library covers all of it, or is a bare reservation if it needs aligning. */
static bool starts_library(const struct thread *thread, const struct mapping *mapping) {
    bool from_loader = thread->pc >= process.interpreter.start && thread->pc < process.interpreter.end;
    if (mapping->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_SHARED) || mapping->offset || !mapping->size)
        return false;
    if (mapping->flags & MAP_ANONYMOUS)
        return from_loader && mapping->protection == PROT_NONE;
    return from_loader || (mapping->flags & MAP_DENYWRITE);
}

/* The loader would round a reservation up, and later unmap what it skipped: just where the arenas go. */
static uint64_t likely_alignment(const struct mapping *mapping) {
    return mapping->flags & MAP_ANONYMOUS ? 1ULL << (63 - __builtin_clzll(mapping->size | PAGE)) : PAGE;
}

/* With protection keys, code that is only executable could not be read for translation. */
static void keep_code_readable(uint64_t *protection) {
    if (*protection & PROT_EXEC)
        *protection |= PROT_READ;
}

long emulate_mmap(struct thread *thread, struct syscall *call) {
    uint64_t *arguments = call->arguments;
    keep_code_readable(&arguments[2]);
    struct mapping mapping = {arguments[0],      arguments[1], (int)arguments[2],       (int)arguments[3],
                              (int)arguments[4], arguments[5], thread->last_opened_path};
    uint64_t reserved =
        starts_library(thread, &mapping)
            ? reserve_with_room(thread, mapping.start, page_up(mapping.size), likely_alignment(&mapping))
            : 0;
    long result = reserved ? SYSCALL(mmap, reserved, mapping.size, mapping.protection,
                                     mapping.flags | MAP_FIXED, mapping.fd, 0)
                           : pass_on(thread, call);
    if (is_error(result) && reserved)
        SYSCALL(munmap, reserved, mapping.size);
    if (!is_error(result)) {
        mapping.start = (uint64_t)result;
        note_mapping(thread, &mapping);
    }
    return result;
}

static void forget_mapping(struct thread *thread, uint64_t start, uint64_t end) {
    forget_code(thread, start, end, true);
    assign_range(&aliased, start, end, 0);
    /* What is left of a module may lack its unwinding tables. */
    for (struct module *module = modules; module; module = module->next)
        if (overlaps(module->span, start, end))
            module->frame_index.start = NULL;
}

/* These hold the lock over the call, since another thread may map something there as soon as it is free. */
long emulate_munmap(struct thread *thread, struct syscall *call) {
    uint64_t start = call->arguments[0];
    acquire(&process.lock);
    long result = SYSCALL(munmap, start, call->arguments[1]);
    if (result == 0)
        forget_mapping(thread, start, start + page_up(call->arguments[1]));
    release(&process.lock);
    return result;
}

long emulate_brk(struct thread *thread, struct syscall *call) {
    acquire(&process.lock);
    long result = SYSCALL(brk, call->arguments[0]);
    uint64_t end = page_up((uint64_t)result);
    if (!is_error(result) && end < highest_break)
        forget_mapping(thread, end, highest_break);
    highest_break = is_error(result) ? highest_break : end;
    release(&process.lock);
    return result;
}

/* The call does not say how large the segment was. */
long emulate_shmdt(struct thread *thread, struct syscall *call) {
    uint64_t start = call->arguments[0], end = start;
    acquire(&process.lock);
    long result = SYSCALL(shmdt, start);
    const struct range_value *code = result ? NULL : first_overlap(&code_map, start, start + 1);
    while (code && end < code->end && !is_mapped(end))
        end += PAGE;
    if (code)
        forget_mapping(thread, start, end);
    release(&process.lock);
    return result;
}

/* The mapping stays, but its pages may hold something else. A module's come back from its file. */
static void discard_contents(uint64_t start, uint64_t end) {
    if (first_overlap(&code_map, start, end))
        withdraw_anonymous(start, end);
}

static void take_advice(uint64_t start, uint64_t size, int advice) {
    uint64_t end = start + page_up(size);
    acquire(&process.lock);
    if (advice == MADV_DONTFORK || advice == MADV_WIPEONFORK)
        lost_at_fork = widened(lost_at_fork, start, end);
    else
        discard_contents(start, end);
    release(&process.lock);
}

static bool may_change_contents(int advice) {
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
           advice == MADV_DONTFORK || advice == MADV_WIPEONFORK || advice == MADV_DONTNEED_LOCKED ||
           advice == MADV_GUARD_INSTALL;
}

/* A call that fails may have done part of its work. */
long emulate_madvise(struct thread *thread, struct syscall *call) {
    const uint64_t *arguments = call->arguments;
    long result = pass_on(thread, call);
    int advice = (int)arguments[call->number == SYS_madvise ? 2 : 3];
    if (!may_change_contents(advice) || result == RESTART_SYSCALL)
        return result;
    if (call->number == SYS_madvise)
        take_advice(arguments[0], arguments[1], advice);
    uint64_t part[2];
    for (uint64_t i = 0; call->number == SYS_process_madvise && result > 0 && i < arguments[2] &&
                         read_program(part, arguments[1] + i * sizeof part, sizeof part);
         i++)
        take_advice(part[0], part[1], advice);
    return result;
}

void forget_uninherited_code(void) {
    discard_contents(lost_at_fork.start, lost_at_fork.end);
}

static void change_protection(struct thread *thread, uint64_t start, uint64_t end, int protection) {
    while (start < end) {
        const struct range_value *range = first_overlap(&code_map, start, end);
        bool is_code = range && range->start <= start;
        uint64_t part_end = range ? lesser(is_code ? range->end : range->start, end) : end;
        uint64_t kind = protection & PROT_EXEC ? anonymous_kind(start, part_end, protection) : 0;
        bool stays =
            is_code && (range->value == kind || (module_of(range) && kind && !(protection & PROT_WRITE)));
        if (is_code && !stays)
            forget_code(thread, start, part_end, false);
        if (!stays)
            assign_range(&code_map, start, part_end, kind);
        start = part_end;
    }
}

long emulate_mprotect(struct thread *thread, struct syscall *call) {
    keep_code_readable(&call->arguments[2]);
    long result = pass_on(thread, call);
    uint64_t start = call->arguments[0], end = start + page_up(call->arguments[1]);
    if (result == -ENOMEM) /* it has changed all that lies before the first hole */
        for (end = start; end - start < call->arguments[1] && is_mapped(end);)
            end += PAGE;
    if (result == 0 || (result == -ENOMEM && end - start < call->arguments[1])) {
        int protection = (int)call->arguments[2];
        acquire(&process.lock);
        /* That is how a loader makes the stack executable, down to wherever it may grow. */
        change_protection(thread, protection & PROT_GROWSDOWN ? start - stack_limit() : start, end,
                          protection);
        release(&process.lock);
    }
    return result;
}

uint64_t stack_limit(void) {
    struct rlimit limit = {0};
    SYSCALL(getrlimit, RLIMIT_STACK, &limit);
    return page_down(lesser(limit.rlim_cur, 1ULL << 30));
}

long emulate_mremap(struct thread *thread, struct syscall *call) {
    uint64_t start = call->arguments[0], size = page_up(call->arguments[1]),
             new_size = page_up(call->arguments[2]);
    acquire(&process.lock);
    long result = pass_on(thread, call);
    if (!is_error(result)) {
        const struct range_value *range = first_overlap(&code_map, start, start + 1);
        uint64_t kind = module_of(range) ? CODE_ANONYMOUS : range ? range->value : 0;
        bool is_aliased = first_overlap(&aliased, start, start + 1);
        uint64_t new_start = (uint64_t)result;
        if (call->arguments[3] & MREMAP_DONTUNMAP)
            discard_contents(start, start + size);
        else
            forget_mapping(thread, start, start + size);
        forget_mapping(thread, new_start, new_start + new_size);
        assign_range(&aliased, new_start, new_start + new_size, is_aliased);
        assign_range(&code_map, new_start, new_start + new_size, kind);
    }
    release(&process.lock);
    return result;
}

long emulate_shmat(struct thread *thread, struct syscall *call) {
    struct shmid_ds segment = {0};
    long result = pass_on(thread, call);
    if (!is_error(result) && !SYSCALL(shmctl, call->arguments[0], IPC_STAT, &segment)) {
        int protection = call->arguments[2] & SHM_EXEC ? PROT_EXEC : PROT_NONE;
        note_mapping(
            thread, &(struct mapping){(uint64_t)result, segment.shm_segsz, protection, MAP_SHARED, -1, 0, 0});
    }
    return result;
}
