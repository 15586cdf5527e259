#include "cli/check_flags.h"

#include "analysis/check/leak_kinds.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/terminal.h"
#include "base/text.h"
#include "cli/check_flag_table.h"
#include "cli/valgrindrc.h"
#include "engine/supervisor/run.h"

#include <limits.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The latest whose flags are all taken. Test harnesses compare it. */
#define VALGRIND_VERSION "3.27.0"

enum {
    LOST = 1 << LEAK_DEFINITE | 1 << LEAK_INDIRECT,
    VALGRINDS_LEAKS = 1 << LEAK_DEFINITE | 1 << LEAK_POSSIBLE
};
enum leak_mode { LEAKS_NO, LEAKS_SUMMARY, LEAKS_FULL };

struct parse {
    struct check_request *request;
    struct argp_state *state;
    int key;
    char *value;
    enum leak_mode leak_mode;
    bool chose_shown_leaks, chose_log, wants_xml, traces_children;
};

static void refuse(const struct parse *parse, const char *wanted) {
    char *value = safe_text(parse->value);
    argp_error(parse->state, "--%s takes %s, not '%s'", check_flag_name(parse->key), wanted, value);
    free(value);
}

/* The position of the value among choices such as "no|yes". */
static unsigned choice(const struct parse *parse, const char *choices) {
    unsigned position = 0;
    for (const char *word = choices; *word; position++) {
        size_t length = strcspn(word, "|");
        if (length == strlen(parse->value) && strncasecmp(word, parse->value, length) == 0)
            return position;
        word += length + (word[length] != '\0');
    }
    refuse(parse, choices);
    return 0;
}

static bool yes(const struct parse *parse) {
    return choice(parse, "no|yes");
}

static int number(const struct parse *parse, int base, int least, int most) {
    char *end = NULL, wanted[64];
    long value = strtol(parse->value, &end, base);
    snprintf(wanted, sizeof wanted, base == 16 ? "a number from %x to %x" : "a number from %d to %d", least,
             most);
    if (end == parse->value || *end || value < least || value > most)
        refuse(parse, wanted);
    return (int)value;
}

static uint8_t leak_kinds(const struct parse *parse) {
    uint8_t kinds = 0;
    if (!parse_name_set(parse->value, leak_kind_names, LEAK_KINDS, &kinds))
        refuse(parse, "all, none, or some of definite,indirect,possible,reachable");
    return kinds;
}

static void show_leaks(struct parse *parse, unsigned shown, unsigned hidden) {
    uint8_t *kinds = &parse->request->options.shown_leaks;
    *kinds = (uint8_t)((*kinds & ~hidden) | shown);
    parse->chose_shown_leaks = true;
}

static bool parse_leak_flag(struct parse *parse, struct check_options *options) {
    static const char *const heuristics[] = {"stdstring", "length64", "newarray", "multipleinheritance"};
    switch (parse->key) {
    case FLAG_LEAK_CHECK:
        parse->leak_mode = (enum leak_mode[]){LEAKS_NO, LEAKS_SUMMARY, LEAKS_FULL,
                                              LEAKS_FULL}[choice(parse, "no|summary|yes|full")];
        return true;
    case FLAG_SHOW_LEAK_KINDS:
        show_leaks(parse, leak_kinds(parse), ALL_LEAK_KINDS);
        return true;
    case FLAG_SHOW_REACHABLE:
        show_leaks(parse, yes(parse) ? ALL_LEAK_KINDS : 0, 1 << LEAK_REACHABLE);
        return true;
    case FLAG_SHOW_POSSIBLY_LOST:
        show_leaks(parse, yes(parse) ? 1 << LEAK_POSSIBLE : 0, 1 << LEAK_POSSIBLE);
        return true;
    case FLAG_ERRORS_FOR_LEAK_KINDS:
        options->error_leaks = leak_kinds(parse);
        return true;
    case FLAG_HEURISTICS:
        if (!parse_name_set(parse->value, heuristics, COUNT_OF(heuristics), &options->settings.heuristics))
            refuse(parse, "all, none, or some of stdstring,length64,newarray,multipleinheritance");
        return true;
    default:
        return false;
    }
}

