/* A size that is accepted means the same in either letter case. */
#include "base/size.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    uint64_t one = 0, other = 0;
    bool accepted = parse_size(text, &one);
    for (char *letter = text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    if (parse_size(text, &other) != accepted || one != other)
        abort();
    free(text);
    return 0;
}
