/* memtick window: starts or stops the logging of a run, from another shell. */
#include "cli/commands.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "base/text.h"
#include "engine/supervisor/run.h"

#include <argp.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

struct request {
    pid_t pid;
    enum window_command command;
};

static error_t parse_operand(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    char *end = NULL;
    if (key == ARGP_KEY_ARG && state->arg_num == 0) {
        long pid = strtol(value, &end, 10);
        if (*end || pid <= 0 || pid > INT_MAX)
            argp_error(state, "give the process id first, then start or stop");
        request->pid = (pid_t)pid;
    } else if (key == ARGP_KEY_ARG && state->arg_num == 1 && strcasecmp(value, "start") == 0) {
        request->command = WINDOW_COMMAND_START;
    } else if (key == ARGP_KEY_ARG && state->arg_num == 1 && strcasecmp(value, "stop") == 0) {
        request->command = WINDOW_COMMAND_STOP;
    } else if (key == ARGP_KEY_ARG || (key == ARGP_KEY_END && !request->command)) {
        argp_error(state, "give a process id, then start or stop");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .parser = parse_operand,
    .args_doc = "PID start|stop",
    .doc = "Start or stop the logging of a running program.\v"
           "PID is that of memtick or of any process that it traces.\n\n"
           "Example: memtick record --start-paused -- ./server & memtick window $! start",
};

/* The signal would kill a process that does not wait for it. A supervisor is known by its waiting thread's
 * name. */
static bool is_supervisor(pid_t pid) {
    char *pattern = format_text("/proc/%d/task/*/comm", pid), name[32];
    glob_t threads = {0};
    bool found = false;
    glob(pattern, GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc && !found; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        found = file && fgets(name, sizeof name, file) && strcmp(name, WINDOW_THREAD_NAME "\n") == 0;
        if (file)
            fclose(file);
    }
    globfree(&threads);
    free(pattern);
    return found;
}

static pid_t parent_of(pid_t pid) {
    char *path = format_text("/proc/%d/status", pid), line[256];
    FILE *file = fopen(path, "re");
    pid_t parent = 0;
    while (file && !parent && fgets(line, sizeof line, file))
        if (starts_with(line, "PPid:"))
            parent = (pid_t)strtol(line + 5, NULL, 10);
    if (file)
        fclose(file);
    free(path);
    return parent;
}

/* Waits for the answer, since the caller may go on to set the program to work. None comes from a supervisor
 * that may not signal this process, or that is stopped. */
static bool send_command(pid_t supervisor, enum window_command command) {
    sigset_t answer;
    sigemptyset(&answer);
    sigaddset(&answer, WINDOW_ANSWER);
    sigprocmask(SIG_BLOCK, &answer, NULL);
    if (sigqueue(supervisor, WINDOW_SIGNAL, (union sigval){.sival_int = (int)command}) != 0)
        return false;
    sigtimedwait(&answer, NULL, &(struct timespec){.tv_sec = 2});
    return true;
}

int command_window(int argc, char **argv) {
    struct request request = {0};
    argp_err_exit_status = EXIT_BAD_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, &request);
    pid_t supervisor = request.pid;
    while (supervisor && !is_supervisor(supervisor))
        supervisor = parent_of(supervisor);
    if (!supervisor) {
        say("process %d is neither memtick running a program, nor traced by it; `pgrep -a memtick` lists "
            "runs",
            request.pid);
        return EXIT_FAILURE;
    }
    if (!send_command(supervisor, request.command)) {
        say("cannot reach process %d: %s; run this as the same user", supervisor, strerror(errno));
        return EXIT_FAILURE;
    }
    return 0;
}