/* The program inherits it. */
static void raise_stack_limit(const struct parse *parse, uint64_t bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && bytes > limit.rlim_cur &&
        setrlimit(RLIMIT_STACK, &(struct rlimit){bytes, limit.rlim_max}) != 0)
        refuse(parse, "no more than `ulimit -Hs` allows");
}

static void read_depths(const struct parse *parse, uint32_t *depths) {
    char *end = NULL;
    unsigned long far = strtoul(parse->value, &end, 10),
                  near = *end == '-' ? strtoul(end + 1, &end, 10) : ULONG_MAX;
    if (*end || near > far || far > UINT32_MAX)
        refuse(parse, "two offsets, the larger first, such as 8192-8189");
    depths[0] = (uint32_t)near;
    depths[1] = (uint32_t)far;
}

static bool parse_heap_flag(const struct parse *parse, struct check_settings *settings) {
    switch (parse->key) {
    case FLAG_FREELIST_VOLUME:
        if (!parse_size(parse->value, &settings->quarantine_bytes))
            refuse(parse, "a size, such as 100M");
        return true;
    case FLAG_RED_ZONE:
        settings->red_zone = (uint32_t)((number(parse, 10, 0, 4096) ?: 1) + 15) / 16 * 16;
        return true;
    case FLAG_ALIGNMENT:
        settings->alignment = (uint32_t)number(parse, 10, 16, 4096);
        if (__builtin_popcount(settings->alignment) != 1)
            refuse(parse, "a power of two");
        return true;
    case FLAG_STACK_SIZE:
        raise_stack_limit(parse, (uint64_t)number(parse, 10, 0, INT_MAX));
        return true;
    case FLAG_BELOW_STACK:
        read_depths(parse, settings->ignored_depths);
        return true;
    case FLAG_MALLOC_FILL:
        settings->allocation_fill = (int16_t)number(parse, 16, 0, UINT8_MAX);
        return true;
    case FLAG_FREE_FILL:
        settings->free_fill = (int16_t)number(parse, 16, 0, UINT8_MAX);
        return true;
    case FLAG_NUM_CALLERS:
        settings->callers = (uint32_t)number(parse, 10, 1, CHECK_DEPTH_LIMIT);
        return true;
    default:
        return false;
    }
}

static void set_markers(const struct parse *parse, struct check_options *options) {
    const char *comma = strchrnul(parse->value, ',');
    static char begin[256];
    snprintf(begin, sizeof begin, "%.*s", (int)(comma - parse->value), parse->value);
    options->begin_marker = *begin ? begin : NULL;
    options->end_marker = *comma && comma[1] ? comma + 1 : NULL;
}

static bool parse_output_flag(struct parse *parse, struct check_options *options) {
    bool is_log = parse->key == FLAG_LOG_FILE || parse->key == FLAG_LOG_FD || parse->key == FLAG_LOG_SOCKET;
    struct destination *destination = is_log ? &options->text : &options->xml;
    parse->chose_log |= is_log;
    switch (parse->key) {
    case FLAG_LOG_FILE:
    case FLAG_XML_FILE:
        *destination = (struct destination){parse->value, -1};
        return true;
    case FLAG_LOG_FD:
    case FLAG_XML_FD:
        *destination = (struct destination){NULL, number(parse, 10, -1, INT_MAX)};
        return true;
    case FLAG_LOG_SOCKET:
    case FLAG_XML_SOCKET:
        *destination = (struct destination){NULL, -1, parse->value};
        return true;
    case FLAG_FULL_PATH:
        options->path_start = parse->value;
        return true;
    case FLAG_SHOW_ERROR_LIST:
        options->lists_errors = choice(parse, "no|yes|all");
        options->lists_suppressed = choice(parse, "no|yes|all") == 2;
        return true;
    case FLAG_XML_COMMENT:
        options->xml_comment = parse->value;
        return true;
    case FLAG_JSON:
        parse->request->json = parse->value;
        return true;
    case FLAG_ERROR_MARKERS:
        set_markers(parse, options);
        return true;
    case FLAG_GEN_SUPPRESSIONS:
        options->writes_suppressions = choice(parse, "no|yes|all");
        return true;
    case 'q':
        options->quiet = true;
        return true;
    case 'v':
    case 's':
        options->lists_errors = true;
        return true;
    default:
        return false;
    }
}

