/* Decides whether to trace, and hands the thread to the runtime. */
#include "abi/attach.h"
#include "engine/rewrite/stub/stub.h"
#include "engine/runtime/code.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>

/* Below every program, and in no sanitizer's way. */
enum { CLAIM_ADDRESS = 0x1f7000, CLAIM_MARK = 0x4d54434c, AUXILIARY_LIMIT = 64 };

static const char *value_of(char *const *environment, const char *name_and_sign) {
    for (; environment && *environment; environment++)
        if (starts_with(*environment, name_and_sign) && (*environment)[strlen(name_and_sign)])
            return *environment + strlen(name_and_sign);
    return NULL;
}

/* Of a process's rewritten files, only the first starts memtick, or warns that it cannot. It leaves a mark,
 * which the others ask the kernel about, since the page might be someone else's and unreadable. */
static bool claim_process(void) {
    if (SYSCALL(mmap, CLAIM_ADDRESS, PAGE, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != CLAIM_ADDRESS)
        return SYSCALL(futex, CLAIM_ADDRESS, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, CLAIM_ADDRESS, CLAIM_MARK) != 0;
    *(uint32_t *)CLAIM_ADDRESS = CLAIM_MARK;
    return true;
}

/* A privileged process must not start a program or write a file that its environment names. */
static bool is_ordinary_process(struct attach_request *request) {
    Elf64_auxv_t entries[AUXILIARY_LIMIT] = {0};
    long fd = SYSCALL(openat, AT_FDCWD, "/proc/self/auxv", O_RDONLY | O_CLOEXEC);
    SYSCALL(read, fd, entries, sizeof entries - sizeof *entries);
    SYSCALL(close, fd);
    bool is_ordinary = false;
    for (const Elf64_auxv_t *entry = entries; entry->a_type != AT_NULL; entry++) {
        if (entry->a_type == AT_SECURE)
            is_ordinary = !entry->a_un.a_val;
        else if (entry->a_type == AT_BASE)
            request->interpreter_base = entry->a_un.a_val;
    }
    return is_ordinary;
}

/* Over anonymous memory, which supplies the rest of the zeroed part. */
static bool map_segment(const Elf64_Phdr *segment, uint64_t bias, int fd) {
    uint64_t start = page_down(bias + segment->p_vaddr), end = bias + segment->p_vaddr + segment->p_filesz;
    int protection =
        PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (is_error(SYSCALL(mmap, start, end - start, protection, MAP_PRIVATE | MAP_FIXED, fd,
                         page_down(segment->p_offset))))
        return false;
    if (segment->p_memsz > segment->p_filesz)
        memset((void *)end, 0, page_up(end) - end);
    return true;
}

static runtime_entry *load_runtime(const char *path) {
    struct elf_headers headers = {0};
    int fd = (int)SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    uint64_t bias = read_elf_headers(fd, &headers) ? (uint64_t)map_zeroed(headers.span.end) : 0;
    for (unsigned i = 0; bias && i < headers.file.e_phnum; i++)
        if (headers.segments[i].p_type == PT_LOAD && !map_segment(&headers.segments[i], bias, fd))
            bias = 0;
    SYSCALL(close, fd);
    return bias ? (runtime_entry *)(bias + headers.file.e_entry) : NULL;
}

static void attach(struct attach_request *request, char *const *environment) {
    const char *memtick = value_of(environment, "MEMTICK_COMMAND=");
    struct invitation invitation;
    if (!start_supervisor(memtick ? memtick : stored_command(), environment, &invitation))
        return;
    request->session = invitation.session;
    runtime_entry *entry = load_runtime(invitation.runtime_path);
    if (entry)
        warn_untraced(entry(request, 0, true), "", "");
    else
        warn_untraced("cannot load ", invitation.runtime_path,
                      "; raise `ulimit -v`, or install memtick again");
}

static uint64_t displaced_code(void) {
    uint64_t link = (uint64_t)&rewritten + rewritten.start_link;
    int32_t distance;
    memcpy(&distance, (const void *)(link - sizeof distance), sizeof distance);
    return link + (uint64_t)(int64_t)distance;
}

/* The thread goes on past the rest of the hook, which is in no image and would need translating. */
static void describe_thread(struct attach_request *request, const uint64_t *registers) {
    memcpy(request->registers, registers, sizeof request->registers);
    request->flags = registers[REGISTERS];
    request->pc = displaced_code();
    if (request->pc == (uint64_t)&rewritten + rewritten.only_return) {
        request->pc = *(const uint64_t *)registers[STACK_POINTER];
        request->registers[STACK_POINTER] += sizeof request->pc;
    }
}

/* Returns the environment. The program is told of its own entry point, and not of the hook. */
static char *const *take_initial_stack(uint64_t *stack) {
    char **environment = (char **)(stack + stack[0] + 2), **end = environment;
    while (*end)
        end++;
    for (Elf64_auxv_t *entry = (Elf64_auxv_t *)(end + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_ENTRY)
            entry->a_un.a_val = displaced_code();
    return environment;
}

void begin_tracing(const uint64_t *registers) {
    struct attach_request request = {.is_at_entry = rewritten.is_at_entry};
    char *const *environment = rewritten.is_at_entry
                                   ? take_initial_stack((uint64_t *)registers[STACK_POINTER])
                                   : (char *const *)registers[(uint8_t[]){ARGUMENT_REGISTERS}[2]];
    if (value_of(environment, "MEMTICK_OFF=") || !claim_process())
        return;
    describe_thread(&request, registers);
    if (is_ordinary_process(&request))
        attach(&request, environment);
    else
        warn_untraced("the process has changed its privileges, or cannot read /proc", "", "");
}
