// The program finds its own notes, the list of modules, endbr64 marks and return addresses as they were
// built.
// flags: -fcf-protection=full -Wl,-z,ibt -Wl,--build-id
// builds: no-pie static-pie
#include "check.h"

#include <link.h>

static int print_notes(struct dl_phdr_info *module, size_t size, void *unused) {
    printf("module '%s'\n", module->dlpi_name);
    for (const Elf64_Phdr *header = module->dlpi_phdr; header < module->dlpi_phdr + module->dlpi_phnum;
         header++) {
        if (header->p_type != PT_NOTE && header->p_type != PT_GNU_PROPERTY)
            continue;
        for (size_t i = 0; i < header->p_memsz; i++)
            printf("%02x", ((const unsigned char *)(module->dlpi_addr + header->p_vaddr))[i]);
        putchar('\n');
    }
    return 0;
}

__attribute__((noinline)) static char *return_address(void) {
    return __builtin_return_address(0);
}

int main(void) {
    dl_iterate_phdr(print_notes, NULL);
    CHECK(memcmp((const void *)print_notes, "\xf3\x0f\x1e\xfa", 4) == 0);
    printf("%td\n", return_address() - (char *)main);
}
