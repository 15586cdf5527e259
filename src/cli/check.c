/* memtick check: runs a program and reports its heap errors. */
#include "cli/commands.h"

#include "api/open.h"
#include "base/exit.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "cli/check_flags.h"
#include "cli/running.h"
#include "output/check_json.h"
#include "output/file.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static uint64_t receive(void *checker, uint32_t thread, struct check_message *message) {
    return checker_receive(checker, thread, message);
}

/* As Valgrind, each process has had its own. */
static int judged(const struct check_options *options, const struct check_results *results, int wait_status) {
    if (!options->error_exit_code || options->is_valgrind || !WIFEXITED(wait_status))
        return wait_status;
    if (results->is_unsound) {
        say("the run was not wholly checked, so it fails under --error-exitcode");
        return W_EXITCODE(EXIT_OWN_FAILURE, 0);
    }
    return results->counts.errors ? W_EXITCODE(options->error_exit_code & 0xff, 0) : wait_status;
}

static bool check(struct check_request *request, struct run *run, struct checker *checker, int *wait_status,
                  struct error *error) {
    struct output json = {0};
    const char *outputs[] = {request->json, request->options.text.pattern, request->options.xml.pattern};
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (is_program_file(outputs[i], request->options.program))
            return fail(error, "an output would replace the program; name another file");
    if (!report_prepare(&request->options, error) ||
        (request->json && !output_open(&json, request->json, error)))
        return false;
    request->options.parent_pid = (uint32_t)(request->options.is_valgrind ? getppid() : getpid());
    if (request->options.is_valgrind)
        run_in_place(run);
    if (!run_execute(run, checker_sink(checker), wait_status, error) || !checker_finish(checker, error)) {
        output_abandon(&json);
        return false;
    }
    struct check_results results = checker_results(checker);
    *wait_status = judged(&request->options, &results, *wait_status);
    fail_attached_program(WEXITSTATUS(*wait_status));
    return !request->json || output_commit_json(&json, check_results_json(&results), error);
}

static int run_checker(int argc, char **argv, bool is_valgrind) {
    struct check_request request;
    check_parse_flags(argc, argv, is_valgrind, &request);
    struct checker *checker = checker_create(&request.options);
    struct run_options options = {
        .arguments = request.options.program,
        .tool = TOOL_CHECK,
        .warn = warn_user,
        .check = {request.options.settings, request.allocator_soname, receive, checker},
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
    return is_valgrind && exit_code == EXIT_OWN_FAILURE ? VALGRIND_FAILURE : exit_code;
}

int command_check(int argc, char **argv) {
    return run_checker(argc, argv, false);
}

int command_valgrind(int argc, char **argv) {
    return run_checker(argc, argv, true);
}
