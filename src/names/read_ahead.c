/* Reads debug information on a spare core while a run goes on, one binary at a time. */
#include "names/state.h"

#include "base/threads.h"

#include <stb_ds.h>

enum { NEAR_BITS = 8 }; /* instructions this close are taken to lie in one compilation unit */

static void *read_binary(void *context) {
    struct binary *binary = context;
    pthread_setname_np(pthread_self(), "memtick-dwarf");
    for (size_t i = 0; i < arrlenu(binary->foreseen); i++)
        binary_index(binary, binary->foreseen[i]);
    return NULL;
}

void binary_await(struct binary *binary) {
    if (binary->has_reader)
        pthread_join(binary->reader, NULL);
    binary->has_reader = false;
    arrfree(binary->foreseen);
}

static bool is_busy(struct binary *binary) {
    binary->has_reader = binary->has_reader && pthread_tryjoin_np(binary->reader, NULL) != 0;
    return binary->has_reader;
}

static void foresee(struct names *names) {
    for (; names->foreseen_codes < arrlenu(names->codes); names->foreseen_codes++) {
        const struct code *code = &names->codes[names->foreseen_codes];
        struct binary *binary = code->binary;
        if (!binary || binary->was_read_ahead)
            continue;
        if (!binary->foreseen)
            arrput(names->to_read_ahead, binary);
        if (!binary->foreseen || (arrlast(binary->foreseen) ^ code->address) >> NEAR_BITS)
            arrput(binary->foreseen, code->address);
    }
}

void names_read_ahead(struct names *names) {
    if (names->being_read && is_busy(names->being_read))
        return;
    foresee(names);
    struct binary *binary = names->being_read =
        arrlenu(names->to_read_ahead) ? arrpop(names->to_read_ahead) : NULL;
    if (!binary)
        return;
    binary->was_read_ahead = true;
    /* After this, only the DWARF's reader has a use for libelf's handles. */
    binary_symbol(binary, SYMBOL_CODE, 0);
    binary->has_reader = start_background_thread(&binary->reader, read_binary, binary) == 0;
}
