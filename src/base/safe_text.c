#include "base/safe_text.h"

#include "base/memory.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

/* The length of the printable character at `text`, or 0. */
static size_t printable_length(const char *text) {
    if ((unsigned char)*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    wchar_t character = 0;
    size_t length = mbrtowc(&character, text, strnlen(text, 4), &(mbstate_t){0});
    uselocale(previous);
    return length <= 4 && character >= 0xa0 && character <= 0x10ffff ? length : 0;
}

void put_safe(FILE *out, const char *text) {
    while (*text) {
        size_t clean = 0;
        for (size_t length; (length = printable_length(text + clean));)
            clean += length;
        fwrite(text, 1, clean, out);
        text += clean;
        if (*text)
            fprintf(out, "\\x%02x", (unsigned char)*text++);
    }
}

char *safe_text(const char *text) {
    char *safe = allocate(strlen(text) + 1, sizeof "\\xff" - 1);
    char *end = safe;
    while (*text) {
        size_t length = printable_length(text);
        if (length)
            end = mempcpy(end, text, length);
        else
            end += snprintf(end, sizeof "\\xff", "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    return safe;
}
