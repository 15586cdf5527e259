#include "trace/import/line_reader.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void refill(struct line_reader *lines) {
    size_t size = (size_t)(lines->unread.end - lines->unread.at);
    memmove(lines->buffer, lines->unread.at, size);
    if (size == LINE_LIMIT)
        lines->failure = EMSGSIZE;
    while (size < LINE_LIMIT && !lines->is_drained) {
        ssize_t more = TEMP_FAILURE_RETRY(read(lines->fd, lines->buffer + size, LINE_LIMIT - size));
        if (more < 0)
            lines->failure = errno;
        lines->is_drained = more <= 0;
        size += more > 0 ? (size_t)more : 0;
        lines->bytes_read += more > 0 ? (size_t)more : 0;
    }
    if (lines->is_drained && size && size < LINE_LIMIT)
        lines->buffer[size++] = '\n'; /* at worst a blank line more */
    lines->unread = (struct span){lines->buffer, lines->buffer + size};
}

void line_reader_start(struct line_reader *lines, int fd) {
    lines->fd = fd;
    lines->unread = (struct span){lines->buffer, lines->buffer};
    refill(lines);
    if (lines->bytes_read >= 3 && memcmp(lines->buffer, "\xef\xbb\xbf", 3) == 0)
        lines->unread.at += 3;
}

bool take_line(struct span *text, struct span *line) {
    const char *end = text->at;
    while (end < text->end && *end != '\n' && *end != '\r')
        end++;
    if (end == text->end)
        return false;
    *line = (struct span){text->at, end};
    text->at = end + 1;
    return true;
}

bool line_reader_next(struct line_reader *lines, struct span *line) {
    while (!lines->failure) {
        if (take_line(&lines->unread, line)) {
            bool ends_crlf = lines->follows_return && line->at == line->end && *line->end == '\n';
            lines->follows_return = *line->end == '\r';
            lines->line_number += !ends_crlf;
            if (!ends_crlf)
                return true;
        } else if (lines->is_drained) {
            return false;
        } else {
            refill(lines);
        }
    }
    return false;
}
