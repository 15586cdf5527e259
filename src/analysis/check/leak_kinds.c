#include "analysis/check/leak_kinds.h"

#include <string.h>

const char *const leak_kind_names[LEAK_KINDS] = {"definite", "indirect", "possible", "reachable"};
const char *const leak_kind_phrases[LEAK_KINDS] = {"definitely lost", "indirectly lost", "possibly lost",
                                                   "still reachable"};

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

bool parse_name_set(const char *text, const char *const *names, size_t count, uint8_t *set) {
    static const char separators[] = ", \t";
    *set = 0;
    for (size_t length; *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        unsigned bits = is_word(text, length, "all") ? (1U << count) - 1 : 0;
        for (size_t i = 0; i < count; i++)
            bits |= (unsigned)is_word(text, length, names[i]) << i;
        if (!bits && !is_word(text, length, "none"))
            return false;
        *set |= (uint8_t)bits;
    }
    return true;
}
