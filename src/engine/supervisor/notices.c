/* Tells the user, once each, of whatever the run could not do. */
#include "engine/supervisor/supervisor.h"

#include "base/memory.h"

#include <stb_ds.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NOTICE_LIMIT = 100 };

void notify(struct run *run, const char *format, ...) {
    char text[2 * PATH_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < arrlenu(run->notices); i++)
        if (strcmp(run->notices[i], text) == 0)
            return;
    if (arrlenu(run->notices) > NOTICE_LIMIT || !run->options.warn)
        return;
    arrput(run->notices, format_text("%s", text));
    run->options.warn(arrlenu(run->notices) > NOTICE_LIMIT
                          ? "further warnings are left out; `memtick info` lists every gap"
                          : text);
}

/* The subject goes between the two parts. */
static const struct {
    const char *before, *after;
} gap_texts[GAP_KINDS] = {
    [GAP_NONE] = {"something at ", " is not traced"},
    [GAP_INSTRUCTION] = {"the instruction at ", " cannot be decoded, so it ran untraced"},
    [GAP_UNSUPPORTED] = {"the instruction at ", " cannot be followed, so the process goes on untraced"},
    [GAP_SECCOMP] = {"a seccomp filter, set at ",
                     ", forbids memtick's system calls, so the process goes on untraced"},
    [GAP_SINGLE_STEP] = {"the program steps itself with the trap flag, near ",
                         ", so the process goes on untraced"},
    [GAP_NO_MEMORY] = {"memtick could not get memory in the process, at ", ", so it goes on untraced"},
    [GAP_PRIVILEGED] = {"", " is setuid, setgid or has capabilities, so it ran untraced"},
    [GAP_FOREIGN_PROGRAM] = {"", " is a 32-bit or other foreign program, so it ran untraced"},
    [GAP_UNREADABLE_PROGRAM] = {"", " cannot be read, so it ran untraced"},
    [GAP_NO_RUNTIME] = {"", " was started where memtick is out of reach (a chroot without /proc, or another "
                            "IPC namespace), so it ran untraced"},
    [GAP_DEBUGGED] = {"the process asked for a debugger, at ",
                      ", which must see its own code, so it goes on untraced"},
    [GAP_EARLIER_THREAD] = {"thread ", " was running before the rewritten file was loaded, so it and the "
                                       "threads that it starts are untraced"},
    [GAP_PATCHED_CODE] =
        {"the code in the page at ",
         " was patched from outside the run, as by a debugger or a uprobe, and the patch did not run"},
    [GAP_REWRITTEN_FILE] =
        {"", " was overwritten while it was loaded, so some of its old code may have run afterwards"},
    [GAP_UNSEEN_SEQUENCE] = {"the restartable sequence at ",
                             " was not recognised, so it was not kept atomic"},
    [GAP_STUCK_SEQUENCE] = {"the restartable sequence at ",
                            " ran while another process was stopped or killed inside one"},
    [GAP_OVERWRITTEN] = {"the program overwrote ", ", which is lost"},
};

void report_gap(struct run *run, uint32_t pid, uint32_t tid, enum gap kind, const char *subject) {
    kind = kind < GAP_KINDS ? kind : GAP_NONE;
    char *reason = format_text("%s%s%s", gap_texts[kind].before, subject, gap_texts[kind].after);
    send_record(run, (struct record){RECORD_GAP, read_clock_in_order(), .gap = {pid, tid, reason}});
    notify(run, "gap in process %u: %s", pid, reason);
    free(reason);
}
