/* Text from a program or a file, in a form that is only ever text. */
#pragma once

#include <stdio.h>

/* Writes the text with control characters and invalid UTF-8 as \xNN. */
void put_safe(FILE *out, const char *text);

/* The same as a string, which the caller frees. It is valid UTF-8, so it also suits JSON. */
char *safe_text(const char *text);
