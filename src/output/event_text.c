#include "output/event_text.h"

#include "format/heap_events.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define HEX "%#" PRIx64
#define DECIMAL "%" PRIu64

__attribute__((format(printf, 1, 2))) static struct words words(const char *format, ...) {
    struct words result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct words syscall_name(unsigned machine, uint64_t number) {
    const char *name = memtick_system_call_name(machine, number);
    return name ? words("%s", name) : words("syscall_" DECIMAL, number);
}

static struct words signal_name(uint64_t number) {
    const char *name = number < NSIG ? sigabbrev_np((int)number) : NULL;
    return name ? words("SIG%s", name) : words("signal " DECIMAL, number);
}

struct words describe_ending(int wait_status) {
    if (wait_status == -1)
        return words("ended in an unknown way");
    if (WIFSIGNALED(wait_status))
        return words("was killed by %s", signal_name(WTERMSIG(wait_status)).text);
    return words("exited with %d", WEXITSTATUS(wait_status));
}

static struct words describe_result(const char *call, uint64_t result) {
    enum { RESTARTS = 512, ERRNO_LIMIT = 4096 };
    const char *failure = -result < ERRNO_LIMIT && result ? strerrorname_np((int)-result) : NULL;
    if (-result == RESTARTS)
        return words("%s will be restarted", call);
    return failure ? words("%s failed with %s", call, failure) : words("%s returned " HEX, call, result);
}

static struct words describe_heap_event(const struct memtick_event *event) {
    const uint64_t *values = event->values;
    switch (event->kind) {
    case EVENT_ALLOCATE:
    case EVENT_RESIZED:
        return words("allocate " DECIMAL " bytes at " HEX, values[1], values[0]);
    case EVENT_FREE:
        return words("free " HEX, values[0] & ~FREE_FROM_POOL);
    case EVENT_RESIZE:
        return words("resize " HEX, values[0] & ~FREE_FROM_POOL);
    case EVENT_HEAP_END:
        return words("%s the heap at " HEX, values[1] ? "destroy" : "delete", values[0]);
    case EVENT_MAP:
        return words("map " DECIMAL " bytes at " HEX, values[1], values[0]);
    case EVENT_UNMAP:
        return words("unmap " DECIMAL " bytes at " HEX, values[1], values[0]);
    case EVENT_REMAP:
        return words("remap " HEX " to " DECIMAL " bytes at " HEX, values[0], values[3], values[2]);
    default:
        return (struct words){""};
    }
}

struct words given_name(const struct memtick_event *event) {
    return words("%.15s", (const char *)&event->values[1]);
}

struct words describe_event(unsigned machine, const struct memtick_event *event) {
    const uint64_t *values = event->values;
    switch (event->kind) {
    case MEMTICK_EVENT_SYSCALL:
        return words("%s(" HEX ", " HEX ", " HEX ", " HEX ", " HEX ", " HEX ")",
                     syscall_name(machine, values[0]).text, values[1], values[2], values[3], values[4],
                     values[5], values[6]);
    case MEMTICK_EVENT_SYSCALL_END:
        return describe_result(syscall_name(machine, values[0]).text, values[1]);
    case MEMTICK_EVENT_STALL:
        return words("waited " DECIMAL " ticks for memtick",
                     event->tsc > values[0] ? event->tsc - values[0] : 0);
    case MEMTICK_EVENT_SIGNAL:
        return words("%s at " HEX ", handled at " HEX, signal_name(values[0]).text, values[1], values[2]);
    case MEMTICK_EVENT_SIGNAL_RETURN:
        return words("return from a signal handler to " HEX, values[0]);
    case MEMTICK_EVENT_FINALISED:
        return words("the rewritten file at " HEX " has run its destructors", values[0]);
    case MEMTICK_EVENT_THREAD_NAME:
        return values[0] ? words("name thread " DECIMAL " %s", values[0], given_name(event).text)
                         : words("take the name %s", given_name(event).text);
    case MEMTICK_EVENT_WINDOW:
        return words("logging %s", values[0] ? "starts" : "stops");
    default:
        return describe_heap_event(event);
    }
}

struct words describe_record(const struct memtick_record *record) {
    switch (record->kind) {
    case MEMTICK_SPACE_START:
        return words("process %u %s %s", record->pid, record->parent ? "is forked from" : "runs",
                     record->text);
    case MEMTICK_PROCESS_END:
        return words("process %u %s", record->pid, describe_ending(record->wait_status).text);
    case MEMTICK_THREAD_START:
        return words("thread %u starts in process %u", record->tid, record->pid);
    case MEMTICK_THREAD_END:
        return words("thread %u ends", record->tid);
    case MEMTICK_MODULE_LOAD:
        return words("load " HEX "-" HEX " %s", record->start, record->end, record->text);
    case MEMTICK_MODULE_UNLOAD:
        return words("unload " HEX "-" HEX, record->start, record->end);
    case MEMTICK_GAP:
        return words("gap in process %u: %s", record->pid, record->text);
    default:
        return (struct words){""};
    }
}
