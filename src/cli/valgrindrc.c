#include "cli/valgrindrc.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "output/file.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FLAG_FILE_LIMIT = 1 << 16 };

/* "--memcheck:NAME" is a flag for Memcheck alone, and "--helgrind:NAME" is not for us. */
static void add_flag(char ***words, char *flag) {
    static const char own[] = "--memcheck:";
    if (strncmp(flag, own, strlen(own)) == 0)
        arrput(*words, memcpy(flag + strlen(own) - 2, "--", 2));
    else if (flag[strcspn(flag, ":=")] != ':')
        arrput(*words, flag);
}

/* Keeps the text for good, as the options point into it. */
static void add_flags(char ***words, char *text) {
    static char **kept;
    arrput(kept, text);
    for (char *line; (line = strsep(&text, "\n"));)
        for (char *word; (word = strsep(&line, " \t\r")) && *word != '#';)
            if (*word == '-')
                add_flag(words, word);
            else if (*word)
                say("ignoring '%s' in .valgrindrc or VALGRIND_OPTS, as it is no flag", word);
}

/* A flag can overwrite a file, so the flags must be the user's own. */
static void add_flag_file(char ***words, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return;
    bool is_own = S_ISREG(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & S_IWOTH);
    FILE *file = is_own && status.st_size < FLAG_FILE_LIMIT ? fopen(path, "re") : NULL;
    if (!file) {
        say("ignoring %s; it must be a small, readable file of yours that others cannot write", path);
        return;
    }
    char *text = allocate(FLAG_FILE_LIMIT, 1);
    text[fread(text, 1, FLAG_FILE_LIMIT - 1, file)] = '\0';
    fclose(file);
    add_flags(words, text);
}

char **with_valgrind_defaults(int argc, char **argv) {
    static char **words;
    char *home_file = format_text("%s/.valgrindrc", getenv("HOME") ? getenv("HOME") : "");
    arrput(words, argv[0]);
    add_flag_file(&words, home_file);
    if (getenv("VALGRIND_OPTS"))
        add_flags(&words, format_text("%s", getenv("VALGRIND_OPTS")));
    if (!is_same_file(home_file, ".valgrindrc"))
        add_flag_file(&words, ".valgrindrc");
    free(home_file);
    int i = 1;
    for (; i < argc && argv[i][0] == '-' && strcmp(argv[i], "--") != 0; i++)
        add_flag(&words, argv[i]);
    for (; i <= argc; i++)
        arrput(words, argv[i]);
    return words;
}