static bool parse_switch(struct parse *parse, struct check_options *options) {
    const struct {
        int key;
        bool *setting;
        bool when_yes;
    } switches[] = {
        {FLAG_TRACE_CHILDREN, &parse->traces_children, true},
        {FLAG_SILENT_AFTER_FORK, &options->silent_after_fork, true},
        {FLAG_EXIT_ON_FIRST_ERROR, &options->exits_on_first_error, true},
        {FLAG_ZERO_RESIZE_FREES, &options->settings.zero_resize_frees, true},
        {FLAG_SHOW_ZERO_RESIZE, &options->settings.reports_zero_resize, true},
        {FLAG_SHOW_BELOW_MAIN, &options->naming.shows_below_main, true},
        {FLAG_DEMANGLE, &options->naming.keeps_mangled, false},
        {FLAG_XML, &parse->wants_xml, true},
        {FLAG_PARTIAL_LOADS, &options->settings.allows_partial_loads, true},
        {FLAG_MISMATCHED_FREES, &options->settings.finds_mismatches, true},
        {FLAG_UNDEFINED_ERRORS, &options->settings.ignores_undefined, false},
        {FLAG_TRACK_ORIGINS, &options->settings.tracks_origins, true},
        {FLAG_LIBC_FREERES, &options->settings.frees_libc, true},
        {FLAG_CXX_FREERES, &options->settings.frees_cxx, true},
    };
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (switches[i].key == parse->key) {
            *switches[i].setting = yes(parse) == switches[i].when_yes;
            return true;
        }
    }
    return false;
}

/* A socket's path is short, and is shown inside a command. */
static void choose_debugger_folder(char *folder, size_t size) {
    const char *wanted = getenv("TMPDIR") ?: "";
    snprintf(folder, size, "%s",
             *wanted == '/' && strlen(wanted) < size && !strpbrk(wanted, "' ") ? wanted : P_tmpdir);
}

static bool parse_run_flag(struct parse *parse, struct check_options *options) {
    struct error error;
    switch (parse->key) {
    case FLAG_TOOL:
        choice(parse, "memcheck");
        return true;
    case FLAG_ERROR_EXIT_CODE:
        options->error_exit_code = number(parse, 10, 0, INT_MAX);
        return true;
    case FLAG_STOPPING_ERROR:
        options->stopping_error = number(parse, 10, 0, INT_MAX);
        choose_debugger_folder(options->settings.debugger_folder, sizeof options->settings.debugger_folder);
        return true;
    case FLAG_SKIP_CHILDREN:
        options->skipped_children = parse->value;
        return true;
    case FLAG_SKIP_BY_ARGUMENT:
        options->skipping_arguments = parse->value;
        return true;
    case FLAG_SYNONYMS:
        if (!starts_with(parse->value, "somalloc="))
            refuse(parse, "somalloc= and a soname, NONE or nouserintercepts");
        parse->request->allocator_soname = strchrnul(parse->value, '=') + 1;
        return true;
    case FLAG_VERSION:
        puts(options->is_valgrind ? "valgrind-" VALGRIND_VERSION : "memtick " MEMTICK_VERSION);
        exit(0);
    case 'h':
        argp_state_help(parse->state, stdout, ARGP_HELP_STD_HELP);
        return true;
    case 'd':
        return true;
    case FLAG_SUPPRESSIONS:
        if (!suppressions_load(&options->suppressions, parse->value, &error)) {
            say("%s", error.text);
            exit(argp_err_exit_status);
        }
        return true;
    default:
        return check_pass_over_flag(parse->key, parse->value);
    }
}

