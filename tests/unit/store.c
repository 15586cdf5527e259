#include "scratch.h"

#include "base/memory.h"
#include "base/size.h"
#include "base/sort.h"
#include "store/entries.h"

#include <fcntl.h>
#include <stb_ds.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static struct error error;

static struct store *must_open(const char *path) {
    struct store *store = store_open(path, &error);
    if (!store)
        fail_msg("%s", error.text);
    return store;
}

static struct content_hash hash_of(struct store *store, const char *path) {
    struct content_hash hash;
    int fd = open(path, O_RDONLY);
    assert_true(store_hash_file(store, fd, path, &hash, &error));
    close(fd);
    return hash;
}

/* A descriptor that cannot be read gives a hash only from memory. */
static bool is_remembered(struct store *store, const char *path) {
    struct content_hash hash;
    int fd = open(path, O_PATH);
    bool remembered = store_hash_file(store, fd, path, &hash, &error);
    close(fd);
    return remembered;
}

static char *path_for(struct store *store, const char *source, const char *mode) {
    struct content_hash hash = hash_of(store, source);
    char *absolute = realpath(source, NULL);
    char *path = store_image_path(store, &hash, mode, absolute);
    free(absolute);
    return path;
}

/* Makes a source called `name`, and an image of 100 KiB that was last used `days` ago. */
static void add_image(struct store *store, const char *name, int days) {
    shell("echo %s >%s", name, name);
    char *path = path_for(store, name, "test");
    shell("p=%s; head -c 102400 /dev/urandom >$p && touch -d '%d days ago' ${p%%.image}.*", path, days);
    free(path);
}

static void assert_holds(const char *wanted) {
    struct store *store = must_open("store");
    struct store_entry *entries = NULL;
    char names[16] = "";
    assert_true(store_list(store, &entries, &error));
    for (size_t i = 0; i < arrlenu(entries); i++)
        names[i] = basename(entries[i].source)[0];
    assert_string_equal(names, wanted);
    store_free_entries(entries);
    store_close(store, false);
}

static void the_hash_is_xxh3_128(void **state) {
    struct store *store = must_open("deep/down/store");
    shell("touch empty");
    assert_memory_equal(hash_of(store, "empty").bytes,
                        "\x99\xaa\x06\xd3\x01\x47\x98\xd8\x60\x01\xc3\x24\x46\x8d\x49\x7f", 16);
    store_close(store, false);
}

static void only_settled_files_are_remembered(void **state) {
    struct store *store = must_open("store");
    assert_false(is_remembered(store, "/bin/sh"));
    struct content_hash settled = hash_of(store, "/bin/sh");
    assert_true(is_remembered(store, "/bin/sh"));

    shell("cp -p /bin/sh fresh");
    assert_memory_equal(hash_of(store, "fresh").bytes, settled.bytes, 16);
    assert_false(is_remembered(store, "fresh"));
    shell("printf x | dd of=fresh bs=1 seek=9999 conv=notrunc status=none && touch -r /bin/sh fresh");
    assert_memory_not_equal(hash_of(store, "fresh").bytes, settled.bytes, 16);

    shell("head -c 262144 /dev/urandom >store/images/hashes");
    assert_false(is_remembered(store, "/bin/sh"));
    assert_memory_equal(hash_of(store, "/bin/sh").bytes, settled.bytes, 16);
    store_close(store, false);
}

/* The first store dates the file. Unless its page is written back, the second does not. */
static void a_store_through_a_dirty_mapping_is_noticed(void **state) {
    struct store *store = must_open("store");
    shell("echo 1 >mapped");
    int fd = open("mapped", O_RDWR);
    char *text = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);
    *text = '2';
    usleep(3100 * 1000);
    struct content_hash before = hash_of(store, "mapped");
    *text = '3';
    assert_memory_not_equal(hash_of(store, "mapped").bytes, before.bytes, 16);
    munmap(text, 1);
    close(fd);
    store_close(store, false);
}

