/* memtick --attach: what a rewritten file runs. It turns into the tool's own command: see abi/rewritten.h. */
#include "cli/commands.h"

#include "abi/rewritten.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "engine/supervisor/run.h"
#include "trace/write/claim.h"
#include "trace/write/fresh_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WORD_PID = 2, WORD_KIND, WORD_TOOL, WORD_OPTIONS };

static struct attachment attachment;
static char **words; /* the tool's command */
static char *trace;
static int trace_lock = -1;

/* Of the program's descriptors only stderr is kept, so that its pipes and locks end when it ends them. */
static int keep_only_reply(void) {
    enum { REPLY_FD = STDERR_FILENO + 1 };
    dup3(STDOUT_FILENO, REPLY_FD, O_CLOEXEC);
    closefrom(REPLY_FD + 1);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != STDERR_FILENO || fcntl(fd, F_GETFD) < 0)
            dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    return REPLY_FD;
}

static char *with_pid(const char *pattern) {
    const char *mark = strstr(pattern, "%p");
    if (!mark)
        return format_text("%s", pattern);
    char *once = format_text("%.*s%d%s", (int)(mark - pattern), pattern, attachment.pid, mark + 2);
    char *all = with_pid(once);
    free(once);
    return all;
}

/* Whatever else is wrong with the file is for the writer to say. */
static bool lock_trace(void) {
    struct stat status;
    if (trace_lock >= 0)
        close(trace_lock);
    bool is_plain = stat(trace, &status) != 0 || S_ISREG(status.st_mode);
    trace_lock = is_plain ? open(trace, O_WRONLY | O_CREAT | O_CLOEXEC, TRACE_MODE) : -1;
    return trace_lock < 0 || claim_trace(trace_lock, attachment.pid);
}

static void name_trace(const char *pattern) {
    trace = with_pid(pattern ? pattern : "memtick-%p.mtk");
    if (lock_trace())
        return;
    char *taken = trace;
    trace = format_text("%s.%d", taken, attachment.pid);
    say("another process is writing %s, so this one writes %s; put %%p in MEMTICK_OUTPUT", taken, trace);
    free(taken);
    lock_trace();
}

/* The writer may have put a new file in the place of a large one. */
static void on_ready(void) {
    struct stat status;
    set_say_ending("");
    if (trace_lock >= 0 && fstat(trace_lock, &status) == 0 && !status.st_nlink)
        lock_trace();
}

static void remove_empty_trace(void) {
    struct stat status;
    if (trace_lock >= 0 && fstat(trace_lock, &status) == 0 && status.st_nlink && !status.st_size)
        unlink(trace);
}

static void add_output(const char *tool) {
    const char *pattern = getenv("MEMTICK_OUTPUT");
    pattern = pattern && *pattern ? pattern : NULL;
    if (strcmp(tool, "record") == 0) {
        name_trace(pattern);
        atexit(remove_empty_trace);
        arrput(words, format_text("--output=%s", trace));
    } else if (pattern) {
        char *path = with_pid(pattern);
        arrput(words, format_text("--json=%s", path));
        free(path);
    }
}

/* They only describe the run. */
static void add_program_arguments(void) {
    char *path = format_text("/proc/%d/cmdline", attachment.pid), *word = NULL;
    FILE *file = fopen(path, "re");
    size_t size = 0, count = 0;
    arrput(words, (char *)"--");
    for (; file && getdelim(&word, &size, '\0', file) > 0; count++)
        arrput(words, format_text("%s", word));
    if (!count)
        arrput(words, format_text("process %d", attachment.pid));
    if (file)
        fclose(file);
    free(word);
    free(path);
}

void fail_attached_program(int exit_code) {
    attachment.exit_code = (uint8_t)exit_code;
}

char **attach_command(int *argc, char **argv) {
    struct stat reply;
    if (*argc < WORD_OPTIONS || fstat(STDOUT_FILENO, &reply) != 0 || !S_ISFIFO(reply.st_mode)) {
        say("--attach is only for the files that `memtick rewrite` writes");
        exit(EXIT_BAD_USAGE);
    }
    attachment = (struct attachment){.pid = (pid_t)strtol(argv[WORD_PID], NULL, 10),
                                     .is_for_library = strcmp(argv[WORD_KIND], "library") == 0,
                                     .reply_fd = keep_only_reply(),
                                     .on_ready = on_ready};
    attachment.pidfd = pidfd_open(attachment.pid, 0);
    if (attachment.pidfd < 0 || write(attachment.reply_fd, "\1", 1) != 1)
        exit(EXIT_OWN_FAILURE);
    run_attach_next(&attachment);
    arrput(words, argv[0]);
    for (int i = WORD_TOOL; i < *argc; i++)
        arrput(words, argv[i]);
    add_output(argv[WORD_TOOL]);
    add_program_arguments();
    set_say_ending(UNTRACED_ENDING);
    *argc = (int)arrlen(words);
    arrput(words, NULL);
    return words;
}
