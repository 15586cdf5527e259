/* Reads suppression files. */
#include "analysis/check/suppressions.h"

#include "analysis/check/leak_kinds.h"
#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_LIMIT = 1 << 20 }; /* mangled names run to tens of kilobytes */

struct parser {
    FILE *file;
    const char *name;
    char *buffer;
    char *line; /* trimmed; NULL at the end */
    unsigned number;
    bool is_binary;
    struct error *error;
};

static bool read_line(struct parser *parser) {
    size_t length = 0;
    int letter;
    parser->number++;
    while ((letter = getc_unlocked(parser->file)) != EOF && letter != '\n' && letter != '\r') {
        parser->is_binary = letter == '\0' || length == LINE_LIMIT - 1;
        if (parser->is_binary)
            return false;
        parser->buffer[length++] = (char)letter;
    }
    if (letter == '\r' && (letter = getc_unlocked(parser->file)) != '\n')
        ungetc(letter, parser->file);
    bool any = length || letter != EOF;
    while (length && isspace((unsigned char)parser->buffer[length - 1]))
        length--;
    parser->buffer[length] = '\0';
    return any;
}

static char *after_any_case(char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncasecmp(text, prefix, length) == 0 ? text + length + strspn(text + length, " \t") : NULL;
}

static bool next_line(struct parser *parser) {
    while (read_line(parser)) {
        char *marked = after_any_case(parser->buffer, "\xef\xbb\xbf");
        parser->line = marked ? marked : parser->buffer + strspn(parser->buffer, " \t");
        if (*parser->line && *parser->line != '#')
            return true;
    }
    parser->line = NULL;
    return false;
}

static bool line_is(const struct parser *parser, const char *text) {
    return parser->line && strcmp(parser->line, text) == 0;
}

static bool expected(const struct parser *parser, const char *what) {
    if (parser->is_binary)
        return fail(parser->error, "%s:%u is not text; save the suppressions as UTF-8", parser->name,
                    parser->number);
    return fail(parser->error, "%s:%u: expected %s, found %.80s; correct the suppression", parser->name,
                parser->number, what, parser->line ? parser->line : "the end of the file");
}

/* Only * and ? are special. */
static char *to_glob(const char *pattern) {
    char *glob = allocate(strlen(pattern) + 1, 2), *end = glob;
    for (; *pattern; pattern++) {
        if (*pattern == '[' || *pattern == '\\')
            *end++ = '\\';
        *end++ = *pattern;
    }
    return glob;
}

static bool read_frame(struct parser *parser, struct frame_pattern *frame) {
    char *text = NULL;
    *frame = (struct frame_pattern){.kind = PATTERN_ANY_FRAMES};
    if ((text = after_any_case(parser->line, "fun:"))) {
        frame->kind = PATTERN_FUNCTION;
        text[strcspn(text, "@")] = '\0'; /* a symbol's version */
    } else if ((text = after_any_case(parser->line, "obj:"))) {
        frame->kind = PATTERN_OBJECT;
    } else if ((text = after_any_case(parser->line, "src:"))) {
        frame->kind = PATTERN_SOURCE;
        char *colon = strrchr(text, ':');
        if (colon && isdigit((unsigned char)colon[1])) {
            frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
            *colon = '\0';
        }
    }
    frame->glob = text ? to_glob(text) : NULL;
    return text || line_is(parser, "...");
}

static bool read_frames(struct parser *parser, struct suppression *entry) {
    for (; !entry->frames || !line_is(parser, "}"); next_line(parser)) {
        struct frame_pattern frame;
        if (!parser->line || !read_frame(parser, &frame))
            return expected(parser, entry->frames ? "fun:, obj:, src:, ... or }" : "fun:, obj:, src: or ...");
        arrput(entry->frames, frame);
    }
    return true;
}

static bool is_one_of(const char *kind, const char *const *globs) {
    while (*globs && fnmatch(*globs, kind, FNM_CASEFOLD) != 0)
        globs++;
    return *globs;
}

