/* The first code of a traced process. It keeps the stack that the kernel built, and makes it the program's.
 */
#include "engine/runtime/attach.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/code.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/tool.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/mman.h>

/* Maps a program or its interpreter as the kernel would, with room for its images beside it. */

struct loaded {
    struct elf_headers headers;
    uint64_t bias;
};

static _Noreturn void refuse(const char *path, const char *reason) {
    char text[PATH_LIMIT + 128];
    append_text(append_text(append_text(append_text(text, "cannot load "), path), ": "), reason);
    give_up(EXIT_CANNOT_RUN, text);
}

static uint64_t alignment_of(const struct elf_headers *headers) {
    uint64_t alignment = PAGE;
    for (unsigned i = 0; i < headers->file.e_phnum; i++) {
        const Elf64_Phdr *segment = &headers->segments[i];
        if (segment->p_type == PT_LOAD && !(segment->p_align & (segment->p_align - 1)))
            alignment = greater(alignment, segment->p_align);
    }
    return alignment;
}

/* Returns where the span should start, or 0. The space is left free, as it is between a file's segments. */
static uint64_t choose_start(struct thread *thread, const struct elf_headers *headers,
                             uint64_t preferred_end) {
    uint64_t size = headers->span.end - headers->span.start;
    if (headers->file.e_type == ET_EXEC)
        return headers->span.start;
    uint64_t alignment = alignment_of(headers), padded = size + alignment - PAGE;
    long start = (long)reserve_with_room(thread, preferred_end ? preferred_end - padded : 0, padded, PAGE);
    if (!start)
        start = SYSCALL(mmap, 0, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is_error(start))
        return 0;
    SYSCALL(munmap, start, padded);
    return ((uint64_t)start + alignment - 1) & ~(alignment - 1);
}

static struct mapping mapping_of(const Elf64_Phdr *segment, uint64_t bias, int fd, const char *path) {
    uint64_t start = page_down(segment->p_vaddr + bias);
    return (struct mapping){
        .start = start,
        .size = segment->p_filesz ? page_up(segment->p_vaddr + bias + segment->p_filesz) - start : 0,
        .protection = (segment->p_flags & (PF_R | PF_X) ? PROT_READ : 0) |
                      (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0),
        .flags = MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE,
        .fd = fd,
        .offset = page_down(segment->p_offset),
        .path = (uint64_t)path,
    };
}

static bool map(const struct mapping *mapping) {
    return !mapping->size || !is_error(SYSCALL(mmap, mapping->start, mapping->size, mapping->protection,
                                               mapping->flags, mapping->fd, mapping->offset));
}

static struct mapping zeroed_part(const Elf64_Phdr *segment, uint64_t bias, const struct mapping *from_file) {
    uint64_t start = from_file->start + from_file->size;
    return (struct mapping){start,
                            page_up(segment->p_vaddr + bias + segment->p_memsz) - start,
                            from_file->protection,
                            MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS,
                            -1,
                            0,
                            0};
}

/* A movable file ends at `preferred_end` if that is not 0, and there is room. Exits with a message on
 * failure. */
static void load_elf(struct thread *thread, int fd, const char *path, uint64_t preferred_end,
                     struct loaded *loaded) {
    struct elf_headers *headers = &loaded->headers;
    if (!read_elf_headers(fd, headers))
        refuse(path, "not an ELF program for this processor");
    uint64_t start = choose_start(thread, headers, preferred_end);
    uint64_t bias = loaded->bias = start - headers->span.start;
    /* Noting code maps memory of the runtime's own, which must not land where a segment has yet to go. */
    for (int noting = 0; noting < 2; noting++) {
        for (const Elf64_Phdr *segment = headers->segments;
             segment < headers->segments + headers->file.e_phnum; segment++) {
            if (segment->p_type != PT_LOAD)
                continue;
            struct mapping from_file = mapping_of(segment, bias, fd, path),
                           zeroed = zeroed_part(segment, bias, &from_file);
            uint64_t file_end = segment->p_vaddr + bias + segment->p_filesz;
            if (noting) {
                note_mapping(thread, &from_file);
                note_mapping(thread, &zeroed);
            } else if (!start || !map(&from_file) || !map(&zeroed)) {
                refuse(path, "no room in the address space; raise `ulimit -v`");
            } else if (from_file.size && segment->p_memsz > segment->p_filesz && (segment->p_flags & PF_W)) {
                static const uint8_t zeros[PAGE];
                if (!write_program(file_end, zeros, page_up(file_end) - file_end))
                    refuse(path, "the file is cut short; copy or build it again");
            }
        }
    }
}

