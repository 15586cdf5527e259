#pragma once

#include "names/names.h"

/* Whether the function belongs to Rust's standard library, under either scheme of mangling. */
bool is_rust_library(const struct source_frame *frame);
