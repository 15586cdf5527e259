/* Reads a #! line as the kernel does. The supervisor starts the first program, and the runtime all later
 * ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { SCRIPT_HEAD_SIZE = 256, SCRIPT_DEPTH_LIMIT = 5 };

struct script_line {
    char *interpreter, *argument; /* the argument may be NULL */
};

static inline bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

/* `head` is the file's start, padded with zeros, and is cut into the two strings. */
static inline bool parse_script_line(char head[SCRIPT_HEAD_SIZE], struct script_line *line) {
    if (head[0] != '#' || head[1] != '!')
        return false;
    char *start = head + 2, *end = start;
    while (end < head + SCRIPT_HEAD_SIZE - 1 && *end && *end != '\n')
        end++;
    while (end > start && is_blank(end[-1]))
        end--;
    *end = '\0';
    while (is_blank(*start))
        start++;
    line->interpreter = start;
    while (*start && !is_blank(*start))
        start++;
    while (is_blank(*start))
        *start++ = '\0';
    line->argument = *start ? start : NULL;
    return *line->interpreter;
}
