/* Stops the other threads, and gives the leak search its roots: registers, stacks and the program's mappings.
 */
#include "engine/runtime/check/leaks.h"
#include "engine/runtime/check/stacks.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/system.h"

#include <fcntl.h>
#include <linux/sysinfo.h>
#include <time.h>

/* Lets a scan of this process's memory neither fault nor touch unused pages. */

enum { SPARSE_FROM = 16 * PAGE, PAGES_AT_ONCE = 512 };
#define PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

static int page_map = -1;
static bool may_be_swapped;

static void readable_open(void) {
    struct sysinfo system = {0};
    page_map = (int)SYSCALL(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    may_be_swapped = page_map < 0 && (SYSCALL(sysinfo, &system) || system.freeswap != system.totalswap);
}

static void readable_close(void) {
    if (page_map >= 0)
        SYSCALL(close, page_map);
    page_map = -1;
}

/* A process may have lost /proc or have no descriptor to spare. mincore then serves, but it cannot tell a
 * page that was swapped out from one that was never used. */
static void find_used_pages(uint64_t first, size_t count, bool *is_used) {
    static uint64_t entries[PAGES_AT_ONCE];
    static uint8_t resident[PAGES_AT_ONCE];
    size_t size = count * sizeof *entries;
    bool has_entries =
        SYSCALL(pread64, page_map, entries, size, first / PAGE * sizeof *entries) == (long)size;
    bool is_whole = has_entries || SYSCALL(mincore, first, count * PAGE, resident) == 0;
    for (size_t i = 0; i < count; i++)
        is_used[i] = has_entries
                         ? entries[i] & PRESENT_OR_SWAPPED
                         : (is_whole || SYSCALL(mincore, first + i * PAGE, PAGE, &resident[i]) == 0) &&
                               (may_be_swapped || resident[i] & 1);
}

/* A page may be protected, be a guard region, or lie past the end of its file. */
static void visit_page(uint64_t page, uint64_t start, uint64_t end, memory_scanner *scan) {
    uint64_t from = greater(start, page);
    if (read_word(from & -(uint64_t)sizeof from, &(uint64_t){0}))
        scan(from, lesser(end, page + PAGE));
}

static void visit_readable(uint64_t start, uint64_t end, memory_scanner *scan) {
    bool is_used[PAGES_AT_ONCE], is_sparse = end - start >= SPARSE_FROM;
    for (uint64_t first = page_down(start); start < end && first < end; first += PAGES_AT_ONCE * PAGE) {
        size_t count = lesser(PAGES_AT_ONCE, (page_up(end) - first) / PAGE);
        if (is_sparse)
            find_used_pages(first, count, is_used);
        for (size_t i = 0; i < count; i++)
            if (!is_sparse || is_used[i])
                visit_page(first + i * PAGE, start, end, scan);
    }
}

enum { NAP_NS = 100 * 1000, MOST_NAPS = 20000 };

uint32_t check_wants_pause;

static struct range_map roots;

void lock_checker(struct thread *thread) {
    __atomic_store_n(&own(thread)->is_still, 1, __ATOMIC_RELEASE);
    acquire(&checker.lock);
    __atomic_store_n(&own(thread)->is_still, 0, __ATOMIC_RELAXED);
}

void check_pause(struct thread *thread) {
    lock_checker(thread);
    release(&checker.lock);
}

bool is_sibling(const struct thread *other) {
    return __atomic_load_n(&other->in_use, __ATOMIC_ACQUIRE) && other->pid == checker.pid;
}

bool is_moving(const struct thread *other) {
    const struct check_thread *state = __atomic_load_n(&other->check, __ATOMIC_ACQUIRE);
    return is_sibling(other) && !(state && __atomic_load_n(&state->is_still, __ATOMIC_SEQ_CST));
}

/* A thread that is waiting for something else, such as a vfork child, changes nothing meanwhile. */
void stop_others(const struct thread *thread) {
    unsigned naps = 0;
    __atomic_store_n(&check_wants_pause, 1, __ATOMIC_SEQ_CST);
    call_all_threads();
    for (const struct thread *other = process.threads; other; other = other->next)
        while (other != thread && is_moving(other) && naps++ < MOST_NAPS)
            SYSCALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

static void assign_roots(const struct range_map *ranges, bool are_roots) {
    for (size_t i = 0; i < ranges->count; i++) {
        const struct range_value *range = (const struct range_value *)ranges->pages.start + i;
        if (!is_heap_address(range->start))
            assign_range(&roots, range->start, range->end, are_roots);
    }
}

/* The frames of exit() lie over those of main and its callees, whose stale pointers show through the gaps. */
static void add_thread(const struct thread *thread, bool is_exiting) {
    const uint64_t *registers = is_exiting ? thread->check->at_exit : thread->registers;
    struct range stack = stack_around(registers[STACK_POINTER]);
    uint64_t red_zone = is_exiting || thread->spares_red_zone ? 0 : STACK_RED_ZONE;
    uint64_t lowest_used = greater(stack.start, registers[STACK_POINTER] - red_zone);
    if (stack.end) {
        assign_range(&roots, stack.start, lowest_used, 0);
        assign_range(&roots, lowest_used, lesser(stack.end, checker.first_stack + PAGE), 1);
    }
    for (unsigned reg = 0; reg < REGISTERS; reg++)
        if (is_exiting || !(thread->undefined & undefined_bit(reg)))
            leaks_add_root(registers[reg]);
    leaks_add_root(thread->thread_pointer);
    leaks_add_root(thread->second_base);
}

static void add_roots(const struct thread *thread, bool at_exit) {
    roots.count = 0;
    assign_roots(&checker.mappings, true);
    assign_roots(&checker.dead_stacks, false);
    acquire_lightly(&process.lock);
    for (const struct module *module = modules; module; module = module->next)
        assign_range(&roots, module->data.start, module->data.end, 1);
    release(&process.lock);
    if (checker.first_break)
        assign_range(&roots, checker.first_break, (uint64_t)SYSCALL(brk, 0), 1);
    assign_range(&roots, checker.first_stack - checker.stack_limit, checker.first_stack + PAGE, 1);
    for (const struct thread *other = process.threads; other; other = other->next)
        if (is_sibling(other))
            add_thread(other, other == thread && at_exit && thread->check->has_called_exit);
    for (size_t i = 0; i < roots.count; i++) {
        const struct range_value *range = (const struct range_value *)roots.pages.start + i;
        visit_readable(range->start, range->end, leaks_add_root_memory);
    }
}

/* An undefined word may show a pointer that is long dead. */
static bool may_hold_pointer(uint64_t address) {
    return allowed_bytes(address, 1) && defined_bytes(address, sizeof address) == sizeof address;
}

static bool is_vtable(uint64_t address) {
    uint64_t function = 0;
    acquire_lightly(&process.lock);
    const struct module *module = modules;
    while (module && (address < module->span.start || address >= module->span.end))
        module = module->next;
    bool found = module && read_word(address, &function) && module_at(function);
    release(&process.lock);
    return found;
}

static bool send_leak(enum leak_kind kind, uint32_t stack, struct check_amount amount,
                      uint64_t indirect_bytes) {
    struct check_message *message = new_message(current_thread(), CHECK_LEAK);
    message->leak = kind;
    message->context = stack;
    message->size = amount.bytes;
    message->count = amount.blocks;
    message->other = indirect_bytes;
    stack_export(stack, &message->stack);
    return send_message(current_thread());
}

static void count_calls(struct check_totals *totals) {
    totals->allocated = (struct check_amount){0};
    totals->frees = 0;
    for (const struct thread *thread = process.threads; thread; thread = thread->next) {
        if (!thread->check)
            continue;
        totals->allocated.bytes += thread->check->cache.allocated.bytes;
        totals->allocated.blocks += thread->check->cache.allocated.blocks;
        totals->frees += thread->check->cache.freed_total.blocks;
    }
}

void search_for_leaks(struct thread *thread, uint8_t listed, enum search_purpose purpose) {
    bool at_exit = purpose == SEARCH_AT_EXIT;
    struct leak_search search = {checker.settings, listed,    visit_readable,
                                 may_hold_pointer, is_vtable, send_leak};
    lock_checker(thread);
    stop_others(thread);
    readable_open();
    leaks_begin(&search);
    add_roots(thread, at_exit);
    leaks_finish(&checker.last_search);
    count_calls(&checker.last_search);
    struct check_message *message = new_message(thread, CHECK_LEAKS_END);
    message->totals = checker.last_search;
    message->other = purpose;
    send_message(thread);
    readable_close();
    __atomic_store_n(&check_wants_pause, 0, __ATOMIC_RELAXED);
    release(&checker.lock);
}
