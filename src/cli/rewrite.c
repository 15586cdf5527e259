/* memtick rewrite: writes a copy of a program or library that traces itself. */
#include "cli/commands.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "cli/running.h"
#include "engine/rewrite/rewrite.h"
#include "engine/supervisor/carried.h"
#include "output/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { OPTION_TOOL = 256, OPTION_MODULE };

struct request {
    const char *input, *output;
    const char *tool;
    struct run_options run;
    char **modules;      /* an stb_ds array of whole options */
    char **tool_options; /* those after -- */
    bool quiet;
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "the file to write", 0},
    {"tool", OPTION_TOOL, "record|sim|heap|check", 0, "what the file runs under (default record)", 0},
    {"module", OPTION_MODULE, "PATTERN", 0,
     "log code in files whose names match, as well as in rewritten ones; may be repeated. The default is "
     "every file for a program, and no other for a library",
     0},
    {"quiet", 'q', NULL, 0, "say nothing but errors", 0},
    {0},
};

static const char *misuse(const struct request *request) {
    if (!request->input || !request->output || !*request->output)
        return "name a file and its copy, as in `memtick rewrite ./server -o server.traced`";
    if (is_same_file(request->input, request->output))
        return "-o would replace the input; name another file, and move it into place afterwards";
    if (request->run.tool != TOOL_RECORD && (request->modules || request->run.exact_time))
        return "--module and --time go only with --tool=record and --tool=sim";
    for (char **option = request->tool_options; option && *option; option++)
        if (!**option || strcmp(*option, "--") == 0)
            return "only the tool's options may follow --, and none may be empty";
    return NULL;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &request->run;
    else if (key == 'o')
        request->output = value;
    else if (key == 'q')
        request->quiet = true;
    else if (key == OPTION_TOOL)
        request->tool = parse_tool(value, &request->run.tool, state);
    else if (key == OPTION_MODULE && *value)
        arrput(request->modules, format_text("--module=%s", value));
    else if (key == ARGP_KEY_ARG && !request->input)
        request->input = value;
    else if (key == OPTION_MODULE || (key == ARGP_KEY_END && misuse(request)))
        argp_error(state, "%s", key == OPTION_MODULE ? "--module takes a name" : misuse(request));
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "INPUT -o OUTPUT [-- TOOL-OPTION...]",
    .doc =
        "Write a copy of a program or library that starts memtick whenever it is loaded.\v"
        "When the copy runs, MEMTICK_OUTPUT names its trace (default memtick-%p.mtk, where %p is the process "
        "id), or the JSON results of the other tools. MEMTICK_OFF=1 runs it natively, and MEMTICK_COMMAND "
        "says where memtick is if it has moved.\n\n"
        "Example: memtick rewrite /usr/bin/gzip -o gzip && MEMTICK_OUTPUT=gzip.mtk ./gzip -k FILE",
    .children = (const struct argp_child[]){{&time_parser, 0, NULL, 0}, {0}},
};

static struct elf_module *open_input(const char *path, struct stat *status, struct error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct elf_module *module = NULL;
    if (fd < 0 || fstat(fd, status) != 0)
        fail(error, "cannot read %s: %s", path, strerror(errno));
    else if (S_ISREG(status->st_mode) &&
             ((status->st_mode & (S_ISUID | S_ISGID)) || fgetxattr(fd, "security.capability", NULL, 0) > 0))
        fail(error, "%s is setuid, setgid or has capabilities, so it cannot be traced; rewrite a plain copy",
             path);
    else
        module = elf_module_open(fd, path, error);
    if (fd >= 0)
        close(fd);
    return module;
}

