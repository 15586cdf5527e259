/* The results as JSON. docs/check.md lists the keys. */
#pragma once

#include "analysis/check/checker.h"

#include <jansson.h>

json_t *check_results_json(const struct check_results *results);