/* Leaves `kind` NULL for an entry that can never match. */
static bool read_kind(struct parser *parser, struct suppression *entry) {
    static const char *const found[] = {"Addr[1-9]*", "Value[0-9]*", "Cond", "*Mismatch", "FishyValue",
                                        "Free",       "Jump",        "Leak", "Mempool",   "Overlap",
                                        "Param",      "ReallocZero", "User", NULL};
    static const char *const not_sought[] = {"CoreMem", "BadAlign", "BadSize", "UnsafeZeroSize", "Fd*", NULL};
    char *colon = next_line(parser) ? strchr(parser->line, ':') : NULL;
    /* A frame here means that the name was left out. */
    if (!colon || after_any_case(parser->line, "fun:") || after_any_case(parser->line, "obj:") ||
        after_any_case(parser->line, "match-leak-kinds:"))
        return expected(parser, "a tool and a kind, such as Memcheck:Leak, after the name");
    const char *tool = strcasestr(parser->line, "Memcheck"), *kind = after_any_case(colon, ":");
    if (!tool || tool > colon || is_one_of(kind, not_sought))
        return true;
    if (!is_one_of(kind, found))
        return expected(parser, "a kind that Memcheck knows, such as Leak, Addr4, Free or Param");
    entry->kind = format_text("%s", strcasecmp(kind, "Value0") == 0 ? "Cond" : kind); /* its old name */
    return true;
}

/* Reads the line that some kinds have before their frames, and stops at the first frame. */
static bool read_extra(struct parser *parser, struct suppression *entry) {
    if (!next_line(parser))
        return true;
    const char *kinds = after_any_case(parser->line, "match-leak-kinds:");
    if (strcasecmp(entry->kind, "Param") == 0 || strcasecmp(entry->kind, "FishyValue") == 0)
        entry->parameter = format_text("%s", parser->line);
    else if (!kinds)
        return true;
    else if (!parse_name_set(kinds, leak_kind_names, LEAK_KINDS, &entry->leak_kinds))
        return expected(parser, "all, none, or some of definite, indirect, possible and reachable");
    next_line(parser);
    return true;
}

static bool read_entry(struct parser *parser, struct suppression *entry) {
    if (!line_is(parser, "{"))
        return expected(parser, "{");
    if (!next_line(parser) || line_is(parser, "}"))
        return expected(parser, "a name");
    entry->name = format_text("%s", parser->line);
    entry->origin = format_text("%s:%u", parser->name, parser->number);
    if (!read_kind(parser, entry))
        return false;
    if (entry->kind)
        return read_extra(parser, entry) && read_frames(parser, entry);
    while (!line_is(parser, "}"))
        if (!next_line(parser) || line_is(parser, "{"))
            return expected(parser, "}");
    return true;
}

static void free_entry(struct suppression *entry) {
    for (size_t i = 0; i < arrlenu(entry->frames); i++)
        free(entry->frames[i].glob);
    arrfree(entry->frames);
    free(entry->name);
    free(entry->origin);
    free(entry->kind);
    free(entry->parameter);
}

bool suppressions_read(struct suppression **list, FILE *file, const char *name, struct error *error) {
    struct parser parser = {
        .file = file, .name = name, .buffer = reallocate(NULL, LINE_LIMIT, 1), .error = error};
    bool good = true;
    while (good && next_line(&parser)) {
        struct suppression entry = {.leak_kinds = ALL_LEAK_KINDS};
        good = read_entry(&parser, &entry);
        if (good && entry.kind)
            arrput(*list, entry);
        else
            free_entry(&entry);
    }
    free(parser.buffer);
    if (ferror(file))
        return fail(error, "cannot read the suppressions in %s: %s", name, strerror(errno));
    return good && (!parser.is_binary || expected(&parser, "text"));
}

bool suppressions_load(struct suppression **list, const char *path, struct error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, "cannot read the suppressions in %s: %s", path, strerror(errno));
    bool loaded = suppressions_read(list, file, path, error);
    fclose(file);
    return loaded;
}

void suppressions_free(struct suppression *list) {
    for (size_t i = 0; i < arrlenu(list); i++)
        free_entry(&list[i]);
    arrfree(list);
}