static bool add_hooks(const struct request *request, const struct elf_module *input,
                      struct rewritten_file *file, struct error *error) {
    char *memtick = realpath("/proc/self/exe", NULL);
    if (!memtick)
        return fail(error, "cannot learn where memtick is: %s; mount /proc", strerror(errno));
    const char **command = NULL;
    arrput(command, memtick);
    arrput(command, request->tool);
    if (request->run.exact_time)
        arrput(command, "--time=exact");
    for (size_t i = 0; i < arrlenu(request->modules); i++)
        arrput(command, request->modules[i]);
    for (char **option = request->tool_options; option && *option; option++)
        arrput(command, *option);
    arrput(command, NULL);
    bool is_hooked = rewrite_module(input, request->input, command, file, error);
    arrfree(command);
    free(memtick);
    return is_hooked;
}

static void show_progress(const char *module, uint64_t done, uint64_t total) {
    progress_show(basename(module), done, total);
}

static void suggest_next(const struct request *request, const struct rewritten_file *file,
                         uint64_t image_size) {
    const char *use = file->is_library ? "have a program load it" : "run it";
    if (strcmp(request->tool, "record") == 0)
        say("wrote %s, with an image of %s; next, %s with MEMTICK_OUTPUT=run.mtk, then `memtick info "
            "run.mtk`",
            request->output, in_bytes(image_size).text, use);
    else
        say("wrote %s, with an image of %s; next, %s and read its stderr", request->output,
            in_bytes(image_size).text, use);
}

static bool write_with_image(const struct request *request, struct rewritten_file *file,
                             struct output *output, struct error *error) {
    struct run_options run = request->run;
    if (file->is_library || request->modules)
        run.window.modules = (const char *[]){NULL};
    struct carried_image carried = {0};
    struct elf_module *module =
        elf_module_from_memory(file->bytes, arrlenu(file->bytes), request->input, error);
    bool is_written = module && make_carried_image(module, request->input, &run, file->image_gap,
                                                   show_progress, &carried, error);
    progress_clear();
    if (is_written) {
        describe_image(file, carried.name, image_size(carried.image));
        fwrite(file->bytes, 1, arrlenu(file->bytes), output->file);
        fwrite(image_bytes(carried.image), 1, image_size(carried.image), output->file);
        is_written = output_commit(output, error);
    }
    if (is_written && !request->quiet)
        suggest_next(request, file, image_size(carried.image));
    if (carried.image)
        image_close(carried.image);
    free(carried.name);
    elf_module_close(module);
    return is_written;
}

static bool open_output(const char *path, mode_t mode, struct output *output, struct error *error) {
    if (!output_open(output, path, error))
        return false;
    if (output->target)
        fchmod(fileno(output->file), mode & ACCESSPERMS);
    return !isatty(fileno(output->file)) || fail(error, "%s is a terminal; name a file", path);
}

static bool rewrite(const struct request *request, struct error *error) {
    struct stat status = {0};
    struct rewritten_file file = {0};
    struct output output = {0};
    struct elf_module *input = open_input(request->input, &status, error);
    bool is_done = input && add_hooks(request, input, &file, error) &&
                   open_output(request->output, status.st_mode, &output, error) &&
                   write_with_image(request, &file, &output, error);
    output_abandon(&output);
    arrfree(file.bytes);
    elf_module_close(input);
    return is_done;
}

int command_rewrite(int argc, char **argv) {
    struct request request = {.tool = "record", .run.tool = TOOL_RECORD};
    int own_count = 1;
    while (own_count < argc && strcmp(argv[own_count], "--") != 0)
        own_count++;
    request.tool_options = own_count < argc ? argv + own_count + 1 : NULL;
    argp_err_exit_status = EXIT_BAD_USAGE;
    argp_parse(&parser, own_count, argv, 0, NULL, &request);
    struct error error;
    bool is_done = rewrite(&request, &error);
    if (!is_done)
        say("%s", error.text);
    for (size_t i = 0; i < arrlenu(request.modules); i++)
        free(request.modules[i]);
    arrfree(request.modules);
    return is_done ? 0 : EXIT_BAD_FILE;
}
