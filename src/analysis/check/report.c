#include "analysis/check/report.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <netdb.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool names_a_process(const struct destination *destination) {
    for (const char *at = destination->pattern; at && (at = strchr(at, '%')) && at[1]; at += 2)
        if (at[1] == 'p')
            return true;
    return false;
}

/* Text from several processes can share a descriptor. XML cannot, nor can a file that each would truncate. */
bool reports_are_separate(const struct check_options *options) {
    bool text = names_a_process(&options->text), xml = names_a_process(&options->xml);
    return (text || xml) && (text || !options->text.pattern) &&
           (xml || (!options->xml.pattern && options->xml.fd < 0));
}

/* Returns the last character of the field that starts at `field`, or NULL. */
static const char *expand_field(FILE *out, const char *field, uint32_t pid, unsigned sequence) {
    if (*field == '%')
        fputc('%', out);
    else if (*field == 'p' || *field == 'n')
        fprintf(out, "%u", *field == 'p' ? pid : sequence);
    else if (!starts_with(field, "q{") || !strchr(field, '}'))
        return NULL;
    if (*field != 'q')
        return field;
    char *name = format_text("%.*s", (int)strcspn(field + 2, "}"), field + 2);
    const char *value = getenv(name);
    free(name);
    return value && fputs(value, out) >= 0 ? strchr(field, '}') : NULL;
}

static char *expand(const char *pattern, uint32_t pid, unsigned sequence) {
    char *path = NULL;
    size_t size = 0;
    FILE *out = allocated(open_memstream(&path, &size));
    for (; *pattern; pattern++) {
        if (*pattern != '%')
            fputc(*pattern, out);
        else if (!(pattern = expand_field(out, pattern + 1, pid, sequence)))
            break;
    }
    fclose(out);
    if (pattern)
        return path;
    free(path);
    return NULL;
}

static bool cannot_write(const char *name, struct error *error) {
    return fail(error, "cannot write %s: %s; choose another place for it", name, strerror(errno));
}

static bool connect_to(struct destination *destination, struct error *error) {
    static const char usual_port[] = "1500";
    const char *port = strchr(destination->socket, ':');
    char *host = format_text("%.*s", (int)strcspn(destination->socket, ":"), destination->socket);
    struct addrinfo wanted = {AI_NUMERICHOST | AI_NUMERICSERV, AF_INET, SOCK_STREAM}, *found = NULL;
    bool is_valid = getaddrinfo(host, port ? port + 1 : usual_port, &wanted, &found) == 0;
    free(host);
    if (!is_valid)
        return fail(error, "%s is no address; give one such as 127.0.0.1:1500", destination->socket);
    destination->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_connected =
        destination->fd >= 0 && connect(destination->fd, found->ai_addr, found->ai_addrlen) == 0;
    int cause = errno;
    freeaddrinfo(found);
    return is_connected || fail(error, "cannot connect to %s: %s; start the listener first",
                                destination->socket, strerror(cause));
}

