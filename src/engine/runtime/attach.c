#include "engine/runtime/attach.h"

#include "engine/runtime/channel.h"
#include "engine/runtime/processor.h"
#include "engine/runtime/sequences.h"
#include "engine/runtime/tool.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <time.h>

enum { SUPERVISOR_CHECK_NS = 100 * 1000 * 1000, LINKS_WITH_ONE_THREAD = 3 };

static bool has_other_threads(void) {
    struct stat status = {0};
    SYSCALL(newfstatat, AT_FDCWD, "/proc/self/task", &status, 0);
    return status.st_nlink != LINKS_WITH_ONE_THREAD;
}

static void take_over_thread(struct thread *thread, const struct attach_request *request) {
    memcpy(thread->registers, request->registers, sizeof thread->registers);
    thread->flags = request->flags;
    thread->pc = request->pc;
    thread->group = &thread->own_group;
    read_thread_pointer(thread);
    thread->second_base = context_address();
    SYSCALL(sigaltstack, NULL, &thread->signal_stack);
    find_rseq_area(thread);
    adopt_thread(thread);
    take_over_actions(thread->group);
    take_over_mask(thread);
}

static _Noreturn void take_over(struct thread *thread, const struct attach_request *request, uint64_t stub) {
    take_over_thread(thread, request);
    SYSCALL(readlink, "/proc/self/exe", process.program_path, sizeof process.program_path - 1);
    append_text((char *)thread->channel->mailbox.bytes, process.program_path);
    begin_channel(thread, BY_EXEC, false);
    if (process.has_native_threads)
        ask_supervisor(thread, REQUEST_REPORT_NATIVE_THREADS);
    TELL_TOOL(start, thread, (struct layout_choices){0});
    adopt_mappings(thread, stub);
    for (const struct module *module = modules; module; module = module->next)
        if (request->interpreter_base && module->bias == request->interpreter_base)
            process.interpreter = module->code;
    if (!request->is_at_entry)
        TELL_TOOL(catch_up);
    start_thread(thread);
}

const char *attach_runtime(const struct attach_request *request, uint64_t unused, uint64_t is_call) {
    (void)unused;
    (void)is_call;
    relocate_self();
    process.was_attached = true;
    process.has_native_threads = has_other_threads();
    if (!read_mappings())
        return "cannot read /proc/self/maps";
    struct thread *thread = allocate_thread();
    if (!thread || !attach_session(request->session) || !(thread->channel = attach_channel(NULL, 0)))
        return "cannot attach memtick's shared memory; raise `ulimit -v`";
    const char *refusal = tool->refuse_attaching ? tool->refuse_attaching() : NULL;
    if (refusal)
        return refusal;
    take_over(thread, request, (uint64_t)__builtin_return_address(0));
}

/* A supervisor that has been killed is known by its having let go of the session. */
static void await_results(void) {
    struct shmid_ds segment = {0};
    while (!__atomic_load_n(&process.session->is_closed, __ATOMIC_ACQUIRE) &&
           !SYSCALL(shmctl, process.session_id, IPC_STAT, &segment) && segment.shm_nattch > 1)
        SYSCALL(futex, &process.session->is_closed, FUTEX_WAIT, 0,
                &(struct timespec){.tv_nsec = SUPERVISOR_CHECK_NS});
}

/* Nobody waits for the supervisor, so the last process does: whoever waits for that then finds the results
 * whole. Its other threads must not run on meanwhile. */
uint32_t leave_session(struct thread *thread) {
    thread->group->is_exiting = true;
    __atomic_store_n(&thread->group->detached, true, __ATOMIC_SEQ_CST);
    call_all_threads();
    if (!ask_supervisor(thread, REQUEST_LEAVE) || !thread->channel->mailbox.is_last)
        return 0;
    await_results();
    return process.session->exit_code;
}
