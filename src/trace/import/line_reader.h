/* Reads lines that end in LF, CRLF or CR from a file or a pipe, in bounded memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LINE_LIMIT = 64 << 10 };

struct span {
    const char *at, *end;
};

struct line_reader {
    int fd;
    int failure; /* an errno; EMSGSIZE for a line past the limit */
    bool is_drained, follows_return;
    uint64_t line_number, bytes_read;
    struct span unread;
    char buffer[LINE_LIMIT];
};

/* Fills the buffer, so that `unread` shows how the file starts. */
void line_reader_start(struct line_reader *lines, int fd);

/* False at the end, or on failure. The line is valid until the next call. */
bool line_reader_next(struct line_reader *lines, struct span *line);

/* Takes a line and its one ending character off `text`. False, leaving both alone, if it has no ending. */
bool take_line(struct span *text, struct span *line);
