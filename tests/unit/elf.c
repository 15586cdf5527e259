#include "scratch.h"

#include "base/memory.h"
#include "elf/libraries.h"
#include "elf/module.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>

#define SAMPLE "'" FIXTURES "/elf_sample.c'"

static struct elf_module *try_open(const char *path, struct error *error) {
    int fd = open(path, O_RDONLY);
    assert_true(fd >= 0);
    struct elf_module *module = elf_module_open(fd, path, error);
    close(fd);
    return module;
}

static struct elf_module *must_open(const char *path) {
    struct error error;
    struct elf_module *module = try_open(path, &error);
    if (!module)
        fail_msg("%s", error.text);
    return module;
}

static void patch(const char *path, off_t offset, uint64_t value, size_t size) {
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, &value, size, offset), size);
    close(fd);
}

/* nm is the judge of addresses. */
static uint64_t address_of(const char *name) {
    unsigned long address = 0;
    char *command = format_text("nm full | grep ' %s$'", name);
    FILE *output = popen(command, "r");
    assert_int_equal(fscanf(output, "%lx", &address), 1);
    pclose(output);
    free(command);
    return address;
}

static bool is_seed(struct elf_module *module, uint64_t address) {
    size_t count = 0;
    const uint64_t *seeds = elf_module_seeds(module, (struct address_range){address, address + 1}, &count);
    return count == 1 && seeds[0] == address;
}

static void keep_symbol(const struct elf_symbol *symbol, void *kept) {
    assert_int_equal(((struct elf_symbol *)kept)->address, 0);
    *(struct elf_symbol *)kept = *symbol;
}

static struct elf_symbol find(struct elf_module *module, const char *name) {
    struct elf_symbol symbol = {0};
    elf_module_find_symbol(module, name, keep_symbol, &symbol);
    return symbol;
}

static void check_stripped(const char *path) {
    struct elf_module *module = must_open(path);
    struct address_range range;
    assert_true(is_seed(module, address_of("main")));
    assert_true(is_seed(module, address_of("in_data")));
    assert_true(is_seed(module, address_of("landing_pad")));
    assert_false(is_seed(module, address_of("never_entered")));

    uint64_t catcher = address_of("catcher");
    assert_true(elf_module_function(module, catcher + 2, &range));
    assert_int_equal(range.start, catcher);
    assert_int_equal(range.end, catcher + 3);
    assert_false(elf_module_function(module, catcher - 1, &range));
    assert_int_equal(range.end, catcher);

    size_t count = 0;
    const uint64_t *seeds = elf_module_seeds(module, elf_module_span(module), &count);
    for (size_t i = 1; i < count; i++)
        assert_true(seeds[i - 1] < seeds[i]);
    elf_module_close(module);
}

static void check_symbols(void) {
    struct elf_module *module = must_open("full");
    struct address_range range;
    struct elf_symbol sized = find(module, "sized");
    assert_int_equal(sized.address, address_of("sized"));
    assert_true(sized.size == 3 && sized.is_function && !sized.is_ifunc);
    assert_true(find(module, "chosen").is_ifunc);
    assert_false(find(module, "message").is_function);
    assert_false(is_seed(module, address_of("message")));
    assert_int_equal(find(module, "size").address, 0);
    assert_true(elf_module_function(module, sized.address + 1, &range));
    assert_int_equal(range.end, sized.address + 3);
    size_t available = 0;
    assert_memory_equal(elf_module_bytes(module, sized.address, &available), "\x90\x90\xc3", 3);
    assert_null(elf_module_bytes(module, elf_module_span(module).end, &available));
    elf_module_close(module);
}

static void every_kind_of_link_is_read(void **state) {
    static const char *const links[] = {
        "-pie",
        "-no-pie",
        "-static -Wl,--eh-frame-hdr",
        "-static-pie",
        "-shared -fuse-ld=gold",
        "-pie -Wl,-z,pack-relative-relocs",
        "-pie -Wl,-z,noseparate-code",
    };
    shell("gcc -O2 -fPIC -o sample.o -c " SAMPLE);
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        shell("gcc sample.o %s -o full && strip full -o stripped && cp stripped bare", links[i]);
        patch("bare", offsetof(Elf64_Ehdr, e_shoff), UINT64_MAX / 2, 8);
        check_symbols();
        check_stripped("stripped");
        check_stripped("bare");
    }
}

