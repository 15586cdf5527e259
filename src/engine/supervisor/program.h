/* Works out what running a command would load, and whether that can be traced. */
#pragma once

#include "abi/session.h"
#include "base/error.h"

struct program {
    char *name;       /* as found through PATH */
    char *path;       /* of the ELF file, once #! lines are followed */
    char **arguments; /* an stb_ds array, ending with NULL, with any interpreters in front */
    char **owned;     /* likewise: the texts to free */
    int fd;
    bool is_privileged; /* running it would change the user, the group or the capabilities */
};

/* On failure, sets `exit_code` to EXIT_NOT_FOUND or EXIT_CANNOT_RUN. The program must be freed either way. */
bool find_program(char *const *arguments, struct program *program, int *exit_code, struct error *error);
void free_program(struct program *program);

/* The file that a traced process starts as. The caller frees the result. */
char *find_runtime(struct error *error);
