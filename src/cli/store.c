/* memtick store: shows and trims the directory of translated images. */
#include "cli/commands.h"

#include "base/size.h"
#include "base/terminal.h"
#include "output/file.h"
#include "store/entries.h"

#include <argp.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum action { ACTION_NONE, ACTION_LIST, ACTION_PRUNE, ACTION_PATH };
enum { OPTION_JSON = 256, OPTION_ALL, OPTION_LIMIT, OPTION_UNUSED };
enum { DAY_SECONDS = 24 * 60 * 60, MOST_DAYS = 100000 };

struct request {
    enum action action;
    const char *json;
    bool has_limit;
    struct prune_options prune;
};

static const struct argp_option options[] = {
    {"json", OPTION_JSON, "OUT", 0, "list: write JSON to OUT (- for stdout) in place of the table", 0},
    {"all", OPTION_ALL, NULL, 0, "prune: remove every image", 0},
    {"limit", OPTION_LIMIT, "SIZE", 0, "prune: keep at most SIZE, such as 500M", 0},
    {"unused", OPTION_UNUSED, "DAYS", 0, "prune: also remove images not used for DAYS days", 0},
    {0},
};

static enum action parse_action(const char *word, struct argp_state *state) {
    static const char *const names[] = {
        [ACTION_LIST] = "list", [ACTION_PRUNE] = "prune", [ACTION_PATH] = "path"};
    for (enum action action = ACTION_LIST; action <= ACTION_PATH; action++)
        if (state->arg_num == 0 && strcmp(word, names[action]) == 0)
            return action;
    argp_error(state, "name one of list, prune and path");
    return ACTION_NONE;
}

static time_t parse_days_ago(const char *text, struct argp_state *state) {
    char *end = NULL;
    long days = strtol(text, &end, 10);
    if (end == text || *end || days < 0 || days > MOST_DAYS)
        argp_error(state, "--unused takes a number of days, such as 30");
    return time(NULL) - days * DAY_SECONDS;
}

static void check_request(const struct request *request, struct argp_state *state) {
    if (request->action == ACTION_NONE)
        argp_error(state, "name one of list, prune and path");
    if (request->json && request->action != ACTION_LIST)
        argp_error(state, "--json goes with list");
    if ((request->has_limit || request->prune.used_before) && request->action != ACTION_PRUNE)
        argp_error(state, "--all, --limit and --unused go with prune");
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case OPTION_JSON:
        request->json = value;
        return 0;
    case OPTION_ALL:
    case OPTION_LIMIT:
        request->has_limit = true;
        if (!parse_size(value ? value : "0", &request->prune.limit))
            argp_error(state, "--limit takes a size, such as 500M or 8G");
        return 0;
    case OPTION_UNUSED:
        request->prune.used_before = parse_days_ago(value, state);
        return 0;
    case ARGP_KEY_ARG:
        request->action = parse_action(value, state);
        return 0;
    case ARGP_KEY_END:
        check_request(request, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "list|prune|path",
    .doc =
        "Show or trim the store of translated images.\v"
        "list shows the images, most recently used first. prune removes those whose program or library has "
        "changed or gone, then the least recently used until the store is under its cap. path prints the "
        "directory.\n\n"
        "MEMTICK_STORE names the directory, and MEMTICK_STORE_LIMIT its cap.\n\n"
        "Example: memtick store prune --unused=30",
};

static void print_entry(const struct store_entry *entry) {
    char used[32] = "";
    struct tm local;
    if (localtime_r(&entry->used.tv_sec, &local))
        strftime(used, sizeof used, "%F %R", &local);
    char *mode = safe_text(entry->mode), *source = safe_text(entry->source);
    printf("%10s  %-16s  %-24s  %s\n", in_bytes(entry->bytes).text, used, mode, *source ? source : "?");
    free(mode);
    free(source);
}

static void print_table(const struct store_entry *entries, uint64_t limit) {
    size_t images = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < arrlenu(entries); i++) {
        bytes += entries[i].bytes;
        if (entries[i].has_image && images++ == 0)
            printf("%10s  %-16s  %-24s  %s\n", "Size", "Last used", "Flavour", "Source");
        if (entries[i].has_image)
            print_entry(&entries[i]);
    }
    printf("%s image%s, %s of at most %s. %s\n", grouped(images).text, images == 1 ? "" : "s",
           in_bytes(bytes).text, in_bytes(limit).text,
           images ? "`memtick store prune` removes outdated ones." : "`memtick prepare PROGRAM` makes some.");
}

static json_t *listing_json(const struct store_entry *entries, const char *path, uint64_t limit) {
    json_t *images = json_array();
    uint64_t bytes = 0;
    for (size_t i = 0; i < arrlenu(entries); i++) {
        const struct store_entry *entry = &entries[i];
        bytes += entry->bytes;
        if (entry->has_image)
            json_array_append_new(images,
                                  json_pack("{so so so sI}", "source", json_text(entry->source), "flavour",
                                            json_text(entry->mode), "bytes", json_count(entry->bytes),
                                            "last_used", (json_int_t)entry->used.tv_sec));
    }
    return json_pack("{so so so so}", "path", json_text(path), "bytes", json_count(bytes), "limit",
                     json_count(limit), "images", images);
}

static bool list(struct store *store, const char *path, const char *json, struct error *error) {
    struct store_entry *entries = NULL;
    struct output output;
    bool listed = store_list(store, &entries, error);
    if (listed && json)
        listed = output_open(&output, json, error) &&
                 output_commit_json(&output, listing_json(entries, path, store_limit(store)), error);
    else if (listed)
        print_table(entries, store_limit(store));
    store_free_entries(entries);
    return listed;
}

static bool prune(struct store *store, struct request *request, struct error *error) {
    struct prune_result result;
    if (!request->has_limit)
        request->prune.limit = store_limit(store);
    if (!store_prune(store, &request->prune, &result, error))
        return false;
    printf("Removed %s image%s (%s) and kept %s (%s). `memtick store list` shows them.\n",
           grouped(result.removed).text, result.removed == 1 ? "" : "s", in_bytes(result.removed_bytes).text,
           grouped(result.kept).text, in_bytes(result.kept_bytes).text);
    return true;
}

static bool serve(struct request *request, const char *path, struct error *error) {
    if (request->action == ACTION_PATH) {
        puts(path); /* verbatim, for $(...) */
        return true;
    }
    struct store *store = store_open(path, error);
    bool served = store && (request->action == ACTION_LIST ? list(store, path, request->json, error)
                                                           : prune(store, request, error));
    store_close(store, false);
    return served;
}

int command_store(int argc, char **argv) {
    struct request request = {.prune.outdated = true};
    struct error error;
    argp_err_exit_status = EXIT_BAD_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, &request);
    char *path = store_default_path(&error);
    bool served = path && serve(&request, path, &error);
    free(path);
    if (!served)
        say("%s", error.text);
    return served && flush_stdout() ? 0 : EXIT_BAD_FILE;
}