static void dynamic_symbols_are_found_by_either_hash(void **state) {
    static const char *const styles[] = {"gnu", "sysv"};
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        shell("gcc -O2 -fPIC -shared -Wl,--hash-style=%s " SAMPLE " -o full && strip full -o stripped",
              styles[i]);
        struct elf_module *module = must_open("stripped");
        assert_int_equal(find(module, "sized").address, address_of("sized"));
        assert_int_equal(find(module, "puts").address, 0);
        assert_true(is_seed(module, address_of("sized")));
        elf_module_close(module);
    }
}

static void both_halves_of_a_plt_entry_are_seeds(void **state) {
    shell("gcc -O2 -fcf-protection=none -Wl,-z,lazy " SAMPLE " -o full");
    unsigned long entry = 0;
    FILE *output = popen("objdump -d full | grep '<puts@plt>:'", "r");
    assert_int_equal(fscanf(output, "%lx", &entry), 1);
    pclose(output);
    struct elf_module *module = must_open("full");
    assert_true(is_seed(module, entry) && is_seed(module, entry + 6));
    elf_module_close(module);
}

static void assert_refused(const char *path, const char *cause) {
    struct error error;
    assert_null(try_open(path, &error));
    if (!strstr(error.text, cause) || !strstr(error.text, path))
        fail_msg("'%s' does not name '%s'", error.text, cause);
}

static void unusable_files_are_refused_by_cause(void **state) {
    shell("touch empty && echo hello >text && gcc -o sample.o -c " SAMPLE " && head -c 20000 /bin/ls >cut && "
          "head -c 40 /bin/ls >stub && for name in narrow arm odd; do cp /bin/ls $name; done");
    patch("narrow", EI_CLASS, ELFCLASS32, 1);
    patch("arm", offsetof(Elf64_Ehdr, e_machine), EM_AARCH64, 2);
    patch("odd", offsetof(Elf64_Ehdr, e_phentsize), 1, 2);
    assert_refused("empty", "not an ELF");
    assert_refused("text", "not an ELF");
    assert_refused(".", "not a regular file");
    assert_refused("sample.o", "object file");
    assert_refused("cut", "truncated");
    assert_refused("stub", "truncated");
    assert_refused("narrow", "32-bit");
    assert_refused("arm", "another CPU");
    assert_refused("odd", "damaged");
}

static void libraries_are_listed_without_running_them(void **state) {
    shell("mkdir 'a (b)' && cd 'a (b)' && "
          "echo 'int creat(); __attribute__((constructor)) void f(void) { creat(\"ran\", 0600); }' >own.c && "
          "gcc -shared -fPIC own.c -o libown.so && "
          "gcc " SAMPLE " -L. -Wl,--no-as-needed -lown '-Wl,-rpath,$ORIGIN' -o program && "
          "ln -s \"$PWD/program\" ../link");
    struct library_list list;
    struct error error;
    assert_true(list_libraries("link", &list, &error));
    assert_int_equal(list.count, 3);
    assert_string_equal(list.paths[0], "/lib64/ld-linux-x86-64.so.2");
    assert_non_null(strstr(list.paths[1], "/a (b)/libown.so"));
    assert_string_equal(basename(list.paths[2]), "libc.so.6");
    assert_int_not_equal(access("ran", F_OK), 0);
    library_list_free(&list);

    shell("rm */libown.so && gcc -static " SAMPLE " -o alone");
    assert_false(list_libraries("link", &list, &error));
    assert_non_null(strstr(error.text, "libown.so"));
    assert_true(list_libraries("alone", &list, &error));
    assert_int_equal(list.count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_kind_of_link_is_read),
        scratch_test(dynamic_symbols_are_found_by_either_hash),
        scratch_test(both_halves_of_a_plt_entry_are_seeds),
        scratch_test(unusable_files_are_refused_by_cause),
        scratch_test(libraries_are_listed_without_running_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