_Noreturn void start_runtime(uint64_t *stack);

/* Hidden, so that they are not reached through the GOT, which has yet to be relocated. */
#pragma GCC visibility push(hidden)
extern const char __executable_start[]; /* NOLINT: the linker's names */
extern const Elf64_Dyn _DYNAMIC[];      /* NOLINT */
#pragma GCC visibility pop

struct start {
    uint64_t *stack;
    char **arguments, **environment;
    Elf64_auxv_t *auxiliary;
    size_t auxiliary_size;
    struct loaded program, interpreter;
};

static struct start start;
static char program_name[PATH_LIMIT + 32];

/* An even entry is a word's offset. An odd one has a bit for each of the 63 words that come next. */
static void apply_packed_relocations(const uint64_t *entries, size_t count) {
    uint64_t base = (uint64_t)__executable_start, *next = (uint64_t *)base;
    for (size_t i = 0; i < count; i++) {
        bool is_bitmap = entries[i] & 1;
        uint64_t *word = is_bitmap ? next : (uint64_t *)(base + entries[i]);
        next = word + (is_bitmap ? 63 : 1);
        for (uint64_t bits = is_bitmap ? entries[i] >> 1 : 1; bits; bits >>= 1, word++)
            if (bits & 1)
                *word += base;
    }
}

