/* Sets the checker's address space up, and learns from each module what it can stand in for. */
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/memory.h"

struct checker checker;

static const uint8_t replacement_file[] = {
#include "replacement_bytes.h"
};

static void reserve(void) {
    if (!reserve_pages(RESERVATION_START, SHADOW_END - RESERVATION_START, MAP_FIXED_NOREPLACE))
        give_up(EXIT_OWN_FAILURE,
                "`check` cannot reserve 76 TiB of address space; it needs `ulimit -v unlimited`, "
                "vm.overcommit_memory other than 2, and vm.legacy_va_layout=0");
    /* Outside the heap the shadow is all but never written, so one huge page of zeros can serve it all. */
    uint64_t heap_shadow = page_down((uint64_t)shadow_of(RESERVATION_START));
    SYSCALL(madvise, SHADOW_START, heap_shadow - SHADOW_START, MADV_HUGEPAGE);
    heap_start(RESERVATION_START, checker.settings);
}

/* The file is linked to lie in memory as it does on disk, with its data on the last page. */
static void load_replacements(struct thread *thread) {
    size_t size = sizeof replacement_file;
    uint64_t room = room_for_arenas(page_up(size)) + VDSO_GAP; /* it is announced as the vDSO is */
    uint8_t *space = map_pages(room + size);
    if (!space)
        give_up(EXIT_OWN_FAILURE, "out of memory in the traced process");
    uint64_t start = (uint64_t)memcpy(space + room, replacement_file, size);
    checker.replacements =
        (const struct replacement_directory *)(start + ((const Elf64_Ehdr *)start)->e_entry);
    checker.replacement_code =
        (struct range){start, page_down(replacement_address(checker.replacements->imports))};
    SYSCALL(mprotect, start, checker.replacement_code.end - start, PROT_READ | PROT_EXEC);
    SYSCALL(munmap, space, room);
    note_vdso(thread, start);
}

static void start_checker(struct thread *thread, struct layout_choices put_aside) {
    check_restore_layout(put_aside);
    checker.settings = &process.session->check;
    checker.pid = thread->pid;
    checker.first_stack = thread->registers[STACK_POINTER];
    note_memory_limit();
    checker.stack_limit = stack_limit();
    reserve();
    uint64_t depth = lesser(checker.stack_limit, TEBIBYTE);
    use_small_shadow_pages(checker.first_stack - depth, depth + PAGE);
    if (!checker.settings->ignores_undefined)
        prepare_fresh_pattern();
    load_replacements(thread);
}

struct check_thread *new_check_thread(struct thread *thread) {
    struct check_thread *state = map_pages(sizeof *state);
    if (!state)
        give_up(EXIT_OWN_FAILURE, "out of memory in the traced process");
    __atomic_store_n(&thread->check, state, __ATOMIC_RELEASE);
    return state;
}

static void take_note(const struct module *module, const struct hook *note) {
    uint64_t *imports = (uint64_t *)replacement_address(checker.replacements->imports);
    if (note->kind == HOOK_NOTE_OWN_OPERATORS)
        checker.has_own_operators = true;
    else if (note->kind == HOOK_NOTE_C_LIBRARY)
        checker.has_c_library = true;
    else if (!imports[note->argument] || !module_at(imports[note->argument]))
        imports[note->argument] = note->address + module->bias;
}

/* Takes the entries that are only notes out of the module's hooks. */
static void note_module(struct module *module) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < module->hook_count; i++) {
        struct hook hook = module->hooks[i];
        if (hook.kind >= HOOK_NOTE_IMPORT)
            take_note(module, &hook);
        else
            module->hooks[kept++] = hook;
    }
    module->hook_count = kept;
}

static void fail_for_module(struct thread *thread) {
    send_text(thread, CHECK_FAILURE, "one of its libraries could not be read");
}

enum check_routine replacement_at(uint64_t pc) {
    enum check_routine routine = ROUTINE_NONE;
    if (pc < checker.replacement_code.start || pc >= checker.replacement_code.end)
        return routine;
    uint64_t nearest = pc - replacement_address(checker.replacements->free_caches);
    for (unsigned i = 0; i < STRING_ROUTINE_COUNT; i++) {
        uint64_t distance = pc - replacement_address(checker.replacements->routines[i]);
        if (distance < nearest) {
            nearest = distance;
            routine = FIRST_STRING_ROUTINE + i;
        }
    }
    return routine;
}

/* The resolver of an indirect function returns the address to use for it. */
static enum hook_verdict resolve(struct thread *thread, struct hook_call *call) {
    thread->registers[RESULT_REGISTER] =
        replacement_address(checker.replacements->routines[call->hook.argument - FIRST_STRING_ROUTINE]);
    thread->pc = replacement_address(checker.replacements->only_return);
    define_scratch_registers(thread);
    return HOOK_DIVERTED;
}

const struct hook_handler check_resolver_hook = {.enter = resolve};

const struct runtime_tool check_tool = {
    .owns_heap = true,
    .sees_fatal_signals = true, /* to search for leaks first */
    .start = start_checker,
    .static_program_loaded = check_has_heap,
    .module_loaded = note_module,
    .module_unreadable = fail_for_module,
    .refuse_attaching = check_refuse_attaching,
    .adopt_mapping = check_adopt_mapping,
    .catch_up = check_catch_up,
    .syscall = check_syscall,
    .skips_program = check_skips_program,
    .before_traced_exec = check_choose_usual_layout,
    .traced_exec_failed = check_restore_layout,
    .before_untraced_exec = check_leave,
    .untraced_exec_failed = check_stay,
    .entering_handler = save_for_handler,
    .caught_fault = check_caught_fault,
    .fatal_signal = check_fatal_signal,
};
