/* Calls each string routine on blocks of exactly the size that it may touch, and prints a digest of the
 * results. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static unsigned long digest;

static void note(long value) {
    digest = digest * 1000003 + (unsigned long)value;
}

static void note_sign(int value) {
    note((value > 0) - (value < 0));
}

static void note_place(const void *found, const void *start) {
    note(found ? (const char *)found - (const char *)start : -1);
}

static void note_bytes(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        note(((const char *)bytes)[i]);
}

static void search(const char *text, const char *other, size_t length, int letter, size_t limit) {
    const char *tail = other + length - length % 4;
    note((long)strlen(text) + (long)strnlen(text, limit));
    note_place(strchr(text, letter), text);
    note_place(strrchr(text, letter), text);
    note_place(strchrnul(text, letter), text);
    note_place(memchr(text, letter, length), text);
    note_place(memchr(text, 0, length + 1000), text);
    note_place(memrchr(text, letter, length), text);
    note_place(rawmemchr(text, 0), text);
    note_place(strstr(text, tail), text);
    note_place(strpbrk(text, tail), text);
    note((long)strspn(text, tail) + 7 * (long)strcspn(text, tail));
}

static void compare(const char *text, const char *other, size_t length, size_t limit, locale_t locale) {
    note_sign(strcmp(text, other));
    note_sign(strncmp(text, other, limit));
    note_sign(memcmp(text, other, length + 1));
    note_sign(strcasecmp(text, other));
    note_sign(strncasecmp(text, other, limit));
    note_sign(strcasecmp_l(text, other, locale));
    note_sign(strncasecmp_l(text, other, limit, locale));
}

static void copy(const char *text, size_t length, size_t limit) {
    char *exact = malloc(length + 1), *padded = malloc(limit), *twice = malloc(2 * length + 1);
    note_place(stpcpy(exact, text), exact);
    note_bytes(strncpy(padded, text, limit), limit);
    note_place(stpncpy(padded, text, limit), padded);
    note_bytes(strcat(strcpy(twice, text), text), 2 * length + 1); /* NOLINT */
    note_bytes(strncat(memcpy(twice, text, length + 1), text, limit), length + 1);
    note_place(mempcpy(exact, text, length), exact);
    note_bytes(memmove(twice + limit % (length + 1), twice, length), length);
    note_bytes(memmove(twice, twice + limit % (length + 1), length), length);
    note_bytes(memset(exact, (int)limit, length), length + 1);
    free(exact);
    free(padded);
    free(twice);
}

static void widen(const char *text, const char *other, size_t length, size_t limit) {
    wchar_t *one = calloc(length + 1, sizeof *one), *two = calloc(length + 1, sizeof *two);
    for (size_t i = 0; i < length; i++) {
        one[i] = (unsigned char)text[i];
        two[i] = (unsigned char)other[i];
    }
    note((long)wcslen(one) + (long)wcsnlen(one, limit));
    note_place(wcschr(one, 'b'), one);
    note_place(wcsrchr(one, 'b'), one);
    note_place(wmemchr(one, 'b', length), one);
    note_sign(wcscmp(one, two));
    note_sign(wcsncmp(one, two, limit));
    note_sign(wmemcmp(one, two, length));
    note_bytes(wcscpy(two, one), (length + 1) * sizeof *two);
    note_bytes(wmemset(two, 0x1234, length), length * sizeof *two);
    free(one);
    free(two);
}

int main(void) {
    static const char letters[] = "aaaaaaaaaabAB\xe9";
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL);
    for (size_t round = 0; round < 3000; round++) {
        size_t length = round % 10 ? round % 131 : round, offset = round % 17,
               limit = (size_t)random() % (length + 20);
        char *block = malloc(offset + length + 1), *text = block + offset;
        for (size_t i = 0; i < length; i++)
            text[i] = letters[random() % (round % 3 ? 14 : 10)];
        text[length] = '\0';
        char *other = strdup(text);
        if (length && round % 4)
            other[random() % length] = letters[random() % 14];
        search(text, other, length, letters[random() % 15], limit);
        compare(text, other, length, limit, locale);
        copy(text, length, limit);
        widen(text, other, length, limit);
        free(block);
        free(other);
    }
    freelocale(locale);
    printf("%lx\n", digest);
    return 0;
}