static void images_go_by_contents_and_mode(void **state) {
    struct store *store = must_open("store");
    shell("echo 1 >a && echo 1 >copy && echo 2 >b");
    char *paths[] = {path_for(store, "a", "x"), path_for(store, "copy", "x"), path_for(store, "b", "x"),
                     path_for(store, "a", "../y")};
    assert_string_equal(paths[0], paths[1]);
    assert_string_not_equal(paths[0], paths[2]);
    assert_string_not_equal(paths[0], paths[3]);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_true(paths[i][0] == '/' && !strstr(paths[i], ".."));
        free(paths[i]);
    }
    store_close(store, false);
}

static void a_copied_store_is_used_and_made_private(void **state) {
    struct store *store = must_open("store");
    add_image(store, "a", 0);
    store_close(store, false);
    shell("cp -r store moved && rm -r store && chmod -R a+rX moved");
    store = must_open("moved");
    char *path = path_for(store, "a", "test");
    shell("test -s %s && test $(stat -c %%a moved/images) = 700", path);
    free(path);
    store_close(store, false);
}

static void the_least_recently_used_go_first(void **state) {
    setenv("MEMTICK_STORE_LIMIT", "250k", 1);
    struct store *store = must_open("store");
    unsetenv("MEMTICK_STORE_LIMIT");
    add_image(store, "a", 4);
    add_image(store, "b", 3);
    add_image(store, "c", 2);
    add_image(store, "d", 1);
    free(path_for(store, "a", "test"));
    shell("echo mine >store/images/notes");
    assert_holds("adcb");
    store_close(store, true);
    assert_holds("ad");
    shell("test -f store/images/notes");
}

static void pruning_drops_the_outdated_and_the_unused(void **state) {
    struct store *store = must_open("store");
    add_image(store, "a", 1);
    add_image(store, "changed", 2);
    add_image(store, "gone", 3);
    add_image(store, "old", 40);
    shell("echo more >>changed && rm gone");
    struct prune_options options = {UINT64_MAX, time(NULL) - 30 * 86400, true};
    struct prune_result result;
    assert_true(store_prune(store, &options, &result, &error));
    assert_int_equal(result.removed, 3);
    assert_holds("a");
    store_close(store, false);
}

static void assert_refused(const char *path, const char *cause) {
    assert_null(store_open(path, &error));
    if (!strstr(error.text, cause))
        fail_msg("'%s' does not name '%s'", error.text, cause);
}

static void unsafe_stores_are_refused(void **state) {
    shell("mkdir -m 770 group && mkdir -m 707 world && mkdir -m 755 inner && mkdir -m 777 inner/images && "
          "touch file && mkdir -m 500 other");
    assert_refused("group", "others can write");
    assert_refused("world", "others can write");
    assert_refused("inner", "others can write");
    assert_refused("file", "Not a directory");
    assert_refused("file/below", "Not a directory");
    assert_refused("other",
                   geteuid() == 0 && chown("other", 1, 1) == 0 ? "another user" : "Permission denied");
}

static void sizes_are_read_as_people_write_them(void **state) {
    static const char *const same[] = {"49152", "48k", "48K", "48KiB", " 48 kb\r\n", "48kib", "0.046875M"};
    static const char *const bad[] = {
        "", "k", "-1", "1.5", "4 8", "48kk", "1e3", "16E", "1,5G", "1.2.3M", "18446744073709551616"};
    uint64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(parse_size(same[i], &bytes));
        assert_int_equal(bytes, 49152);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parse_size(bad[i], &bytes));
}

static void sorting_keeps_each_value_once(void **state) {
    enum { COUNT = 5000 };
    static uint64_t values[2 * COUNT];
    const uint64_t step = UINT64_MAX / COUNT;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = i * 7919 % COUNT * step;
    assert_int_equal(sort_distinct(values, COUNT_OF(values)), COUNT);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(values[i], i * step);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_hash_is_xxh3_128),
        scratch_test(only_settled_files_are_remembered),
        scratch_test(a_store_through_a_dirty_mapping_is_noticed),
        scratch_test(images_go_by_contents_and_mode),
        scratch_test(a_copied_store_is_used_and_made_private),
        scratch_test(the_least_recently_used_go_first),
        scratch_test(pruning_drops_the_outdated_and_the_unused),
        scratch_test(unsafe_stores_are_refused),
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(sorting_keeps_each_value_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
