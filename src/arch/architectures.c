/* The instruction sets whose traces can be read. */
#include "arch/x86_64/architecture.h"
#include "base/numbers.h"

#include <pthread.h>
#include <string.h>

static void decode_nothing(const uint8_t *bytes, size_t available, uint64_t pc,
                           struct instruction *instruction) {
    (void)available;
    *instruction = (struct instruction){.pc = pc, .bytes = bytes, .special = SPECIAL_UNKNOWN, .stops = true};
}

static bool is_no_pause(const struct memtick_instruction *instruction) {
    (void)instruction;
    return false;
}

static bool is_no_linkage(const struct memtick_instruction *instruction, const struct memtick_site *site) {
    (void)instruction, (void)site;
    return false;
}

static uint64_t no_thread_pointer(const uint64_t *call) {
    (void)call;
    return 0;
}

enum { NUMBER_LIMIT = 1024, NAME_LIMIT = 32 };

/* The last stands for any other. */
static const struct architecture *const architectures[] = {
    &x86_64_architecture,
    &(const struct architecture){"an unknown machine", .system_calls = "", no_thread_pointer, decode_nothing,
                                 .is_pause = is_no_pause, is_no_linkage},
};

static struct numbered_call {
    char name[NAME_LIMIT];
    uint8_t call; /* enum system_call */
} numbered_calls[COUNT_OF(architectures)][NUMBER_LIMIT];

static size_t index_of(unsigned elf_machine) {
    size_t index = 0;
    while (index + 1 < COUNT_OF(architectures) && architectures[index]->elf_machine != elf_machine)
        index++;
    return index;
}

const struct architecture *architecture_of(unsigned elf_machine) {
    return architectures[index_of(elf_machine)];
}

static void number_calls(void) {
#define QUOTED(name) #name,
    static const char *const known[] = {"", KNOWN_SYSTEM_CALLS(QUOTED)};
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        struct numbered_call *each = numbered_calls[i];
        for (const char *name = architectures[i]->system_calls; *name; name = strchr(name, ' ') + 1, each++) {
            memcpy(each->name, name, strcspn(name, "- "));
            for (uint8_t call = 0; call < LINUX_CALL_COUNT && !each->call; call++)
                each->call = strcmp(each->name, known[call]) ? LINUX_OTHER : call;
        }
    }
}

static const struct numbered_call *find_call(const struct architecture *architecture, uint64_t number) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, number_calls);
    return &numbered_calls[index_of(architecture->elf_machine)][lesser(number, NUMBER_LIMIT - 1)];
}

enum system_call system_call_of(const struct architecture *architecture, uint64_t number) {
    return find_call(architecture, number)->call;
}

const char *system_call_name(const struct architecture *architecture, uint64_t number) {
    const char *name = find_call(architecture, number)->name;
    return *name ? name : NULL;
}
