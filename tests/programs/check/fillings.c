// Runs each sequence of tests/cli/undefined_code.py with some bits undefined, and again with those filled in
// various ways. Every bit that differs must have been marked. A copy in anonymous memory, which is checked
// stepwise throughout, must get the same marks.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <valgrind/memcheck.h>

enum { WORDS = 40, TRIALS = 12, FILLINGS = 10 };

struct state {
    _Alignas(64) uint64_t words[WORDS];
};

typedef void sequence(struct state *state);
extern const struct { const char *code, *text; } sequences[];
extern const char code_start[], code_end[];

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}

static uint64_t some_bits(void) {
    uint64_t bits = next_random();
    switch (next_random() % 6) {
    case 0:
        return 0;
    case 1:
        return UINT64_C(1) << bits % 64;
    case 2:
        return UINT64_C(0xff) << bits % 8 * 8;
    case 3:
        return UINT64_MAX << bits % 64;
    case 4:
        return bits >> bits % 64;
    default:
        return bits;
    }
}

static struct state marks_after(const void *code, const struct state *values, const struct state *undefined) {
    struct state state = *values, marks;
    (void)VALGRIND_SET_VBITS(&state, undefined, sizeof state);
    ((sequence *)code)(&state);
    (void)VALGRIND_GET_VBITS(&state, &marks, sizeof state);
    return marks;
}

static struct state differences(const void *code, const struct state *values, const struct state *undefined) {
    struct state first = *values, differing = {0};
    ((sequence *)code)(&first);
    for (int filling = 0; filling < FILLINGS; filling++) {
        struct state state;
        for (int i = 0; i < WORDS; i++)
            state.words[i] = (values->words[i] & ~undefined->words[i]) |
                             ((filling < 2 ? -(uint64_t)filling : next_random()) & undefined->words[i]);
        ((sequence *)code)(&state);
        for (int i = 0; i < WORDS; i++)
            differing.words[i] |= state.words[i] ^ first.words[i];
    }
    return differing;
}

int main(int argc, char **argv) {
    size_t size = (size_t)(code_end - code_start);
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(copy, code_start, size), size, PROT_READ | PROT_EXEC);
    long marked = 0, needless = 0;
    for (size_t number = 0; sequences[number].code; number++) {
        const char *code = sequences[number].code, *fault = NULL;
        long needless_before = needless;
        for (int trial = 0; trial < TRIALS && !fault; trial++) {
            struct state values, undefined;
            for (int i = 0; i < WORDS; i++) {
                values.words[i] = trial % 2 ? some_bits() : next_random();
                undefined.words[i] = next_random() % 3 <= (unsigned)trial % 3 ? some_bits() : 0;
            }
            struct state marks = marks_after(code, &values, &undefined);
            struct state stepwise = marks_after(copy + (code - code_start), &values, &undefined);
            struct state differing = differences(code, &values, &undefined);
            for (int i = 0; i < WORDS && !fault; i++) {
                fault = differing.words[i] & ~marks.words[i]  ? "missed"
                        : marks.words[i] != stepwise.words[i] ? "inconsistent"
                                                              : NULL;
                if (fault)
                    printf("%s in word %d: %s\n", fault, i, sequences[number].text);
                marked += __builtin_popcountll(marks.words[i] & ~undefined.words[i]);
                needless += __builtin_popcountll(marks.words[i] & ~undefined.words[i] & ~differing.words[i]);
            }
        }
        if (argc > 1 && strcmp(argv[1], "each") == 0)
            printf("%ld %s\n", needless - needless_before, sequences[number].text);
    }
    printf("%ld of %ld newly marked bits never differed\n", needless, marked);
}
