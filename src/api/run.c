/* Joins the supervisor to a live reader. */
#include "api/open.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/threads.h"
#include "engine/supervisor/program.h"
#include "trace/read/live.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct feeder {
    struct run *run;
    struct live *live;
    pthread_t thread;
    bool has_thread;
    sigset_t signals; /* the caller's mask, which the program inherits */
};

static void *feed(void *argument) {
    struct feeder *feeder = argument;
    struct error error;
    int wait_status = -1;
    pthread_sigmask(SIG_SETMASK, &feeder->signals, NULL);
    volatile bool followed = false;
    if (!ATTEMPT(followed = run_execute(feeder->run, live_sink(feeder->live), &wait_status, &error))) {
        run_abandon(feeder->run);
        fail(&error, OUT_OF_MEMORY);
    }
    live_end(feeder->live, wait_status, followed ? NULL : error.text);
    return NULL;
}

static void program_ended(void *context) {
    struct feeder *feeder = context;
    if (feeder->has_thread)
        pthread_join(feeder->thread, NULL);
    pthread_sigmask(SIG_SETMASK, &feeder->signals, NULL);
}

static void reader_closed(void *context) {
    struct feeder *feeder = context;
    run_destroy(feeder->run);
    free(feeder);
}

static bool start_feeding(struct feeder *feeder, struct error *error) {
    feeder->signals = block_sent_signals();
    int failure = pthread_create(&feeder->thread, NULL, feed, feeder);
    feeder->has_thread = !failure;
    if (failure)
        live_end(feeder->live, -1, NULL);
    return !failure || fail(error, "cannot start a thread: %s; raise `ulimit -u`", strerror(failure));
}

struct memtick_reader *reader_run(const struct run_options *run, const struct memtick_options *options,
                                  int *exit_code, struct error *error) {
    struct run_options live = *run;
    live.is_read_live = true;
    struct run *created = run_create(&live, exit_code, error);
    if (!created)
        return NULL;
    *exit_code = EXIT_OWN_FAILURE;
    struct feeder *feeder = allocate(1, sizeof *feeder);
    feeder->run = created;
    struct live_hooks hooks = {program_ended, reader_closed, feeder};
    struct memtick_reader *reader = live_open(options, hooks, &feeder->live, error);
    if (!reader) {
        reader_closed(feeder);
    } else if (!start_feeding(feeder, error)) {
        memtick_close(reader);
        return NULL;
    }
    return reader;
}

bool is_program_file(const char *path, char *const *arguments) {
    if (!path || !arguments || !*arguments || access(path, F_OK) != 0)
        return false;
    struct program program;
    struct error unused;
    int exit_code;
    find_program(arguments, &program, &exit_code, &unused);
    bool is_same = is_same_file(path, program.name) || is_same_file(path, program.path);
    free_program(&program);
    return is_same;
}