static uint64_t dynamic_value(int64_t tag) {
    const Elf64_Dyn *entry = _DYNAMIC;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

void relocate_self(void) {
    uint64_t base = (uint64_t)__executable_start;
    const Elf64_Rela *relocations = (const Elf64_Rela *)(base + dynamic_value(DT_RELA));
    for (size_t i = 0, count = dynamic_value(DT_RELASZ) / sizeof *relocations; i < count; i++)
        *(uint64_t *)(base + relocations[i].r_offset) = base + (uint64_t)relocations[i].r_addend;
    apply_packed_relocations((const uint64_t *)(base + dynamic_value(DT_RELR)),
                             dynamic_value(DT_RELRSZ) / sizeof(uint64_t));
}

static void parse_stack(uint64_t *stack) {
    start.stack = stack;
    start.arguments = (char **)(stack + 1);
    start.environment = start.arguments + stack[0] + 1;
    char **end = start.environment;
    while (*end)
        end++;
    start.auxiliary = (Elf64_auxv_t *)(end + 1);
    do
        start.auxiliary_size += sizeof *start.auxiliary;
    while (start.auxiliary[start.auxiliary_size / sizeof *start.auxiliary - 1].a_type != AT_NULL);
}

static uint64_t *auxiliary(uint64_t type) {
    static uint64_t absent;
    for (Elf64_auxv_t *entry = start.auxiliary; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return &entry->a_un.a_val;
    return &absent;
}

static struct thread *join_session(void) {
    int32_t session;
    uint32_t number;
    if (!read_handoff((const char *)*auxiliary(AT_EXECFN), &session, &number))
        give_up(EXIT_OWN_FAILURE, "this is memtick's runtime, which only `memtick` itself can start");
    struct thread *thread = allocate_thread();
    if (!thread || !attach_session(session) || !(thread->channel = attach_channel(NULL, number)))
        give_up(EXIT_OWN_FAILURE,
                "the traced process cannot attach memtick's shared memory; raise `ulimit -v`");
    thread->channel_number = number;
    thread->group = &thread->own_group;
    start_registers(thread, (uint64_t)start.stack);
    adopt_thread(thread);
    intercept_faults(thread->group);
    take_over_mask(thread);
    return thread;
}

static void learn_program_path(int fd) {
    char link[32];
    append_number(append_text(link, "/proc/self/fd/"), (uint32_t)fd, 10);
    if (SYSCALL(readlink, link, process.program_path, sizeof process.program_path - 1) < 0)
        memcpy(process.program_path, program_name, sizeof process.program_path - 1);
}

static void load_interpreter(struct thread *thread, int program_fd, const Elf64_Phdr *segment) {
    char path[PATH_LIMIT] = {0};
    SYSCALL(pread64, program_fd, path, lesser(segment->p_filesz, sizeof path - 1), segment->p_offset);
    int fd = (int)SYSCALL(openat, AT_FDCWD, path, O_RDONLY);
    load_elf(thread, fd, path, 0, &start.interpreter);
    SYSCALL(close, fd);
}

static uint64_t program_headers_address(const struct loaded *program) {
    uint64_t offset = program->headers.file.e_phoff;
    for (unsigned i = 0; i < program->headers.file.e_phnum; i++) {
        const Elf64_Phdr *segment = &program->headers.segments[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz)
            return program->bias + segment->p_vaddr + offset - segment->p_offset;
    }
    return program->bias;
}

static void rewrite_auxiliary(void) {
    const struct loaded *program = &start.program;
    *auxiliary(AT_PHDR) = program_headers_address(program);
    *auxiliary(AT_PHNUM) = program->headers.file.e_phnum;
    *auxiliary(AT_ENTRY) = program->bias + program->headers.file.e_entry;
    *auxiliary(AT_BASE) = start.interpreter.bias;
    /* Where it fits, the name goes where the kernel would have put it. */
    char *old_name = (char *)*auxiliary(AT_EXECFN);
    if (strlen(program_name) <= strlen(old_name))
        append_text(old_name, program_name);
    else
        *auxiliary(AT_EXECFN) = (uint64_t)program_name;
}

static uint64_t end_of_texts(char *const *texts, uint64_t otherwise) {
    for (; *texts; texts++)
        otherwise = (uint64_t)*texts + strlen(*texts) + 1;
    return otherwise;
}

/* Sets what /proc says of the process, and puts a fixed program's heap near it. A kernel built without
 * checkpoint support refuses; the heap then stays where it is, which works as well. */
static void describe_to_kernel(uint64_t heap) {
    const struct loaded *program = &start.program;
    uint64_t arguments = (uint64_t)start.arguments[0], environment = end_of_texts(start.arguments, arguments);
    if (program->headers.file.e_type == ET_EXEC)
        heap = program->headers.span.end +
               room_for_arenas(program->headers.span.end - program->headers.span.start) + heap % (32 << 20);
    struct prctl_mm_map layout = {
        .start_code = program->bias + program->headers.code.start,
        .end_code = program->bias + program->headers.code.end,
        .start_data = program->bias + program->headers.code.end,
        .end_data = program->bias + program->headers.span.end,
        .start_brk = heap,
        .brk = heap,
        .start_stack = (uint64_t)start.stack,
        .arg_start = arguments,
        .arg_end = environment,
        .env_start = environment,
        .env_end = end_of_texts(start.environment, environment),
        .auxv = (__u64 *)start.auxiliary,
        .auxv_size = (uint32_t)start.auxiliary_size,
        .exe_fd = UINT32_MAX,
    };
    SYSCALL(prctl, PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout);
    const char *base_name = program_name + strlen(program_name);
    while (base_name > program_name && base_name[-1] != '/')
        base_name--;
    SYSCALL(prctl, PR_SET_NAME, base_name);
}

static void allow_code_on_stack(struct thread *thread) {
    const Elf64_Phdr *segment = find_segment(&start.program.headers, PT_GNU_STACK);
    if (segment && (segment->p_flags & PF_X))
        emulate_mprotect(
            thread, &(struct syscall){SYS_mprotect,
                                      .arguments = {page_down((uint64_t)start.stack), PAGE,
                                                    PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN}});
}

static _Noreturn void load_program(struct thread *thread) {
    struct handoff handoff = thread->channel->mailbox.handoff;
    append_text(program_name, (const char *)thread->channel->mailbox.bytes);
    learn_program_path(handoff.fd);
    thread->has_foreign_pid = handoff.has_foreign_pid;
    append_text((char *)thread->channel->mailbox.bytes, process.program_path);
    begin_channel(thread, BY_EXEC, false);
    TELL_TOOL(start, thread, handoff.layout);

    uint64_t heap = (uint64_t)SYSCALL(brk, 0);
    load_elf(thread, handoff.fd, process.program_path, page_down(heap), &start.program);
    const Elf64_Phdr *interpreter = find_segment(&start.program.headers, PT_INTERP);
    if (interpreter)
        load_interpreter(thread, handoff.fd, interpreter);
    else if (start.program.headers.file.e_type == ET_EXEC)
        TELL_TOOL(static_program_loaded, thread);
    SYSCALL(close, handoff.fd);
    if (*auxiliary(AT_SYSINFO_EHDR))
        note_vdso(thread, *auxiliary(AT_SYSINFO_EHDR));
    rewrite_auxiliary();
    describe_to_kernel(heap);
    allow_code_on_stack(thread);

    const struct loaded *first = interpreter ? &start.interpreter : &start.program;
    if (interpreter)
        process.interpreter =
            (struct range){first->bias + first->headers.code.start, first->bias + first->headers.code.end};
    thread->pc = first->bias + first->headers.file.e_entry;
    start_thread(thread);
}

void start_runtime(uint64_t *stack) {
    relocate_self();
    parse_stack(stack);
    load_program(join_session());
}
