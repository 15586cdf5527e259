#include "elf/libraries.h"

#include "base/memory.h"
#include "base/text.h"
#include "elf/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_path(struct library_list *list, const char *path) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->paths[i], path) == 0)
            return;
    list->paths = reallocate(list->paths, list->count + 1, sizeof *list->paths);
    list->paths[list->count++] = format_text("%s", path);
}

/* A line is "\tNAME => PATH (0xADDRESS)" or "\tPATH (0xADDRESS)"; anything else is a complaint. */
static void read_line(char *line, struct library_list *list, struct error *complaint) {
    line[strcspn(line, "\n")] = '\0';
    char *address = strrchr(line, '(');
    if (line[0] != '\t' || !address || address[-1] != ' ') {
        fail(complaint, "%s", line + strspn(line, "\t"));
        return;
    }
    address[-1] = '\0';
    const char *arrow = strstr(line, " => ");
    const char *path = arrow ? arrow + strlen(" => ") : line + 1;
    if (access(path, F_OK) == 0)
        add_path(list, path);
}

static int spawn_loader(const char *loader, const char *path, int output, pid_t *child) {
    const char *arguments[] = {loader, "--list", path, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int code = posix_spawn(child, loader, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static void read_listing(int fd, struct library_list *list, struct error *complaint) {
    FILE *listing = fdopen(fd, "r");
    char *line = NULL;
    size_t room = 0;
    while (listing && getline(&line, &room, listing) > 0)
        read_line(line, list, complaint);
    free(line);
    listing ? fclose(listing) : close(fd);
}

static bool ask_loader(const char *loader, const char *path, struct library_list *list, struct error *error) {
    int ends[2], status = 0;
    pid_t child = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail(error, "cannot list the libraries of %s: %s", path, strerror(errno));
    int code = spawn_loader(loader, path, ends[1], &child);
    close(ends[1]);
    struct error complaint = {"its interpreter failed"};
    read_listing(ends[0], list, &complaint);
    if (code != 0)
        return fail(error, "cannot run %s, the interpreter of %s: %s", loader, path, strerror(code));
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status == 0 || fail(error, "cannot list the libraries of %s: %s", path, complaint.text);
}

static bool list_for_module(const struct elf_module *module, const char *path, struct library_list *list,
                            struct error *error) {
    const char *interpreter = elf_module_interpreter(module);
    if (interpreter)
        add_path(list, interpreter);
    /* An interpreter that is no ld.so might take `--list` to mean anything. */
    if (!module_dynamic(module, DT_NEEDED) || (interpreter && !starts_with(basename(interpreter), "ld")))
        return true;
    /* A program's $ORIGIN is where its links lead. */
    char *real = realpath(path, NULL);
    bool listed = ask_loader(interpreter ?: module->architecture->loader, real ? real : path, list, error);
    free(real);
    return listed;
}

bool list_libraries(const char *path, struct library_list *list, struct error *error) {
    *list = (struct library_list){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail(error, "cannot open %s: %s", path, strerror(errno));
    struct elf_module *module = elf_module_open(fd, path, error);
    close(fd);
    bool listed = module && list_for_module(module, path, list, error);
    elf_module_close(module);
    if (!listed)
        library_list_free(list);
    return listed;
}

void library_list_free(struct library_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (struct library_list){0};
}
