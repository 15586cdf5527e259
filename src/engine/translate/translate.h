/* Turns original code into a unit. Translations share nothing, so any number can run at once. */
#pragma once

#include "engine/translate/translation.h"

/* A module's units count pcs from the start of its code. An anonymous unit is ready to run anywhere. */
enum translation_status translate(const struct source *source, struct translation *translation);

/* Fixes a module's unit, once, to the distances from its header to its origin and to its data. */
void translation_place(struct translation *translation, int64_t origin, int32_t data);

void translation_free(struct translation *translation);
