/* The table of tools, and the one that serves `record` and `heap`. The session's modes tell those two apart.
 */
#include "engine/runtime/tool.h"

#include "engine/runtime/allocations.h"
#include "engine/runtime/log.h"

const struct runtime_tool *tool;

void choose_tool(void) {
    static const struct runtime_tool *const tools[TOOL_COUNT] = {
        [TOOL_RECORD] = &logging_tool, [TOOL_HEAP] = &logging_tool, [TOOL_CHECK] = &check_tool};
    tool = tools[process.session->tool];
}

/* System calls order threads and processes, so they are logged outside windows too. A run without accesses
 * has no use for them. */
static long log_syscall(struct thread *thread, struct syscall *call, syscall_handler *perform) {
    bool is_logged = process.session->modes[FOR_CHOSEN_MODULES] && !process.session->stopped;
    uint64_t number = (uint64_t)call->number, *arguments = call->arguments;
    if (is_logged) {
        log_stamp(thread);
        LOG_WORDS(thread, EVENT_SYSCALL, number, arguments[0], arguments[1], arguments[2], arguments[3],
                  arguments[4], arguments[5]);
    }
    if (logs_allocations())
        log_unmapping(thread, call);
    log_park(thread);
    long result = perform(thread, call);
    if (is_logged && !call->starts_thread) {
        LOG_WORDS(thread, EVENT_SYSCALL_END, number, (uint64_t)result);
        follow_thread_names(thread, call, result);
        if (number != SYS_futex) /* which is frequent, and shows its word in its arguments */
            log_kernel_buffers(thread, call, result);
    }
    if (logs_allocations()) {
        log_mapping(thread, call, result);
        follow_jit_files(thread, call, result);
    }
    if (is_logged && number == SYS_rt_sigreturn && call->sets_registers)
        LOG_WORDS(thread, EVENT_SIGNAL_RETURN, thread->pc);
    return result;
}

const struct runtime_tool logging_tool = {.logs_allocations = true, .syscall = log_syscall};
