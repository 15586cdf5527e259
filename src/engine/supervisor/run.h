/* Runs a program under the engine and sends all that it does to a sink. */
#pragma once

#include "abi/check.h"
#include "abi/tool.h"
#include "base/error.h"
#include "format/sink.h"

#include <sys/types.h>

/* Which part of the run is logged. All zero means the whole run. */
struct window_options {
    const char **only_in; /* functions; NULL-terminated */
    const char **modules; /* shell patterns for file names; NULL-terminated */
    uint64_t skip_instructions, instruction_limit;
    bool start_paused;
    bool may_stop; /* the sink may become full */
};

struct check_receiver {
    struct check_settings settings;
    const char
        *allocator_soname; /* a pattern for the modules, besides libc, whose malloc is replaced; or NULL */
    /* Returns the reply. Called from the thread in run_execute, after the sink has heard of `thread`. */
    uint64_t (*receive)(void *context, uint32_t thread, struct check_message *message);
    void *context;
};

struct run_options {
    char *const *arguments; /* the program, found through PATH, and its arguments */
    enum tool tool;
    bool exact_time, reference;
    bool is_embedded;  /* in a client of libmemtick, whose descriptors are left alone */
    bool is_read_live; /* its reader waits for watermarks */
    struct window_options window;
    const char **pools;             /* as parse_pool reads them; NULL-terminated */
    struct check_receiver check;    /* TOOL_CHECK */
    void (*warn)(const char *text); /* for gaps and other shortfalls; called from the thread in run_execute */
};

/* Another process opens or closes a run's window by queueing this signal to it, with one of these values. */
#define WINDOW_THREAD_NAME "memtick-signals"
#define WINDOW_SIGNAL (SIGRTMAX - 1)
#define WINDOW_ANSWER SIGURG /* once it is done; a sender that does not wait for this ignores it */
enum window_command { WINDOW_COMMAND_START = 0x4d540001, WINDOW_COMMAND_STOP, WINDOW_COMMAND_QUIT };

/* A process that asks to be traced, through a rewritten file's stub. */
struct attachment {
    pid_t pid;
    int pidfd, reply_fd;
    bool is_for_library;    /* then only rewritten files are logged, unless others are chosen */
    bool is_in_place;       /* rather, it is the command's own: see run_in_place */
    uint8_t exit_code;      /* if not 0 by the time of run_destroy, the last process exits with it */
    void (*on_ready)(void); /* called just before the process is let in; or NULL */
};

/* The next run takes that process over, and its `arguments` only describe it. Its wait status is 0. */
void run_attach_next(const struct attachment *attachment);

struct run;

/* Checks the program and the store and starts nothing, so that outputs can be opened afterwards.
 * On failure, sets `exit_code` to one of the three above. */
struct run *run_create(const struct run_options *options, int *exit_code, struct error *error);

/* Makes this very process the program, and returns in a new one, which is to call run_execute. That then
 * waits only for the processes that are traced, and gives a wait status of 0. Where that cannot be, it does
 * nothing. */
void run_in_place(struct run *run);

/* Returns when every process has ended and RECORD_RUN_END has been sent. It may be called from any thread,
 * but other threads must block all signals and start no child process meanwhile. */
bool run_execute(struct run *run, struct sink *sink, int *wait_status, struct error *error);

/* After memory ran out in run_execute. Once the calling thread has ended, the program goes on untraced. */
void run_abandon(struct run *run);

/* Only after the sink has released every piece. */
void run_destroy(struct run *run);

/* run_execute leaves signals blocked. This lets those through that ask a process to end. */
void unblock_ending_signals(void);
