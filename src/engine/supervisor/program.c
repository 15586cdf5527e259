#include "engine/supervisor/program.h"

#include "abi/privilege.h"
#include "abi/script.h"
#include "base/memory.h"
#include "elf/module.h"
#include "engine/supervisor/run.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* 0, or why the kernel would not run the file. */
static int obstacle(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

/* As a shell does: the first that can be run, or else the first that exists. */
static char *search_path(const char *name) {
    const char *directories = getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin";
    char *found = NULL;
    for (const char *start = directories, *end = start; *name && (end == directories || *end);
         start = end + 1) {
        end = strchrnul(start, ':');
        char *path = end == start ? format_text("./%s", name)
                                  : format_text("%.*s/%s", (int)(end - start), start, name);
        int cause = obstacle(path);
        if (!cause || (cause == EACCES && !found && access(path, F_OK) == 0)) {
            free(found);
            found = path;
        } else {
            free(path);
        }
        if (!cause || !*end)
            break;
    }
    return found;
}

static char *keep(struct program *program, char *text) {
    arrput(program->owned, text);
    return text;
}

static bool open_file(struct program *program, int *exit_code, struct error *error) {
    int cause = obstacle(program->path);
    program->fd = cause ? -1 : open(program->path, O_RDONLY | O_CLOEXEC);
    if (program->fd >= 0)
        return true;
    cause = cause ? cause : errno;
    if (program->path != program->name) {
        bool is_crlf = program->path[strlen(program->path) - 1] == '\r';
        return fail(error, "%s: its interpreter %s: %s; %s", program->name, program->path, strerror(cause),
                    is_crlf ? "save the script with LF line ends, not CRLF" : "correct the #! line");
    }
    if (cause == ENOENT || cause == ENOTDIR)
        *exit_code = EXIT_NOT_FOUND;
    return fail(error, "%s: %s; %s", program->path, strerror(cause),
                cause == EACCES ? "it must be readable and executable (chmod +rx)"
                                : "check the program's path");
}

static void prepend_argument(struct program *program, char *argument) {
    arrput(program->arguments, NULL);
    memmove(program->arguments + 1, program->arguments, (arrlenu(program->arguments) - 1) * sizeof argument);
    program->arguments[0] = argument;
}

/* Returns whether the open file is a script, which it then replaces by its interpreter. */
static bool follow_script(struct program *program) {
    char head[SCRIPT_HEAD_SIZE] = {0};
    struct script_line line;
    if (pread(program->fd, head, sizeof head, 0) < 0 || !parse_script_line(head, &line))
        return false;
    program->arguments[0] = program->path;
    if (line.argument)
        prepend_argument(program, keep(program, format_text("%s", line.argument)));
    program->path = keep(program, format_text("%s", line.interpreter));
    prepend_argument(program, program->path);
    close(program->fd);
    program->fd = -1;
    return true;
}

static bool is_privileged(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && (changes_identity(&status, geteuid(), getegid()) ||
                                       (geteuid() != 0 && fgetxattr(fd, "security.capability", NULL, 0) > 0));
}

static bool check_elf(struct program *program, struct error *error) {
    struct elf_module *module = elf_module_open(program->fd, program->path, error);
    if (!module)
        return false;
    const char *interpreter = elf_module_interpreter(module);
    int cause = interpreter ? obstacle(interpreter) : 0;
    if (cause)
        fail(error, "%s: its loader %s: %s; install it, or relink the program", program->path, interpreter,
             strerror(cause));
    elf_module_close(module);
    program->is_privileged = is_privileged(program->fd);
    return !cause;
}

bool find_program(char *const *arguments, struct program *program, int *exit_code, struct error *error) {
    *program = (struct program){.fd = -1};
    char *name = strchr(arguments[0], '/') ? format_text("%s", arguments[0]) : search_path(arguments[0]);
    *exit_code = name ? EXIT_CANNOT_RUN : EXIT_NOT_FOUND;
    if (!name)
        return fail(error, "%s: command not found; give its path, or add its directory to PATH",
                    arguments[0]);
    program->path = program->name = keep(program, name);
    do
        arrput(program->arguments, *arguments);
    while (*arguments++);
    for (int depth = 0; depth <= SCRIPT_DEPTH_LIMIT; depth++) {
        if (!open_file(program, exit_code, error))
            return false;
        if (!follow_script(program))
            return check_elf(program, error);
    }
    return fail(error, "%s: too many levels of #! lines; name a real interpreter in one", program->name);
}

void free_program(struct program *program) {
    if (program->fd >= 0)
        close(program->fd);
    for (size_t i = 0; i < arrlenu(program->owned); i++)
        free(program->owned[i]);
    arrfree(program->owned);
    arrfree(program->arguments);
}

/* The command, or the library if this code is part of that. Not by /proc, which may be missing. */
static const char *own_file(void) {
    Dl_info own, command;
    bool in_library = dladdr((void *)own_file, &own) && dladdr((void *)getauxval(AT_PHDR), &command) &&
                      own.dli_fbase != command.dli_fbase;
    return in_library ? own.dli_fname : (const char *)getauxval(AT_EXECFN);
}

char *find_runtime(struct error *error) {
    /* From a build tree's top or a folder in it; from bin or lib; from a multiarch lib. */
    static const char *const places[] = {"src/engine/runtime", "../engine/runtime", "../libexec/memtick",
                                         "../../libexec/memtick"};
    char *own = realpath(own_file(), NULL), *found = NULL;
    const char *directory = own ? dirname(own) : ".";
    for (size_t i = 0; i < COUNT_OF(places) && !found; i++) {
        char *path = format_text("%s/%s/memtick-runtime", directory, places[i]);
        found = realpath(path, NULL);
        free(path);
    }
    if (!found)
        fail(error, "cannot find memtick-runtime in %s/../libexec/memtick; build or install memtick again",
             directory);
    free(own);
    return found;
}
