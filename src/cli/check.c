/* memtick check: runs a program and reports its heap errors. */
#include "cli/commands.h"

#include "base/memory.h"
#include "check/json.h"
#include "cli/check_flags.h"
#include "cli/output.h"
#include "cli/running.h"
#include "cli/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static uint64_t receive(void *checker, uint32_t thread, struct check_message *message) {
    return checker_receive(checker, thread, message);
}

static void make_room_for_shadow(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
        setrlimit(RLIMIT_STACK, &(struct rlimit){STACK_LIMIT_DURING_EXEC, limit.rlim_max});
}

/* A run lets go of stdout, so JSON that is bound for it needs a copy. */
static bool open_json(struct output *json, const char *path, struct error *error) {
    if (!output_open(json, path, error))
        return false;
    if (json->file == stdout)
        json->file = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    return json->file || fail(error, "cannot write JSON to stdout, which is closed; name a file");
}

static bool check(struct check_request *request, struct run *run, struct checker *checker, int *wait_status,
                  struct error *error) {
    struct output json = {0};
    const char *outputs[] = {request->json, request->options.text.pattern, request->options.xml.pattern};
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (is_program_file(outputs[i], request->options.program))
            return fail(error, "an output would replace the program; name another file");
    if (!report_prepare(&request->options, error) ||
        (request->json && !open_json(&json, request->json, error)))
        return false;
    make_room_for_shadow();
    if (!run_execute(run, checker_sink(checker), wait_status, error) || !checker_finish(checker, error)) {
        output_abandon(&json);
        return false;
    }
    struct check_results results = checker_results(checker);
    if (results.counts.errors && request->options.error_exit_code && WIFEXITED(*wait_status))
        *wait_status = W_EXITCODE(request->options.error_exit_code & 0xff, 0);
    return !request->json || output_commit_json(&json, check_results_json(&results), error);
}

int command_check(int argc, char **argv) {
    struct check_request request;
    check_parse_flags(argc, argv, &request);
    struct checker *checker = checker_create(&request.options);
    struct run_options options = {
        .arguments = request.options.program,
        .tool = TOOL_CHECK,
        .warn = warn_user,
        .check = {request.options.settings, receive, checker},
    };
    struct error error;
    int exit_code = EXIT_OWN_FAILURE, wait_status = 0;
    struct run *run = run_create(&options, &exit_code, &error);
    bool checked = run && check(&request, run, checker, &wait_status, &error);
    if (run)
        run_destroy(run);
    checker_destroy(checker);
    suppressions_free(request.options.suppressions);
    if (checked)
        exit_like(wait_status);
    say("%s", error.text);
    return exit_code;
}