static void resolve_leak_flags(const struct parse *parse, struct check_options *options) {
    struct check_settings *settings = &options->settings;
    if (!parse->chose_shown_leaks && !options->is_valgrind)
        options->shown_leaks |= options->error_leaks;
    if (parse->leak_mode != LEAKS_FULL)
        options->shown_leaks = options->error_leaks = 0;
    settings->finds_leaks = parse->leak_mode != LEAKS_NO;
    settings->listed_leaks = options->shown_leaks | options->error_leaks;
    /* Valgrind's summary counts suppressed blocks of every kind apart. */
    if (options->is_valgrind && options->suppressions && !options->quiet)
        settings->listed_leaks = ALL_LEAK_KINDS;
    settings->frees_libc &= settings->finds_leaks;
    settings->frees_cxx &= settings->finds_leaks;
}

static void resolve_flags(struct parse *parse, struct check_options *options) {
    bool has_xml = options->xml.pattern || options->xml.fd >= 0 || options->xml.socket;
    if (!options->program)
        argp_error(parse->state, "name a program to check");
    if (parse->wants_xml != has_xml)
        argp_error(parse->state, "--xml=yes goes together with --xml-file, --xml-fd or --xml-socket");
    if (has_xml && options->is_valgrind)
        parse->leak_mode = LEAKS_FULL;
    if (options->exits_on_first_error && !options->error_exit_code)
        argp_error(parse->state, "--exit-on-first-error=yes needs --error-exitcode");
    if (options->settings.ignores_undefined && options->settings.tracks_origins)
        argp_error(parse->state,
                   "--track-origins=yes has no effect with --undef-value-errors=no; leave one out");
    if (has_xml && !parse->chose_log)
        options->text.fd = -1;
    if (!parse->traces_children)
        options->skipped_children = "*";
    options->settings.skips_some_programs = options->skipped_children || options->skipping_arguments;
    options->naming.finds_aliases = options->suppressions || options->writes_suppressions;
    options->naming.callers = options->settings.callers;
    resolve_leak_flags(parse, options);
}

static error_t parse_flag(int key, char *value, struct argp_state *state) {
    struct parse *parse = state->input;
    struct check_options *options = &parse->request->options;
    parse->state = state;
    parse->key = key;
    parse->value = value;
    if (key == ARGP_KEY_ARG) { /* the rest is the program's */
        options->program = &state->argv[state->next - 1];
        options->flags = &state->argv[1];
        options->flag_count = (size_t)state->next - 2;
        state->next = state->argc;
        return 0;
    }
    if (key == ARGP_KEY_END)
        resolve_flags(parse, options);
    bool known = parse_leak_flag(parse, options) || parse_heap_flag(parse, &options->settings) ||
                 parse_output_flag(parse, options) || parse_switch(parse, options) ||
                 parse_run_flag(parse, options);
    return known ? 0 : ARGP_ERR_UNKNOWN;
}

void check_parse_flags(int argc, char **argv, bool is_valgrind, struct check_request *request) {
    uint8_t leaks = is_valgrind ? VALGRINDS_LEAKS : LOST;
    *request = (struct check_request){
        .options = {.is_valgrind = is_valgrind,
                    .stopping_error = -1,
                    .shown_leaks = leaks,
                    .error_leaks = leaks,
                    .text.fd = STDERR_FILENO,
                    .xml.fd = -1},
    };
    request->options.settings = (struct check_settings){
        .quarantine_bytes = 20000000,
        .red_zone = 16,
        .alignment = 16,
        .callers = 12,
        .allocation_fill = -1,
        .free_fill = -1,
        .heuristics = UINT8_MAX,
        .allows_partial_loads = true,
        .finds_mismatches = true,
        .suppresses_indirect = !is_valgrind,
        .zero_resize_frees = true,
        .frees_libc = true,
        .frees_cxx = true,
    };
    struct parse parse = {.request = request,
                          .leak_mode = is_valgrind ? LEAKS_SUMMARY : LEAKS_FULL,
                          .traces_children = !is_valgrind};
    struct argp parser = check_flag_parser(parse_flag, is_valgrind);
    char **words = with_valgrind_defaults(argc, argv);
    argp_err_exit_status = is_valgrind ? VALGRIND_FAILURE : EXIT_OWN_FAILURE;
    argp_parse(&parser, (int)arrlen(words) - 1, words, ARGP_IN_ORDER, NULL, &parse);
}
