/* Chooses the command. */
#include "cli/commands.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int command_help(int argc, char **argv);

#if HAS_ENGINE
#define WITH_ENGINE(command) command
#else
#define WITH_ENGINE(command) lack_engine

static int lack_engine(int argc, char **argv) {
    (void)argc;
    say("`%s` needs x86-64; on this architecture memtick only reads traces", argv[0]);
    return EXIT_BAD_USAGE;
}
#endif

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"record", WITH_ENGINE(command_record), "run a program and store its memory accesses"},
    {"prepare", WITH_ENGINE(command_prepare), "translate programs ahead of time"},
    {"window", WITH_ENGINE(command_window), "start or stop the logging of a running program"},
    {"sim", command_sim, "simulate caches, and name the data that misses or is shared"},
    {"report", command_report, "draw a run's caches, sharing and heap on one page"},
    {"info", command_info, "say what a trace holds, and how its run ended"},
    {"dump", command_dump, "list the accesses of a trace, in time order"},
    {"heap", command_heap, "show who allocates, who leaks and what makes the peak"},
    {"export", command_export, "write a trace in a simulator's or viewer's format"},
    {"check", WITH_ENGINE(command_check), "find a program's heap errors, in place of Valgrind's Memcheck"},
    {"rewrite", WITH_ENGINE(command_rewrite), "write a copy of a program or library that traces itself"},
    {"store", WITH_ENGINE(command_store), "show or trim the translated images"},
    {"help", command_help, "show this list"},
};

static void print_usage(FILE *out) {
    fputs("Usage: memtick COMMAND [OPTION...]\n"
          "Record every memory access of a program, from images translated once.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExample: memtick record -o ls.mtk -- ls -l\n"
          "`memtick COMMAND --help` describes a command.\n",
          out);
}

static int command_help(int argc, char **argv) {
    (void)argc;
    (void)argv;
    print_usage(stdout);
    return flush_stdout() ? 0 : EXIT_BAD_FILE;
}

/* Build systems run Valgrind as one word, followed by flags of their own. */
static bool is_run_as_valgrind(int argc, char **argv) {
    bool is_valgrind = argc && strcmp(basename(argv[0]), "valgrind") == 0;
    if (argc > 1 && strcmp(argv[1], "--attach") == 0)
        return false;
    for (int i = 1; i < argc && argv[i][0] == '-'; i++)
        is_valgrind |= strcmp(argv[i], "--tool=memcheck") == 0 || starts_with(argv[i], "--log-file=");
    return is_valgrind;
}

/* Or a file of ours would take a closed one's number, and get the warnings. A program still finds them
 * closed. */
static void occupy_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void do_nothing(int number) {
    (void)number;
}

/* libdw goes on with a null pointer, or fails an assertion, when malloc has failed. */
static void explain_crash(int number) {
    if (errno == ENOMEM)
        out_of_memory();
    signal(number, SIG_DFL);
    raise(number);
}

/* A program that memtick starts inherits an ignored signal, but not a handler. */
static void handle_unless_set(int number, void (*handler)(int number)) {
    struct sigaction before;
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        signal(number, handler);
}

/* Jansson would leave out what it has no room for. */
static void *allocate_for_json(size_t size) {
    return reallocate(NULL, size, 1);
}

int main(int argc, char **argv) {
    exits_when_out_of_memory = true;
    handle_unless_set(SIGXFSZ, do_nothing); /* a write past `ulimit -f` then fails, and is reported */
    handle_unless_set(SIGSEGV, explain_crash);
    handle_unless_set(SIGABRT, explain_crash);
    json_set_alloc_funcs(allocate_for_json, free);
    occupy_standard_descriptors();
    if (is_run_as_valgrind(argc, argv))
        return WITH_ENGINE(command_valgrind)(argc, argv);
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_BAD_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return command_help(argc, argv);
    if (strcmp(argv[1], "--version") == 0) {
        puts("memtick " MEMTICK_VERSION);
        return flush_stdout() ? 0 : EXIT_BAD_FILE;
    }
#if HAS_ENGINE
    if (strcmp(argv[1], "--attach") == 0)
        argv = attach_command(&argc, argv);
#endif
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            static char title[32];
            snprintf(title, sizeof title, "memtick %s", commands[i].name);
            argv[1] = title;
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    fputs("memtick: no such command; `memtick --help` lists them\n", stderr);
    return EXIT_BAD_USAGE;
}
