#include "base/terminal.h"

#include "base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *_Atomic ending = "";

void set_say_ending(const char *text) {
    ending = text;
}

void say(const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    progress_clear();
    char *safe = safe_text(message);
    fprintf(stderr, "memtick: %s%s\n", safe, ending);
    free(safe);
}

static bool is_capable_terminal(FILE *out) {
    const char *terminal = getenv("TERM");
    return isatty(fileno(out)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

bool wants_colour(FILE *out) {
    const char *refusal = getenv("NO_COLOR");
    return !(refusal && *refusal) && is_capable_terminal(out);
}

enum { PROGRESS_DELAY_MS = 500, PROGRESS_PERIOD_MS = 100, BAR_WIDTH = 30 };

static int64_t progress_due_ms;
static bool progress_drawn;

void progress_show(const char *label, uint64_t done, uint64_t total) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    int64_t now_ms = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (!progress_due_ms)
        progress_due_ms = is_capable_terminal(stderr) ? now_ms + PROGRESS_DELAY_MS : INT64_MAX;
    if (now_ms < progress_due_ms)
        return;
    progress_due_ms = now_ms + PROGRESS_PERIOD_MS;
    progress_drawn = true;
    if (!total) {
        fprintf(stderr, "\r%s %s\033[K", label, in_bytes(done).text);
        return;
    }
    double share = done < total ? (double)done / (double)total : 1;
    fprintf(stderr, "\r%s [%-*.*s] %3.0f%%\033[K", label, BAR_WIDTH, (int)(share * BAR_WIDTH),
            "##############################", share * 100);
}

void progress_clear(void) {
    if (progress_drawn)
        fputs("\r\033[K", stderr);
    progress_drawn = false;
}

struct short_text grouped(uint64_t number) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, number);
    struct short_text result = {0};
    char *end = result.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return result;
}

struct short_text in_bytes(uint64_t number) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double value = (double)number;
    for (; value >= 1024; unit++)
        value /= 1024;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, value, units[unit]);
    return result;
}

bool flush_stdout(void) {
    bool flushed = fflush(stdout) == 0 && !ferror(stdout);
    if (!flushed && errno != EPIPE)
        say("cannot write the output: %s", strerror(errno));
    return flushed;
}
