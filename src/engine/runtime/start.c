/* The first code of a traced process. It keeps the stack that the kernel built, and makes it the program's.
 */
#include "engine/runtime/attach.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/loader.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/tool.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/mman.h>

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