static bool prepare_destination(struct destination *destination, struct error *error) {
    int fd = destination->fd;
    if (destination->socket)
        return connect_to(destination, error);
    if (fd >= 0 && (destination->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
        return fd == STDERR_FILENO ||
               fail(error, "descriptor %d is not open; redirect it, as with %d>FILE", fd, fd);
    if (!destination->pattern)
        return true;
    char *path = expand(destination->pattern, 0, 1);
    if (!path)
        return fail(error,
                    "cannot expand %s; use %%p, %%n, %%%% or %%q{VARIABLE} with a variable that is set",
                    destination->pattern);
    bool is_writable = access(path, W_OK) == 0 || (errno == ENOENT && access(dirname(path), W_OK) == 0);
    free(path);
    return is_writable || cannot_write(destination->pattern, error);
}

bool report_prepare(struct check_options *options, struct error *error) {
    return prepare_destination(&options->text, error) && prepare_destination(&options->xml, error);
}

static bool open_destination(const struct destination *destination, uint32_t pid, unsigned sequence,
                             FILE **file, char **name, struct error *error) {
    if (destination->pattern) {
        *name = expand(destination->pattern, pid, sequence);
        *file = fopen(*name, "we");
    } else if (destination->fd >= 0) {
        *name = format_text("the report");
        *file = fdopen(fcntl(destination->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    }
    return *file || !*name || cannot_write(*name, error);
}

static bool close_file(FILE **file, const char *name, struct error *error) {
    bool failed = *file && ferror(*file);
    failed |= *file && fclose(*file) != 0;
    *file = NULL;
    return !failed || errno == EPIPE || cannot_write(name, error);
}

struct report *report_open(const struct check_options *options, uint32_t pid, uint32_t parent_pid,
                           unsigned sequence, struct error *error) {
    struct report *report = allocate(1, sizeof *report);
    *report = (struct report){.options = options, .pid = pid};
    if (!open_destination(&options->text, pid, sequence, &report->text, &report->text_name, error) ||
        !open_destination(&options->xml, pid, sequence, &report->xml, &report->xml_name, error)) {
        report_destroy(report);
        return NULL;
    }
    text_begin(report);
    xml_begin(report, parent_pid);
    return report;
}

bool report_close(struct report *report, struct error *error) {
    if (!report->options->is_valgrind)
        text_error_summary(report, report->pid, report_counts(report));
    xml_end(report);
    bool closed = close_file(&report->text, report->text_name, error);
    return close_file(&report->xml, report->xml_name, error) && closed;
}

void report_destroy(struct report *report) {
    struct error ignored;
    close_file(&report->text, "", &ignored);
    close_file(&report->xml, "", &ignored);
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        finding_destroy(report->findings[i]);
    arrfree(report->findings);
    arrfree(report->coverages);
    int_map_free(&report->by_hash);
    free(report->text_name);
    free(report->xml_name);
    free(report);
}

/* A suppressed finding never hides one that is not, though they differ only far from the top. */
static struct finding *find_earlier(struct report *report, struct finding *finding) {
    for (uint64_t key = finding_hash(finding);; key++) {
        struct finding *earlier = (struct finding *)int_map_get(&report->by_hash, key);
        if (!earlier)
            int_map_put(&report->by_hash, key, (uintptr_t)finding);
        if (!earlier || (earlier->suppressed_by == finding->suppressed_by &&
                         (earlier->pid == finding->pid || !report->options->is_valgrind) &&
                         finding_repeats(earlier, finding)))
            return earlier;
    }
}

struct finding *report_add(struct report *report, struct finding *finding) {
    struct finding *earlier = finding->kind == CHECK_LEAK ? NULL : find_earlier(report, finding);
    if (earlier) {
        earlier->count += finding->count;
        finding_destroy(finding);
        return earlier;
    }
    finding->number = (uint32_t)arrlenu(report->findings);
    arrput(report->findings, finding);
    if (!finding->suppressed_by &&
        (finding->kind != CHECK_LEAK || report->options->shown_leaks & 1 << finding->leak)) {
        text_finding(report, finding);
        xml_finding(report, finding);
    }
    return finding;
}

void count_finding(struct error_counts *counts, const struct finding *finding, uint64_t count, bool is_new) {
    if (!finding->is_error)
        return;
    *(finding->suppressed_by ? &counts->suppressed : &counts->errors) += count;
    *(finding->suppressed_by ? &counts->suppressed_contexts : &counts->contexts) += is_new;
}

struct error_counts report_counts(const struct report *report) {
    struct error_counts counts = {0};
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        count_finding(&counts, report->findings[i], report->findings[i]->count, true);
    return counts;
}

uint64_t report_uses(const struct report *report, const struct suppression *suppression) {
    uint64_t uses = 0;
    for (size_t i = 0; i < arrlenu(report->findings); i++)
        uses += report->findings[i]->suppressed_by == suppression ? report->findings[i]->count : 0;
    return uses;
}
