/* Words for the user. Text that came from a program or a file never reaches a terminal as control codes. */
#pragma once

#include "base/safe_text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Prints "memtick: ", the message made safe, and a newline to stderr. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Ends each later message with this text, which must last. */
void set_say_ending(const char *text);

/* True on a terminal, unless NO_COLOR is set or TERM is dumb. */
bool wants_colour(FILE *out);

/* Redraws one line on stderr, if that is a terminal, ten times a second at most and only once the work has
 * taken a moment. `total` is 0 if unknown: `done` is then shown as bytes. */
void progress_show(const char *label, uint64_t done, uint64_t total);
void progress_clear(void);

/* Short texts that live until the end of the enclosing statement: printf("%s", grouped(n).text). */
struct short_text {
    char text[32];
};
struct short_text grouped(uint64_t number);  /* 1,234,567 */
struct short_text in_bytes(uint64_t number); /* 1.2 MiB */

/* False, after saying why, if what was printed did not all get out. */
bool flush_stdout(void);
