/* In place of run.c, on an architecture that can only read traces. */
#include "api/open.h"

struct memtick_reader *reader_run(const struct run_options *run, const struct memtick_options *options,
                                  int *exit_code, struct error *error) {
    (void)options;
    *exit_code = EXIT_OWN_FAILURE;
    fail(error, "cannot run %s, as memtick only reads traces on this architecture; record it on x86-64",
         *run->arguments);
    return NULL;
}

bool is_program_file(const char *path, char *const *arguments) {
    (void)path, (void)arguments;
    return false;
}
